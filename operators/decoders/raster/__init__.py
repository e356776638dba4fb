"""From the files of images to pixels, whatever their format."""
