"""Neural-network kernels: convolution, bias, pooling and normalization."""
