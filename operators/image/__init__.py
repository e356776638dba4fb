"""Operators on images, sequences of images and volumes."""
