"""What all layers are made of: tiles, blocks, the micro-kernel and formulas by channel."""
