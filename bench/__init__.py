"""Benchmarks beside DALI and PyTorch. Run ``python -m bench --help``."""
