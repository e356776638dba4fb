"""Listing and reading folders, archives and remote files, for all readers."""
