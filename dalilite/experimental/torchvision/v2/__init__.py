"""Where DALI has its counterpart of `torchvision.transforms.v2.functional`."""
