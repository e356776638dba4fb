"""Turning a function into machine code, or finding that in the cache."""

import functools
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numba
from llvmlite import binding, ir
from numba.core import cgutils
from numba.core.imputils import lower_builtin
from numba.core.registry import cpu_target
from numba.core.typing import templates

from dalilite._jit import cache
from dalilite._jit.fingerprint import fingerprint
from dalilite._jit.fragments import StaticType

# Compiled code never allocates, and Python never calls a kernel directly.
OPTIONS = {"error_model": "numpy", "_nrt": False}
_PREFIX = "dalilite_subroutine_"
_loaded: dict[Hashable, tuple[int, object]] = {}


@functools.cache
def announce() -> None:
    """Tell a person at a terminal, once, why nothing happens for a few seconds."""
    if sys.stderr is not None and sys.stderr.isatty():
        print(f"dalilite: compiling kernels, once, into {cache.folder()} ...", file=sys.stderr)


def cache_key(name: Hashable) -> Hashable:
    """What machine code depends on, besides its fingerprint: above all the CPU."""
    return name, cpu_target.target_context.codegen().magic_tuple()


def _keep(name: str, symbol: str, library: Any) -> None:
    _loaded[name] = library.get_pointer_to_function(symbol), library
    if name.startswith(_PREFIX):
        binding.add_symbol(name, _loaded[name][0])


def _find(name: str) -> bool:
    """Load cached code, after the subroutines that it calls. Returns whether it is there."""
    if name not in _loaded and (cached := cache.load(cache_key(name))):
        symbol, code, callees = cached
        if all(map(_find, callees)):
            _keep(name, symbol, cpu_target.target_context.codegen().unserialize_library(code))
    return name in _loaded


def machine_code(name: str, source: Callable[[], tuple[Callable[..., Any], Any]]) -> int:
    """The address of some code. `source` gives its function and signature, if it must be compiled.

    The caller holds Numba's compiler lock.
    """
    if not _find(name):
        announce()
        function, signature = source()
        compiled = numba.cfunc(signature, **OPTIONS)(function)
        library = compiled._library
        callees = [
            one.name for one in library._final_module.functions if one.name.startswith(_PREFIX)
        ]
        code = library.serialize_using_object_code()
        cache.save(cache_key(name), (compiled.native_name, code, callees))
        _keep(name, compiled.native_name, library)
    return _loaded[name][0]


def _plain(kind: Any) -> Any:
    """A type without the values of literals, so that calls which differ in those share code."""
    if isinstance(kind, numba.types.BaseTuple):
        return numba.types.BaseTuple.from_types([_plain(part) for part in kind])
    return numba.types.unliteral(kind)


def linked_kernel(function: Callable[..., None], suffix: object = "") -> Callable[..., None]:
    """Declare a large kernel that returns nothing, and is compiled once for all of its callers."""
    function.__qualname__ += str(suffix)

    class Template(templates.AbstractTemplate):
        key = staticmethod(function)

        def generic(self, kinds: Sequence[Any], keywords: dict[str, Any]) -> Any:
            return numba.void(*map(_plain, kinds))

    def emit(context: Any, builder: Any, call: Any, values: Sequence[Any]) -> Any:
        forms = [kind.value for kind in call.args if isinstance(kind, StaticType)]
        name = _PREFIX + fingerprint(function, str(call), forms)[:32]
        machine_code(name, lambda: (function, call))
        kind = ir.FunctionType(context.get_value_type(numba.void), [one.type for one in values])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    templates.infer_global(function, numba.types.Function(Template))
    lower_builtin(function, numba.types.VarArg(numba.types.Any))(emit)
    return function
