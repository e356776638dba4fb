"""dalilite for PyTorch programs. It needs the extra ``dalilite[torch]``."""

from dalilite.plugin.pytorch.autograd import conv2d

__all__ = ["conv2d"]
