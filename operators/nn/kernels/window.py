"""The geometry of a sliding window, from PyTorch's arguments."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from dalilite._engine.stages.arguments import MAX_COORDINATE

Pair = tuple[int, int]
Size = int | Sequence[int]
Padding = Size | Literal["same", "valid"]

MAX_PADDED = 1 << 32
"""The most values that one image may have with its padding."""


def pair(name: str, given: Size, least: int) -> Pair:
    """An option for rows and columns, of which one number stands for both."""
    values = [given] if isinstance(given, int) else given
    if len(values) not in (1, 2) or not all(least <= one <= MAX_COORDINATE for one in values):
        raise ValueError(
            f"expected one or two numbers from {least} to 2**31 - 1, got {name}={given}"
        )
    return values[0], values[-1]


class Axis(NamedTuple):
    """A window along the rows, or along the columns. It pads `before` and `after` the input."""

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

    def outputs(self, size: int) -> int:
        """How many places the window takes on an input of `size`; less than 1 if none."""
        room = size + self.before + self.after - self.span
        if not self.ceil_mode:
            return room // self.stride + 1
        # The last window may reach past the padding, but must not start in it.
        return min(-(-room // self.stride) + 1, -(-(size + self.before) // self.stride))


class Window(NamedTuple):
    """An `Axis` for the rows, and one for the columns."""

    down: Axis
    across: Axis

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
        taps, strides = pair("kernel_size", kernel, 1), pair("stride", stride, 1)
        dilations = pair("dilation", dilation, 1)
        if padding == "same" and strides != (1, 1):
            raise ValueError(f'padding="same" needs a stride of 1, got stride={stride}')
        axes = []
        for index in 0, 1:
            if isinstance(padding, str):
                total = (taps[index] - 1) * dilations[index] * (padding == "same")
            else:
                total = 2 * pair("padding", padding, 0)[index]
            margins = total // 2, total - total // 2
            axes.append(Axis(taps[index], strides[index], dilations[index], *margins, ceil_mode))
        return cls(*axes)

    @property
    def taps(self) -> int:
        """How many pixels one window sees."""
        return self.down.taps * self.across.taps

    def outputs(self, height: int, width: int, channels: int) -> Pair:
        """The output's height and width, after checking the input's."""
        down, across = self
        padded = height + down.before + down.after, width + across.before + across.after
        size = down.outputs(height), across.outputs(width)
        if min(height, width, channels) < 1:
            raise ValueError(
                f"expected images that are not empty, got {channels} channels of {height}x{width}"
            )
        if min(size) < 1:
            raise ValueError(
                f"expected an input as large as the {down.span}x{across.span} window, got "
                f"{padded[0]}x{padded[1]} with its padding"
            )
        if padded[0] * padded[1] * channels > MAX_PADDED:
            raise ValueError(
                f"expected at most 2**32 values in an image with its padding, got {channels} "
                f"channels of {padded[0]}x{padded[1]}"
            )
        return size
