"""Each layer, forward and backward: its checks, and its choice of an algorithm."""
