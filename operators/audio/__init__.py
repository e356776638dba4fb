"""Operators on waveforms and their spectra."""
