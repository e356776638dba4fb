"""What all layers are made of: tiles, packing, the micro-kernel, and passes by channel."""
