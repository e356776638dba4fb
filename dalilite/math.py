"""Element-wise functions of nodes or arrays. Operands broadcast as in NumPy.

`abs`, `min`, `max`, `pow` and `clamp` keep integers whole. The rest compute them in float32.
"""

import sys as _sys

from dalilite.fn import _catalogue
from dalilite.operators.expressions.arithmetic import binary, clamp, unary

__all__ = [
    "abs",
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "cbrt",
    "ceil",
    "clamp",
    "cos",
    "cosh",
    "exp",
    "fabs",
    "floor",
    "fpow",
    "log",
    "log2",
    "log10",
    "max",
    "min",
    "pow",
    "rsqrt",
    "sin",
    "sinh",
    "sqrt",
    "tan",
    "tanh",
]

abs = unary("abs", "The absolute value.")
fabs = unary("fabs", "The absolute value, as a float.")
floor = unary("floor", "The largest whole number that is not greater.")
ceil = unary("ceil", "The smallest whole number that is not less.")
sqrt = unary("sqrt", "The square root.")
rsqrt = unary("rsqrt", "One over the square root.")
cbrt = unary("cbrt", "The cube root.")
exp = unary("exp", "e to the power of `x`.")
log = unary("log", "The natural logarithm.")
log2 = unary("log2", "The logarithm to base 2.")
log10 = unary("log10", "The logarithm to base 10.")
sin = unary("sin", "The sine of an angle in radians.")
cos = unary("cos", "The cosine of an angle in radians.")
tan = unary("tan", "The tangent of an angle in radians.")
asin = unary("asin", "The inverse sine.")
acos = unary("acos", "The inverse cosine.")
atan = unary("atan", "The inverse tangent.")
sinh = unary("sinh", "The hyperbolic sine.")
cosh = unary("cosh", "The hyperbolic cosine.")
tanh = unary("tanh", "The hyperbolic tangent.")
asinh = unary("asinh", "The inverse hyperbolic sine.")
acosh = unary("acosh", "The inverse hyperbolic cosine.")
atanh = unary("atanh", "The inverse hyperbolic tangent.")
min = binary("min", "The smaller of the two.")
max = binary("max", "The larger of the two.")
pow = binary("pow", "`x` to the power of `y`. For integers, a negative power gives 0.")
fpow = binary("fpow", "`x` to the power of `y`, as a float.")
atan2 = binary("atan2", "The angle whose tangent is ``x / y``, in the right quadrant.")

_catalogue.answer_names(_sys.modules[__name__], lambda: __all__)
