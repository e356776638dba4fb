"""`fn.pillow`: the image operations of Pillow and of torchvision, with their very rounding."""
