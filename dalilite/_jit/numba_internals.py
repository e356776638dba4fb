"""Everything that we take from Numba's private API, which may change with any release.

The other files use only `numba`'s top level, `numba.types` and `numba.extending`, with the context
and the builder that extensions are given. A structure test holds them to that. When a new release
of Numba breaks us, mend this file, and then raise the upper bound in pyproject.toml.
"""

from __future__ import annotations

import gc
import hashlib
import os
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.codegen import JITCodeLibrary, get_host_cpu_features
from numba.core.compiler import Compiler, CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import models, register_model
from numba.np.arrayobj import populate_array
from numba.np.numpy_support import as_dtype

NumbaType: TypeAlias = Any
NumbaSignature: TypeAlias = Any
Context: TypeAlias = Any
"""Numba's target context, which turns its types into LLVM's."""
Dispatcher: TypeAlias = Any
"""What `numba.njit` makes of a function."""
Builder: TypeAlias = Any
"""An `llvmlite.ir.IRBuilder`."""
IrType: TypeAlias = Any
IrValue: TypeAlias = Any

OPTIONS = {"error_model": "numpy", "_nrt": False}
"""For all compiled code: division by zero does not raise, and nothing can be allocated."""


class _CalleeLibrary(JITCodeLibrary):
    """The IR of a function that only compiled code calls.

    Each caller links a copy of that IR into its own code. Numba would generate machine code for the
    function by itself too, which nothing runs.
    """

    is_inlined = False
    """Whether it is always merged into its callers, and so is optimized only there."""

    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout  # The module's passes do the rest.

    def _optimize_final_module(self) -> None:
        if not self.is_inlined:
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        """Numba asks for this only to fill in a variable of that machine code."""
        return SimpleNamespace(set_env=lambda name, environment: None)


