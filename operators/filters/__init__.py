"""Operators that combine each pixel with its neighbours."""
