"""Decoders for PCM WAV and for FLAC, bit-exact with soundfile, which takes what they decline.

The input is untrusted: nothing is read outside it, and nothing is written beyond the length that
its header gave.
"""
