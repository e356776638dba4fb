"""The algorithms of convolution and pooling."""
