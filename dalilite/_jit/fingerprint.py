"""A digest of all the Python that shapes a compiled function's machine code.

Numba freezes the globals that a function reads, and compiles the functions that it calls into it.
So the digest follows each global, closure cell and default from function to function, wherever
they are defined. It stops at the toolchain, whose versions the compile cache covers apart.
"""

import dis
import enum
import functools
import hashlib
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType

import numpy as np
from numba.extending import is_jitted

from dalilite._jit.numba_internals import source_of

_TOOLCHAIN = sys.stdlib_module_names | {"llvmlite", "numba", "numpy"}
_PLAIN = type(None), int, float, complex, str, bytes, range, slice, np.dtype, np.generic, enum.Enum
_LOAD_GLOBAL = dis.opmap["LOAD_GLOBAL"]
_NAMES_IN_ONE_BYTE = 128


def fingerprint(*roots: object) -> str:
    """A digest of some functions and values, which is the same in every process."""
    return hashlib.sha256(_Walk().describe(roots).encode(errors="surrogatepass")).hexdigest()


def _is_toolchain(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _TOOLCHAIN


def _nested(code: CodeType) -> Iterator[CodeType]:
    """A function's code, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def global_names(code: CodeType) -> list[str]:
    """The globals that some code reads. `dis` would take most of a warm start to tell."""
    if len(code.co_names) > _NAMES_IN_ONE_BYTE:
        return list(code.co_names)
    # Each instruction is an opcode and one byte of argument.
    instructions = zip(code.co_code[::2], code.co_code[1::2], strict=True)
    # The lowest bit of the argument is a flag, and the rest is the name's index.
    return [code.co_names[arg >> 1] for opcode, arg in instructions if opcode == _LOAD_GLOBAL]


class _Walk:
    """Describes values as text. A function or a class that comes again is only numbered."""

    def __init__(self) -> None:
        self._numbers: dict[object, int] = {}

    def describe(self, value: object) -> str:
        if isinstance(value, _PLAIN):
            return repr(value)
        if isinstance(value, np.ndarray):
            return f"{value.dtype!r}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
        if isinstance(value, set | frozenset):
            return str(sorted(map(self.describe, value)))
        if isinstance(value, FunctionType | type):
            if value in self._numbers:
                return f"#{self._numbers[value]}"
            self._numbers[value] = len(self._numbers)
        return f"({','.join(map(self.describe, self._parts(value)))})"

    def _parts(self, value: object) -> Iterator[object]:
        if isinstance(value, FunctionType):
            yield from _function_parts(value)
        elif isinstance(value, CodeType):
            yield from (value.co_code, value.co_exceptiontable, value.co_consts)
            yield from (value.co_names, value.co_varnames, value.co_argcount)
        elif isinstance(value, type):
            yield from _class_parts(value)
        elif isinstance(value, ModuleType):
            yield value.__name__
        elif isinstance(value, tuple | list):
            yield type(value)
            yield from value
        elif isinstance(value, dict):
            yield from value.items()
        elif is_jitted(value):
            yield from source_of(value)
        elif isinstance(value, functools.partial):
            yield from (value.func, value.args, value.keywords)
        elif isinstance(value, property):
            yield value.fget
        elif hasattr(value, "__wrapped__"):  # A static method, or a function behind a cache.
            yield value.__wrapped__
        elif _is_toolchain(type(value).__module__):
            yield from (type(value), getattr(value, "__name__", None))
        else:
            yield from (type(value), value.__getstate__())


def _function_parts(function: FunctionType) -> Iterator[object]:
    yield from (function.__module__, function.__qualname__)
    if _is_toolchain(function.__globals__.get("__name__")):
        return
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
    yield str(function.__annotations__)  # They type fragments, steps and batch helpers.
    codes = list(_nested(function.__code__))
    names = dict.fromkeys(name for code in codes for name in global_names(code))
    values = [function.__globals__.get(name) for name in names]
    values += [cell.cell_contents for cell in function.__closure__ or ()]
    attributes = dict.fromkeys(name for code in codes for name in code.co_names)
    # The list grows while it is read: a module of ours adds the members that the function names.
    for value in values:
        if isinstance(value, ModuleType) and not _is_toolchain(value.__name__):
            members = (vars(value)[name] for name in attributes if name in vars(value))
            values += [member for member in members if not any(member is known for known in values)]
    yield from values


def _class_parts(kind: type) -> Iterator[object]:
    yield from (kind.__module__, kind.__qualname__)
    # The cache hashes the JIT layer's own files, so its classes need not be followed.
    if not (_is_toolchain(kind.__module__) or kind.__module__.startswith(__package__)):
        yield kind.__bases__
        for name, member in vars(kind).items():
            if callable(member) or not name.startswith("__"):
                yield name, member
