"""Layers of real networks, as their published definitions have them."""

from typing import NamedTuple


class Conv(NamedTuple):
    """A square convolution, padded by half its window, on square images."""

    inputs: int
    outputs: int
    size: int
    kernel: int
    stride: int = 1
    groups: int = 1
    dilation: int = 1
    batch: int = 32

    def __str__(self) -> str:
        extras = [f"{name} {getattr(self, name)}" for name in ("stride", "groups", "dilation")]
        shown = "".join(f", {extra}" for extra in extras if not extra.endswith(" 1"))
        window = f"{self.kernel}x{self.kernel}"
        return f"{self.batch} x {self.size}², {self.inputs} to {self.outputs}, {window}{shown}"


def _depthwise(kernel: int, *layers: tuple[int, int, int]) -> list[Conv]:
    return [
        Conv(channels, channels, size, kernel, stride, channels)
        for channels, size, stride in layers
    ]


DEPTHWISE = [
    *_depthwise(3, (32, 112, 1), (96, 112, 2), (144, 56, 1), (192, 28, 1)),  # MobileNetV2
    *_depthwise(3, (384, 14, 1), (576, 14, 2), (960, 7, 1)),
    *_depthwise(5, (144, 56, 2), (240, 28, 1), (672, 14, 1), (1152, 7, 1)),  # EfficientNet-B0
    *_depthwise(7, (96, 56, 1), (384, 14, 1), (768, 7, 1)),  # ConvNeXt-T
]
DENSE = [
    *(Conv(64 << n, 64 << n, 56 >> n, 3) for n in range(4)),  # ResNet
    Conv(64, 128, 112, 3, batch=8),  # VGG
    Conv(256, 256, 56, 3, batch=8),
    Conv(512, 512, 28, 3, batch=8),
    Conv(96, 128, 28, 3),  # GoogLeNet
    Conv(160, 320, 14, 3),
    Conv(384, 256, 13, 3),  # AlexNet
]
POINTWISE = [
    Conv(64, 256, 56, 1),  # ResNet-50
    Conv(512, 128, 28, 1),
    Conv(512, 1024, 28, 1, 2),
    Conv(2048, 512, 7, 1),
    Conv(16, 96, 112, 1),  # MobileNetV2
    Conv(144, 24, 56, 1),
    Conv(96, 576, 14, 1),
]
GROUPED = [
    *(Conv(128 << n, 128 << n, 56 >> n, 3, groups=32) for n in range(4)),  # ResNeXt-50
    Conv(240, 240, 28, 1, groups=3),  # ShuffleNet
    Conv(32, 64, 56, 3, groups=32),  # A depth multiplier of 2
]
OTHER = [
    Conv(3, 64, 224, 7, 2),  # ResNet
    Conv(64, 128, 56, 3, 2),
    Conv(256, 512, 14, 3, 2),
    Conv(3, 32, 224, 3, 2),  # MobileNetV2
    Conv(3, 64, 224, 11, 4),  # AlexNet
    Conv(64, 192, 27, 5),
    Conv(256, 256, 33, 3, dilation=6, batch=4),  # DeepLab
]
SINGLE = [
    layer._replace(batch=1)
    for layer in [*DENSE[:4], *DEPTHWISE[1:9:3], *POINTWISE[::3], *OTHER[:2]]
]
