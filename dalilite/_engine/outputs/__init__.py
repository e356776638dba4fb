"""Batches as users receive them."""
