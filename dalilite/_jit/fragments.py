"""The bridge between Numba and the symbolic values of `dalilite._jit.values`."""

import functools
import hashlib
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core.imputils import lower_builtin, lower_getattr_generic
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import models, register_model
from numba.np.numpy_support import as_dtype

from dalilite._jit.values import BUILDER, Pointer, Value, llvm_type

_BYTES = ir.IntType(8).as_pointer()


class VectorType(types.Type):
    """Numba's type for a vector `Value`."""

    def __init__(self, element: np.dtype[Any], lanes: int) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(f"{element}x{lanes}")


class PointerType(types.Type):
    """Numba's type for a `Pointer`."""

    def __init__(self, element: np.dtype[Any]) -> None:
        self.element = element
        super().__init__(f"pointer_to_{element}")


class StaticType(types.Dummy):
    """A Python object known at compile time. Kernels read its attributes; fragments get it all."""

    def __init__(self, value: object) -> None:
        self.value = value
        super().__init__(f"static({value!r})")


class JobType(types.Record):
    """Numba's type for a job.

    Machine code is found by name, and Numba names a record by a number that differs from process
    to process. Cached code could then call a kernel that was compiled for another kind of job.
    """

    def __init__(self, dtype: np.dtype[Any]) -> None:
        plain = from_dtype(dtype)
        fields = [(name, field._asdict()) for name, field in plain.fields.items()]
        super().__init__(fields, plain.size, plain.aligned)
        self._digest = hashlib.sha256(str(dtype).encode()).hexdigest()[:16]

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return f"Job{self._digest}", ()

    def can_convert_to(self, context: Any, other: Any) -> None:
        """Numba would take a job for one that has only its first fields, and warn about that."""


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, llvm_type(kind.element, kind.lanes))


register_model(JobType)(models.RecordModel)
register_model(PointerType)(models.OpaqueModel)
register_model(StaticType)(models.OpaqueModel)


@templates.infer_getattr
class _StaticAttributes(templates.AttributeTemplate):
    key = StaticType

    def generic_resolve(self, kind: StaticType, name: str) -> Any:
        value = getattr(kind.value, name)
        return types.literal(value) if isinstance(value, int) else StaticType(value)


@lower_getattr_generic(StaticType)
def _static_attribute(context: Any, builder: Any, kind: StaticType, _: Any, name: str) -> Any:
    value = getattr(kind.value, name)
    if isinstance(value, int):
        return context.get_constant(types.unliteral(types.literal(value)), value)
    return context.get_dummy_value()


class Record:
    """The address of a NumPy record, whose fields a kernel reads and writes by name."""

    def __init__(self, pointer: Pointer, dtype: np.dtype[Any]) -> None:
        self.pointer, self.dtype = pointer, dtype


def _wrap(context: Any, kind: Any, value: Any, *, static: bool = False) -> Any:
    """Turn a Numba argument into what a fragment works on."""
    if static:
        return kind.literal_value
    if isinstance(kind, StaticType):
        return kind.value
    if isinstance(kind, types.NumberClass):
        return as_dtype(kind.instance_type)
    if isinstance(kind, VectorType):
        return Value(value, kind.element)
    if isinstance(kind, PointerType):
        return Pointer(value, kind.element)
    if isinstance(kind, types.Record):
        return Pointer(value, np.uint8)
    if isinstance(kind, types.Array):
        data = context.make_array(kind)(context, BUILDER.get(), value).data
        return Pointer(data, as_dtype(kind.dtype))
    if isinstance(kind, types.BaseTuple):
        items = [BUILDER.get().extract_value(value, index) for index in range(len(kind))]
        return [_wrap(context, *pair) for pair in zip(kind, items, strict=True)]
    return Value(value, as_dtype(types.unliteral(kind)))


