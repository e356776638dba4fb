"""Threads and processes, and the work that they are given."""
