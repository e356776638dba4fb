"""The experimental part of DALI's plugin for PyTorch."""