def _unwrap(context: Any, result: Any) -> tuple[Any, Any]:
    """Turn a fragment's result into a Numba type and value."""
    builder = BUILDER.get()
    if result is None:
        return types.none, context.get_dummy_value()
    if isinstance(result, Value):
        vector = result.lanes and VectorType(result.dtype, result.lanes)
        return vector or from_dtype(result.dtype), result.ir
    if isinstance(result, Pointer):
        return PointerType(result.dtype), builder.bitcast(result.ir, _BYTES)
    if isinstance(result, Record):
        kind = JobType(result.dtype)
        return kind, builder.bitcast(result.pointer.ir, context.get_value_type(kind))
    kinds, values = zip(*(_unwrap(context, item) for item in result), strict=True)
    kind = types.BaseTuple.from_types(kinds)
    return kind, context.make_tuple(builder, kind, values)


def _expose(key: Any, body: Callable[..., Any], patterns: Sequence[tuple[Any, ...]]) -> None:
    """Make a kernel's call of `key` emit `body`, for arguments that match a pattern."""
    parameters = inspect.signature(body).parameters.values()
    static = {index for index, one in enumerate(parameters) if one.annotation in (int, "int")}

    def emit(context: Any, builder: Any, kinds: Sequence[Any], values: Sequence[Any]) -> Any:
        token = BUILDER.set(builder)
        try:
            arguments = [
                _wrap(context, kind, value, static=index in static)
                for index, (kind, value) in enumerate(zip(kinds, values, strict=True))
            ]
            return _unwrap(context, body(*arguments))
        finally:
            BUILDER.reset(token)

    @functools.cache
    def result_type(kinds: tuple[Any, ...]) -> Any:
        # A trial run into a throw-away function shows what the body returns.
        context = cpu_target.target_context
        signature = ir.FunctionType(ir.VoidType(), [context.get_value_type(k) for k in kinds])
        trial = ir.Function(ir.Module(), signature, "trial")
        return emit(context, ir.IRBuilder(trial.append_basic_block()), kinds, trial.args)[0]

    class Template(templates.AbstractTemplate):
        prefer_literal = True

        def generic(self, kinds: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            ours = any(isinstance(kind, VectorType | PointerType) for kind in kinds[:2])
            if keywords or (key is not body and not ours):
                return None
            if not all(isinstance(kinds[index], types.Literal) for index in static):
                return None
            kinds = tuple(k if i in static else types.unliteral(k) for i, k in enumerate(kinds))
            return templates.signature(result_type(kinds), *kinds)

    Template.key = staticmethod(key)
    templates.infer_global(key, types.Function(Template))
    for pattern in patterns:
        lower_builtin(key, *pattern)(
            lambda context, builder, call, values: emit(context, builder, call.args, values)[1]
        )


def fragment(body: Callable[..., Any]) -> Callable[..., Any]:
    """Declare straight-line code that kernels, and other fragments, can call.

    The body runs at compile time. Numbers and vectors arrive as `Value`, pointers, arrays and
    records as `Pointer`, and tuples as lists. A parameter annotated ``int`` must be a literal or
    a global, and arrives as its value, as do dtypes and forms. Kernels pass arguments by position.
    """
    _expose(body, body, [(types.VarArg(types.Any),)])
    return body


def _expose_operators() -> None:
    """Let kernels do arithmetic on vectors, and index and advance pointers."""
    vectors = [(VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)]
    for name in ("add", "sub", "mul", "and", "or"):
        apply = getattr(operator, f"__{name}__")
        patterns = [*vectors, (PointerType, types.Integer)] if name in ("add", "sub") else vectors
        _expose(apply, lambda left, right, apply=apply: apply(left, right), patterns)
        in_place = getattr(operator, f"__i{name}__")
        _expose(in_place, lambda left, right, apply=apply: apply(left, right), patterns)
    _expose(operator.getitem, lambda pointer, index: pointer[index], [(PointerType, types.Integer)])
    _expose(
        operator.setitem,
        lambda pointer, index, value: pointer.__setitem__(index, value),
        [(PointerType, types.Integer, types.Any)],
    )


_expose_operators()
