"""The geometry of a sliding window, from PyTorch's arguments."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from dalilite._engine.stages.arguments import MAX_COORDINATE
from dalilite._jit import ceil_div

from .tiles import NHWC

Size = int | Sequence[int]
Padding = Size | Literal["same", "valid"]

MAX_PADDED = 1 << 32
"""The most values that one image may have with its padding."""


def _pair(name: str, given: Size, least: int) -> tuple[int, int]:
    """An option's value for the rows and for the columns. One number stands for both."""
    values = [given] if isinstance(given, int) else given
    if len(values) not in (1, 2) or not all(least <= one <= MAX_COORDINATE for one in values):
        raise ValueError(
            f"expected one or two numbers from {least} to 2**31 - 1, got {name}={given}"
        )
    return values[0], values[-1]


class Axis(NamedTuple):
    """A window along one axis of an image, which is padded `before` and `after`."""

    taps: int
    stride: int
    dilation: int
    before: int
    after: int
    ceil_mode: bool = False

    @property
    def span(self) -> int:
        """How many pixels lie from the first tap to the last."""
        return (self.taps - 1) * self.dilation + 1

    def padded(self, size: int) -> int:
        """The length of an input of `size` pixels with its padding."""
        return self.before + size + self.after

    def outputs(self, size: int) -> int:
        """How many positions the window takes on an input of `size` pixels; less than 1 if none."""
        room = self.padded(size) - self.span
        if not self.ceil_mode:
            return room // self.stride + 1
        # The last window may reach past the padding, but must not start in it.
        starts_before_padding = ceil_div(self.before + size, self.stride)
        return min(ceil_div(room, self.stride) + 1, starts_before_padding)


class Window(NamedTuple):
    """A window along the height, and along the width."""

    h: Axis
    w: Axis

    @classmethod
    def of(
        cls,
        kernel: Size,
        stride: Size,
        padding: Padding,
        dilation: Size,
        ceil_mode: bool = False,
    ) -> "Window":
        """Check the options."""
        taps = _pair("kernel_size", kernel, 1)
        strides = _pair("stride", stride, 1)
        dilations = _pair("dilation", dilation, 1)
        if padding == "same" and strides != (1, 1):
            raise ValueError(f'padding="same" needs a stride of 1, got stride={stride}')
        axes = []
        for index in 0, 1:
            if padding == "same":
                total = (taps[index] - 1) * dilations[index]
            elif padding == "valid":
                total = 0
            else:
                total = 2 * _pair("padding", padding, 0)[index]
            before = total // 2
            after = total - before
            axes.append(
                Axis(taps[index], strides[index], dilations[index], before, after, ceil_mode)
            )
        return cls(*axes)

    @property
    def taps(self) -> int:
        """How many pixels one window sees."""
        return self.h.taps * self.w.taps

    def output_shape(self, shape: NHWC, channels: int) -> NHWC:
        """The shape of an output with `channels` channels, after checking the input's `shape`."""
        output = NHWC(shape.n, self.h.outputs(shape.h), self.w.outputs(shape.w), channels)
        padded_height = self.h.padded(shape.h)
        padded_width = self.w.padded(shape.w)
        if min(shape.h, shape.w, shape.c) < 1:
            raise ValueError(
                f"expected images that are not empty, got {shape.c} channels of {shape.h}x{shape.w}"
            )
        if min(output.h, output.w) < 1:
            raise ValueError(
                f"expected an input as large as the {self.h.span}x{self.w.span} window, got "
                f"{padded_height}x{padded_width} with its padding"
            )
        if padded_height * padded_width * shape.c > MAX_PADDED:
            raise ValueError(
                f"expected at most 2**32 values in an image with its padding, got {shape.c} "
                f"channels of {padded_height}x{padded_width}"
            )
        return output
