"""The bridge between Numba and the symbolic values of `dalilite._jit.values`.

When a kernel calls a fragment, its arguments are wrapped as `Value` and `Pointer`, the fragment's
Python body runs and emits LLVM instructions into the kernel, and its result is unwrapped again.

The body runs at least twice. Numba infers all types before it emits any code, so a first run, into
a function that is thrown away, tells the result's type. A body must therefore do nothing but emit
instructions, and its result's type must follow from its arguments' types and constants alone.
"""

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.extending import lower_builtin, lower_getattr_generic, models, register_model

from dalilite._jit.numba_internals import (
    Builder,
    Context,
    IrValue,
    JobType,
    NumbaSignature,
    NumbaType,
    dtype_of,
    emit_array_data,
    target_context,
    type_attributes,
    type_calls,
)
from dalilite._jit.values import BUILDER, BYTE_POINTER, Pointer, Value, emitting_with, llvm_type


class VectorType(types.Type):
    """Numba's type for a vector `Value`."""

    def __init__(self, element: np.dtype[Any], lanes: int) -> None:
        self.element = element
        self.lanes = lanes
        super().__init__(f"{element}x{lanes}")


class PointerType(types.Type):
    """Numba's type for a `Pointer`."""

    def __init__(self, element: np.dtype[Any]) -> None:
        self.element = element
        super().__init__(f"pointer_to_{element}")


