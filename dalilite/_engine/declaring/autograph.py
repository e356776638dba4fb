"""Making Python's ``if``, ``and``, ``or`` and ``not`` work on nodes, through diastatic-malt.

That library rewrites a function's source so that each of them is a call, which is answered here.
"""

import functools
import importlib.util  # noqa: F401  (malt uses it without importing it)
import inspect
import sys
from collections.abc import Callable, Sequence
from types import MethodType, SimpleNamespace
from typing import Any

from malt.core import converter
from malt.impl import api
from malt.operators import py_builtins, variables
from malt.pyct import errors

from dalilite._engine.declaring import branches
from dalilite._engine.declaring.call_sites import ORIGINS
from dalilite._engine.declaring.exempt import is_left_alone
from dalilite._engine.graph.nodes import PIPELINE, DataNode

Function = Callable[..., Any]
_LEFT_ALONE = sys.stdlib_module_names | {"dalilite", "malt", "numpy", "scipy", "PIL", "torch"}


def _if_statement(
    condition: Any,
    body: Function,
    otherwise: Function,
    get_state: Function,
    set_state: Function,
    names: Sequence[str],
    outputs: int,
) -> None:
    """Record both sides of an ``if`` on a node, and merge the variables that they assign.

    A *state* holds the values of the variables `names`. Only the first `outputs` of them are used
    after the statement.
    """
    if not isinstance(condition, DataNode):
        (body if condition else otherwise)()
        return
    before = get_state()
    sides = branches.split(condition, [True, False])
    states = []
    for side, block in zip(sides, [body, otherwise], strict=True):
        set_state(before)
        with branches.inside(side):
            block()
        states.append(get_state())
    after = []
    for name, *values in zip(names[:outputs], *states, strict=False):
        unset = [one for one in values if isinstance(one, variables.Undefined)]
        label = "the return value" if name.startswith("retval_") else name
        after.append(unset[0] if unset else branches.merged(sides, values, label))
    set_state((*after, *before[outputs:]))


def _if_expression(condition: Any, chosen: Function, otherwise: Function, _: str = "") -> Any:
    if isinstance(condition, DataNode):
        return branches.select(condition, {True: chosen, False: otherwise})
    return chosen() if condition else otherwise()


def _truth(value: Any) -> Any:
    return value != 0 if isinstance(value, DataNode) else bool(value)


def _and(left: Function, right: Function) -> Any:
    if isinstance(first := left(), DataNode):
        return _if_expression(first, lambda: _truth(right()), lambda: _truth(first))
    return first and right()


def _or(left: Function, right: Function) -> Any:
    if isinstance(first := left(), DataNode):
        return _if_expression(first, lambda: _truth(first), lambda: _truth(right()))
    return first or right()


def _not(value: Any) -> Any:
    return value == 0 if isinstance(value, DataNode) else not value


def _call(function: Function, arguments: Sequence[Any], keywords: Any, scope: Any) -> Any:
    """Make a call from rewritten code, whose callee is then rewritten too."""
    if function is super:
        return py_builtins.super_in_original_context(function, arguments, scope)
    if function is eval:
        return py_builtins.eval_in_original_context(function, arguments, scope)
    if function is locals or function is globals:
        return getattr(py_builtins, f"{function.__name__}_in_original_context")(scope)
    owner = PIPELINE.get()
    is_rewritten = owner is not None and owner.enable_conditionals
    callee = converted(function) if is_rewritten else function
    return callee(*arguments, **(keywords or {}))


class _Rewriter(api.PyToPy):
    def get_extra_locals(self) -> dict[str, Any]:
        """Rewritten code calls the members of ``ag__``: malt's own, but for those of ours."""
        theirs = super().get_extra_locals()["ag__"].__dict__
        ours = {
            "if_stmt": _if_statement,
            "if_exp": _if_expression,
            "converted_call": _call,
            "and_": _and,
            "or_": _or,
            "not_": _not,
        }
        return {"ag__": SimpleNamespace(**(theirs | ours))}


_REWRITER = _Rewriter()
_OPTIONS = converter.ConversionOptions(recursive=True, optional_features=None)


def converted(function: Function) -> Function:
    """The user's function, and all that it calls, rewritten.

    What has no source, or is a generator, stays as it is; a node in its ``if`` then raises.
    """
    if is_left_alone(function):
        return function
    if isinstance(function, functools.partial):
        return functools.partial(converted(function.func), *function.args, **function.keywords)
    if inspect.ismethod(function):
        return MethodType(converted(function.__func__), function.__self__)
    if not inspect.isfunction(function):
        method = getattr(type(function), "__call__", None)  # noqa: B004
        return MethodType(converted(method), function) if inspect.isfunction(method) else function
    package = function.__globals__.get("__name__", "").partition(".")[0]
    is_rewritten_already = "ag__" in function.__code__.co_freevars
    if package in _LEFT_ALONE or is_rewritten_already:
        return function
    try:
        rewritten, _, origins = _REWRITER.transform(function, converter.ProgramContext(_OPTIONS))
    except errors.PyCTError:
        return function
    for place, origin in origins.items():
        ORIGINS[f"{place.filename}:{place.lineno}"] = f"{origin.loc.filename}:{origin.loc.lineno}"
    return rewritten
