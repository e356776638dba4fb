"""Saying in an error which operator raised it, and at which line of the user's code."""

from __future__ import annotations

from typing import NamedTuple

_EXPLAINED = "dalilite_explained"
"""Marks an error whose message names its place. Errors keep their own types, so no class can."""


class CallSite(NamedTuple):
    """One call of an operator in the user's code, and what a saved state knows of it.

    Attributes:
        operator: Its name, such as ``"fn.resize"``.
        line: The user's file and line.
        name: The `name` option that the user gave it. Likewise `device` and `preserve`.
        digest: The `digest` of its constant options and inputs.
        call: A serial number. Random stages that share it draw the same numbers.
        contents: The `contents_digest` of its options.
    """

    operator: str = "constant"
    line: str = ""
    name: str | None = None
    device: str = "cpu"
    preserve: bool = False
    digest: str = ""
    call: int = 0
    contents: str = ""

    def __str__(self) -> str:
        return f"{self.operator} at {self.line}" if self.line else self.operator


def explain(error: BaseException, place: object) -> BaseException:
    """Say in `error`, once, where it happened. Its type stays."""
    if not isinstance(error, Exception) or hasattr(error, _EXPLAINED):
        return error
    setattr(error, _EXPLAINED, True)
    has_plain_str = type(error).__str__ in (BaseException.__str__, OSError.__str__)
    if isinstance(error, OSError) and error.strerror:
        error.strerror = f"{place}: {error.strerror}"
    elif has_plain_str and len(error.args) == 1:
        error.args = (f"{place}: {error}",)
    else:
        error.add_note(f"In {place}")
    return error


class blaming:
    """Explains whatever its ``with`` block raises as coming from an operator."""

    def __init__(self, site: CallSite) -> None:
        self._site = site

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            explain(error, self._site)
