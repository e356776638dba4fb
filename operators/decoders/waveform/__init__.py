"""Decoders for PCM WAV and for FLAC, bit-exact with soundfile, which takes what they decline.

`inspection` looks at a batch's files, and `clip` decodes each, or only a slice of it, in a row
program. The input is untrusted: nothing is read outside it, and nothing is written beyond the
length that its header gave.

A *frame* is one value for each channel, as in libsndfile. What RFC 9639 calls a frame, the coded
form of a block of those, is a *FLAC frame* here.
"""
