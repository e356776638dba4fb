"""The kernels that copy, transform and reduce samples of any shape."""