class StaticType(types.Dummy):
    """Numba's type for a Python object that is known at compile time, such as a variant.

    A kernel can read the object's attributes. A fragment receives the object itself.
    """

    def __init__(self, value: object) -> None:
        self.value = value
        super().__init__(f"static({value!r})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, llvm_type(kind.element, kind.lanes))


register_model(PointerType)(models.OpaqueModel)
register_model(StaticType)(models.OpaqueModel)


def _type_static_attribute(kind: StaticType, name: str) -> NumbaType:
    value = getattr(kind.value, name)
    return types.literal(value) if isinstance(value, int) else StaticType(value)


type_attributes(StaticType, _type_static_attribute)


@lower_getattr_generic(StaticType)
def _lower_static_attribute(
    context: Context, builder: Builder, kind: StaticType, _: IrValue, name: str
) -> IrValue:
    value = getattr(kind.value, name)
    if isinstance(value, int):
        return context.get_constant(types.unliteral(types.literal(value)), value)
    return context.get_dummy_value()


class RecordPointer:
    """What a fragment returns to give its kernel a record of `dtype`, with fields by name."""

    def __init__(self, pointer: Pointer, dtype: np.dtype[Any]) -> None:
        self.pointer = pointer
        self.dtype = dtype


def _wrap(context: Context, kind: NumbaType, value: IrValue) -> Any:
    """Turn a Numba argument into what a fragment works on."""
    builder = BUILDER.get()
    if isinstance(kind, StaticType):
        return kind.value
    if isinstance(kind, types.NumberClass):
        return dtype_of(kind.instance_type)
    if isinstance(kind, VectorType):
        return Value(value, kind.element)
    if isinstance(kind, PointerType):
        return Pointer(value, kind.element)
    if isinstance(kind, types.Record):
        return Pointer(value, np.uint8)
    if isinstance(kind, types.Array):
        return Pointer(emit_array_data(context, builder, kind, value), dtype_of(kind.dtype))
    if isinstance(kind, types.BaseTuple):
        members = [builder.extract_value(value, index) for index in range(len(kind))]
        return [_wrap(context, *pair) for pair in zip(kind, members, strict=True)]
    return Value(value, dtype_of(types.unliteral(kind)))


def _unwrap(context: Context, result: Any) -> tuple[NumbaType, IrValue]:
    """Turn a fragment's result into a Numba type and value."""
    builder = BUILDER.get()
    if result is None:
        return types.none, context.get_dummy_value()
    if isinstance(result, Value):
        kind = VectorType(result.dtype, result.lanes) if result.lanes else from_dtype(result.dtype)
        return kind, result.ir
    if isinstance(result, Pointer):
        return PointerType(result.dtype), builder.bitcast(result.ir, BYTE_POINTER)
    if isinstance(result, RecordPointer):
        kind = JobType(result.dtype)
        return kind, builder.bitcast(result.pointer.ir, context.get_value_type(kind))
    kinds, values = zip(*(_unwrap(context, member) for member in result), strict=True)
    kind = types.BaseTuple.from_types(kinds)
    return kind, context.make_tuple(builder, kind, values)


def _expose(
    callee: Callable[..., Any], body: Callable[..., Any], patterns: Sequence[tuple[Any, ...]]
) -> None:
    """Make a kernel's call of `callee` emit `body`, for argument types that match a pattern.

    `callee` is either the fragment `body` itself, or one of Python's operators.
    """
    is_operator = callee is not body
    parameters = inspect.signature(body).parameters.values()
    # With ``from __future__ import annotations``, an annotation is a string.
    constant_positions = {
        position
        for position, parameter in enumerate(parameters)
        if parameter.annotation in (int, "int")
    }

    def emit(
        context: Context, builder: Builder, kinds: Sequence[NumbaType], values: Sequence[IrValue]
    ) -> tuple[NumbaType, IrValue]:
        """Run the body on a call's arguments. Returns its result's Numba type and LLVM value."""
        with emitting_with(builder):
            arguments = [
                kind.literal_value
                if position in constant_positions
                else _wrap(context, kind, value)
                for position, (kind, value) in enumerate(zip(kinds, values, strict=True))
            ]
            return _unwrap(context, body(*arguments))

    @functools.cache
    def result_type(kinds: tuple[NumbaType, ...]) -> NumbaType:
        # A trial run into a throw-away function shows what the body returns.
        context = target_context()
        signature = ir.FunctionType(ir.VoidType(), list(map(context.get_value_type, kinds)))
        trial = ir.Function(ir.Module(), signature, "trial")
        kind, _ = emit(context, ir.IRBuilder(trial.append_basic_block()), kinds, trial.args)
        return kind

    def resolve(kinds: Sequence[NumbaType], keywords: dict[str, NumbaType]) -> NumbaSignature:
        """The call's signature, or None to let Numba try other types or another overload."""
        if keywords:
            return None
        # Only the first two operands count. The third of `setitem` is just the value to store.
        has_our_operand = any(isinstance(kind, VectorType | PointerType) for kind in kinds[:2])
        if is_operator and not has_our_operand:
            return None  # Numba's own arithmetic and indexing take this call.
        if not all(isinstance(kinds[position], types.Literal) for position in constant_positions):
            return None
        # Any other argument's value must not be part of the signature.
        kinds = tuple(
            kind if position in constant_positions else types.unliteral(kind)
            for position, kind in enumerate(kinds)
        )
        return result_type(kinds)(*kinds)

    def lower(
        context: Context, builder: Builder, signature: NumbaSignature, values: Sequence[IrValue]
    ) -> IrValue:
        """Emit the body into the calling kernel."""
        _, value = emit(context, builder, signature.args, values)
        return value

    type_calls(callee, resolve, keeps_literals=True)
    for pattern in patterns:
        lower_builtin(callee, *pattern)(lower)


def fragment(body: Callable[..., Any]) -> Callable[..., Any]:
    """Declare straight-line code that kernels, and other fragments, can call.

    The body runs at compile time. Numbers and vectors arrive as `Value`; pointers, arrays and
    records as `Pointer`; and tuples as lists. Dtypes and variants arrive as themselves. So does a
    parameter that is annotated ``int``, for which a kernel must pass a literal, a global or a field
    of its variant. Kernels pass all arguments by position.
    """
    _expose(body, body, [(types.VarArg(types.Any),)])
    return body


def _expose_operators() -> None:
    """Let kernels do arithmetic on vectors, and index and advance pointers."""
    on_vectors = [(VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)]
    on_pointers = [(PointerType, types.Integer)]
    for name in ("add", "sub", "mul", "and", "or"):
        apply = getattr(operator, f"__{name}__")
        in_place = getattr(operator, f"__i{name}__")
        patterns = on_vectors + on_pointers if name in ("add", "sub") else on_vectors
        for callee in apply, in_place:
            _expose(callee, lambda left, right, apply=apply: apply(left, right), patterns)
    _expose(operator.getitem, Pointer.__getitem__, on_pointers)
    _expose(operator.setitem, Pointer.__setitem__, [(PointerType, types.Integer, types.Any)])


_expose_operators()
