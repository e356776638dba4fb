"""Turning a function into machine code, or finding that code in the cache.

Machine code is known by a name that holds its fingerprint. Once loaded, it stays for the life of
the process. Whoever calls `machine_code` holds `COMPILER_LOCK`, which also guards `_loaded`.
"""

import functools
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from llvmlite import binding
from numba import types
from numba.extending import lower_builtin

from dalilite._jit import cache
from dalilite._jit.fingerprint import fingerprint
from dalilite._jit.fragments import StaticType
from dalilite._jit.numba_internals import (
    Builder,
    Context,
    IrValue,
    NativeFunction,
    NumbaSignature,
    NumbaType,
    cpu_identity,
    emit_call,
    type_calls,
)

_LINKED_PREFIX = "dalilite_linked_"
"""Starts the symbol of a `linked_kernel`."""

_loaded: dict[str, NativeFunction] = {}


@functools.cache
def announce_compiling() -> None:
    """Tell a person at a terminal, once, why nothing happens for a few seconds."""
    if sys.stderr is not None and sys.stderr.isatty():
        print(f"dalilite: compiling kernels, once, into {cache.folder()} ...", file=sys.stderr)


def cache_key(name: str) -> Hashable:
    """What machine code is cached under: its fingerprint, and the CPU that it was compiled for."""
    return name, cpu_identity()


def _register(name: str, code: NativeFunction) -> None:
    _loaded[name] = code
    if name.startswith(_LINKED_PREFIX):
        binding.add_symbol(name, code.address)


def _load(name: str) -> bool:
    """Load cached code, after the linked kernels that it calls. Returns whether it is loaded."""
    if name not in _loaded and (cached := cache.load(cache_key(name))):
        serialized, callees = cached
        if all(map(_load, callees)):
            _register(name, NativeFunction.deserialize(serialized))
    return name in _loaded


def machine_code(name: str, source: Callable[[], tuple[Callable[..., Any], NumbaSignature]]) -> int:
    """The address of some code. `source` gives its function and signature, if it is not cached."""
    if not _load(name):
        announce_compiling()
        code = NativeFunction.compile(*source())
        symbols = [function.name for function in code.llvm_module.functions]
        callees = [symbol for symbol in symbols if symbol.startswith(_LINKED_PREFIX)]
        cache.save(cache_key(name), (code.serialize(), callees))
        _register(name, code)
    return _loaded[name].address


def _without_literals(kind: NumbaType) -> NumbaType:
    """A type without the values of constants, so that calls which differ in those share code."""
    if isinstance(kind, types.BaseTuple):
        return types.BaseTuple.from_types([_without_literals(member) for member in kind])
    return types.unliteral(kind)


def linked_kernel(function: Callable[..., None], suffix: object = "") -> Callable[..., None]:
    """Declare a large kernel that returns nothing, and is compiled once for all of its callers.

    Numba optimizes a `kernel` again, and generates its machine code again, inside each caller. A
    linked kernel is called by its symbol instead. With plain kernels in their place, the first run
    of examples/train_depthwise.py compiles for 54 s and not 18 s.

    Closures of one function must each have their own `suffix`, as for `inlined`.
    """
    function.__qualname__ += str(suffix)

    def resolve(kinds: Sequence[NumbaType], keywords: dict[str, NumbaType]) -> NumbaSignature:
        return types.void(*map(_without_literals, kinds))

    def lower(
        context: Context, builder: Builder, signature: NumbaSignature, values: Sequence[IrValue]
    ) -> IrValue:
        variants = [kind.value for kind in signature.args if isinstance(kind, StaticType)]
        name = _LINKED_PREFIX + fingerprint(function, str(signature), variants)[:32]
        machine_code(name, lambda: (function, signature))
        return emit_call(builder, name, context.get_value_type(types.void), list(values))

    type_calls(function, resolve, keeps_literals=False)
    lower_builtin(function, types.VarArg(types.Any))(lower)
    return function