class _CalleeCompiler(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> CompileResult:
        self.state.library = _CalleeLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.is_inlined = self.state.flags.forceinline
        return super().compile_extra(function)


ONLY_FOR_KERNELS = {
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "pipeline_class": _CalleeCompiler,
}
"""For a function that only compiled code calls. It then compiles faster."""

COMPILER_LOCK = global_compiler_lock
"""Held by whichever thread compiles or loads machine code. It is reentrant."""

if hasattr(os, "register_at_fork"):
    # A child that inherited this lock from a compiling thread could never compile.
    os.register_at_fork(
        before=COMPILER_LOCK.acquire,
        after_in_parent=COMPILER_LOCK.release,
        after_in_child=COMPILER_LOCK.__init__,
    )


def cpu_features() -> list[str]:
    """LLVM's flags for the CPU that code is compiled for, such as ``"+avx2"``."""
    chosen = numba.config.CPU_FEATURES
    return (get_host_cpu_features() if chosen is None else chosen).split(",")


def cpu_identity() -> tuple[str, ...]:
    """The target triple, the CPU's name and its features: all that machine code is specific to."""
    return target_context().codegen().magic_tuple()


def target_context() -> Context:
    """The context that extensions are given while code is emitted."""
    return cpu_target.target_context


def dtype_of(kind: NumbaType) -> np.dtype[Any]:
    """The inverse of `numba.from_dtype`."""
    return as_dtype(kind)


class JobType(numba.types.Record):
    """Numba's type for a record, under a name that is the same in every process.

    Machine code is found by name, and Numba names a record by a number that differs from process
    to process. Cached code could then call a kernel that was compiled for another kind of job.
    """

    def __init__(self, dtype: np.dtype[Any]) -> None:
        plain = numba.from_dtype(dtype)
        fields = [(name, field._asdict()) for name, field in plain.fields.items()]
        super().__init__(fields, plain.size, plain.aligned)
        self._digest = hashlib.sha256(str(dtype).encode()).hexdigest()[:16]

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return f"Job{self._digest}", ()

    def can_convert_to(self, context: Any, other: NumbaType) -> None:
        """Numba would take a job for one that has only its first fields, and warn about that."""


register_model(JobType)(models.RecordModel)


def type_calls(
    function: Callable[..., Any],
    resolve: Callable[[tuple[NumbaType, ...], dict[str, NumbaType]], NumbaSignature | None],
    *,
    keeps_literals: bool,
) -> None:
    """Let compiled code call `function`, with the signature that `resolve` finds.

    Args:
        function: The Python object that callers name.
        resolve: Takes the types of the positional and of the keyword arguments. It returns None
            for a call that is not its own.
        keeps_literals: Whether `resolve` is first offered types that hold constants' values.
    """

    class Template(templates.AbstractTemplate):
        key = staticmethod(function)
        prefer_literal = keeps_literals

        def generic(self, kinds: tuple[NumbaType, ...], keywords: dict[str, NumbaType]) -> Any:
            return resolve(kinds, keywords)

    templates.infer_global(function, numba.types.Function(Template))


def type_attributes(owner: type, resolve: Callable[[NumbaType, str], NumbaType]) -> None:
    """Give all attributes of the Numba types of class `owner` the types that `resolve` finds."""

    class Template(templates.AttributeTemplate):
        key = owner

        def generic_resolve(self, kind: NumbaType, name: str) -> NumbaType:
            return resolve(kind, name)

    templates.infer_getattr(Template)


def emit_call(builder: Builder, name: str, result: IrType, arguments: list[IrValue]) -> IrValue:
    """Call an LLVM intrinsic or an external symbol, which is declared on its first use."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def emit_alloca(builder: Builder, element: IrType, count: int) -> IrValue:
    """Reserve stack in the function's entry block, so that a loop does not reserve it again."""
    return cgutils.alloca_once(builder, element, size=count)


def emit_memcpy(builder: Builder, target: IrValue, source: IrValue, size: IrValue) -> None:
    """Copy `size` bytes between areas that do not overlap."""
    cgutils.raw_memcpy(builder, target, source, size, 1)


def emit_memset(builder: Builder, target: IrValue, byte: IrValue, size: IrValue) -> None:
    """Set `size` bytes."""
    cgutils.memset(builder, target, size, byte)


def emit_array_data(context: Context, builder: Builder, kind: NumbaType, array: IrValue) -> IrValue:
    """The pointer to an array's first element."""
    return context.make_array(kind)(context, builder, array).data


def emit_array_at(
    context: Context, builder: Builder, kind: NumbaType, address: IrValue, length: IrValue
) -> IrValue:
    """A contiguous array with one axis, over memory that it does not own."""
    array = context.make_array(kind)(context, builder)
    data = builder.inttoptr(address, array.data.type)
    itemsize = length.type(dtype_of(kind.dtype).itemsize)
    populate_array(array, data, [length], [itemsize], itemsize, meminfo=None)
    return array._getvalue()


class NativeFunction:
    """Machine code with the C calling convention. It stays loaded while this object lives."""

    def __init__(self, symbol: str, library: Any) -> None:
        self._symbol = symbol
        self._library = library
        self.address: int = library.get_pointer_to_function(symbol)

    @classmethod
    def compile(cls, function: Callable[..., Any], signature: NumbaSignature) -> NativeFunction:
        """Compile a Python function, with all the kernels that it calls."""
        # The compiler makes millions of objects, and collecting them as it goes takes a tenth of
        # its time.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            compiled = numba.cfunc(signature, **OPTIONS)(function)
        finally:
            if was_collecting:
                gc.enable()
        return cls(compiled.native_name, compiled._library)

    @classmethod
    def deserialize(cls, serialized: tuple[str, Any]) -> NativeFunction:
        """Load what `serialize` gave. The symbols that the code calls must be defined by then."""
        symbol, object_code = serialized
        return cls(symbol, target_context().codegen().unserialize_library(object_code))

    def serialize(self) -> tuple[str, Any]:
        """The object code, in a form that can be pickled."""
        return self._symbol, self._library.serialize_using_object_code()

    @property
    def llvm_module(self) -> Any:
        """The optimized `llvmlite.binding.ModuleRef` that the code was generated from."""
        return self._library._final_module


def serialize_overload(dispatcher: Dispatcher, signature: tuple[NumbaType, ...]) -> Any:
    """The code that a dispatcher has compiled for one signature, in a form that can be pickled."""
    return dispatcher.overloads[signature]._reduce()


def add_serialized_overload(dispatcher: Dispatcher, serialized: Any) -> None:
    """Give a dispatcher the code that `serialize_overload` took from one of the same function."""
    dispatcher.add_overload(CompileResult._rebuild(dispatcher.targetctx, *serialized))


def source_of(dispatcher: Dispatcher) -> tuple[Callable[..., Any], dict[str, Any]]:
    """The Python function of a dispatcher, and the options that it is compiled with."""
    return dispatcher.py_func, dispatcher.targetoptions
