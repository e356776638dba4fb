# Written by `make stubs` from the declarations. Do not edit.
# fmt: off
# ruff: noqa
# mypy: disable-error-code="overload-overlap, overload-cannot-match"
# pyright: reportOverlappingOverload=false

from typing import Unpack, overload
from dalilite._stubs.aliases import Array, CommonOptionsAndSeed, Form, Input, Numbers, Sample
from dalilite.data_node import DataNode

@overload
def abs(x: DataNode | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode:
    """The absolute value."""
@overload
def abs(x: Form, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def abs(x: Sample, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...

@overload
def acos(x: DataNode | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode:
    """The inverse cosine."""
@overload
def acos(x: Form, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def acos(x: Sample, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...

@overload
def acosh(x: DataNode | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode:
    """The inverse hyperbolic cosine."""
@overload
def acosh(x: Form, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def acosh(x: Sample, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...

@overload
def asin(x: DataNode | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode:
    """The inverse sine."""
@overload
def asin(x: Form, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def asin(x: Sample, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...

@overload
def asinh(x: DataNode | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode:
    """The inverse hyperbolic sine."""
@overload
def asinh(x: Form, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def asinh(x: Sample, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...

@overload
def atan(x: DataNode | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode:
    """The inverse tangent."""
@overload
def atan(x: Form, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def atan(x: Sample, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...

@overload
def atan2(x: DataNode, y: Input, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode:
    """The angle whose tangent is ``x / y``, in the right quadrant."""
@overload
def atan2(x: Form, y: Input, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def atan2(x: Sample | float, y: Sample | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...
@overload
def atan2(x: Input, y: Input, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...

@overload
def atanh(x: DataNode | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode:
    """The inverse hyperbolic tangent."""
@overload
def atanh(x: Form, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def atanh(x: Sample, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...

@overload
def cbrt(x: DataNode | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode:
    """The cube root."""
@overload
def cbrt(x: Form, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def cbrt(x: Sample, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...

@overload
def ceil(x: DataNode | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode:
    """The smallest whole number that is not less."""
@overload
def ceil(x: Form, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def ceil(x: Sample, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...

@overload
def clamp(x: DataNode, low: Input, high: Input, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode:
    """`x`, raised to `low` and then lowered to `high`."""
@overload
def clamp(x: Form, low: Input, high: Input, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def clamp(x: Sample | float, low: Sample | Numbers, high: Sample | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...
@overload
def clamp(x: Input, low: Input, high: Input, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...

@overload
def cos(x: DataNode | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode:
    """The cosine of an angle in radians."""
@overload
def cos(x: Form, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def cos(x: Sample, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...

@overload
def cosh(x: DataNode | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode:
    """The hyperbolic cosine."""
@overload
def cosh(x: Form, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def cosh(x: Sample, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...

@overload
def exp(x: DataNode | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode:
    """e to the power of `x`."""
@overload
def exp(x: Form, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def exp(x: Sample, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...

@overload
def fabs(x: DataNode | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode:
    """The absolute value, as a float."""
@overload
def fabs(x: Form, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def fabs(x: Sample, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...

@overload
def floor(x: DataNode | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode:
    """The largest whole number that is not greater."""
@overload
def floor(x: Form, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def floor(x: Sample, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...

@overload
def fpow(x: DataNode, y: Input, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode:
    """`x` to the power of `y`, as a float."""
@overload
def fpow(x: Form, y: Input, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def fpow(x: Sample | float, y: Sample | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...
@overload
def fpow(x: Input, y: Input, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...

@overload
def log(x: DataNode | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode:
    """The natural logarithm."""
@overload
def log(x: Form, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def log(x: Sample, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...

@overload
def log10(x: DataNode | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode:
    """The logarithm to base 10."""
@overload
def log10(x: Form, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def log10(x: Sample, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...

@overload
def log2(x: DataNode | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode:
    """The logarithm to base 2."""
@overload
def log2(x: Form, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def log2(x: Sample, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...

@overload
def max(x: DataNode, y: Input, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode:
    """The larger of the two."""
@overload
def max(x: Form, y: Input, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def max(x: Sample | float, y: Sample | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...
@overload
def max(x: Input, y: Input, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...

@overload
def min(x: DataNode, y: Input, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode:
    """The smaller of the two."""
@overload
def min(x: Form, y: Input, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def min(x: Sample | float, y: Sample | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...
@overload
def min(x: Input, y: Input, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...

@overload
def pow(x: DataNode, y: Input, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode:
    """`x` to the power of `y`. For integers, a negative power gives 0."""
@overload
def pow(x: Form, y: Input, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def pow(x: Sample | float, y: Sample | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...
@overload
def pow(x: Input, y: Input, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...

@overload
def rsqrt(x: DataNode | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode:
    """One over the square root."""
@overload
def rsqrt(x: Form, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def rsqrt(x: Sample, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...

@overload
def sin(x: DataNode | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode:
    """The sine of an angle in radians."""
@overload
def sin(x: Form, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def sin(x: Sample, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...

@overload
def sinh(x: DataNode | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode:
    """The hyperbolic sine."""
@overload
def sinh(x: Form, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def sinh(x: Sample, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...

@overload
def sqrt(x: DataNode | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode:
    """The square root."""
@overload
def sqrt(x: Form, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def sqrt(x: Sample, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...

@overload
def tan(x: DataNode | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode:
    """The tangent of an angle in radians."""
@overload
def tan(x: Form, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def tan(x: Sample, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...

@overload
def tanh(x: DataNode | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode:
    """The hyperbolic tangent."""
@overload
def tanh(x: Form, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def tanh(x: Sample, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...
