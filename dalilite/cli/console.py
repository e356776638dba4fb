"""Talking to the user: one-line errors, and progress."""

import contextlib
import os
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from datetime import timedelta
from pathlib import Path

import typer

USER_MODULE = "dalilite_user_pipeline"
_SECONDS_BETWEEN_LINES = 10
_SUFFIXES_SHOWN = 10


def printable(text: str) -> str:
    """Text on one line, in which a file's name cannot steer the terminal."""
    return "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text)


def complain(text: str) -> None:
    """One line on standard error."""
    print(f"dalilite: {printable(text)}", file=sys.stderr, flush=True)


def describe_passed_over(counts: Mapping[str, int]) -> str:
    """One line on the files of an input that are not of a wanted kind, given by their suffix."""
    commonest = Counter(counts).most_common(_SUFFIXES_SHOWN)
    kinds = [f"{suffix} {count:,}" for suffix, count in commonest]
    if len(counts) > len(kinds):
        kinds.append("and others")
    total = f"Passed over: {sum(counts.values()):,}"
    return f"{total} ({', '.join(kinds)})" if kinds else total


def describe(error: BaseException) -> str:
    """An error in one line, with the line of the user's own code that it came from."""
    text = " ".join(str(error).splitlines())
    frames = traceback.walk_tb(error.__traceback__)
    places = [
        f"{frame.f_code.co_filename}:{line}"
        for frame, line in frames
        if frame.f_globals.get("__name__") == USER_MODULE
    ]
    if not isinstance(error, OSError | ValueError) or not text:
        text = f"{type(error).__name__}: {text}"
    return f"{places[-1]}: {text}" if places and Path(places[-1]).name not in text else text


@contextlib.contextmanager
def plainly() -> Iterator[None]:
    """End the command with one line if it fails; ``DALILITE_TRACEBACK`` shows the whole error."""
    try:
        yield
    except KeyboardInterrupt:
        complain("interrupted")
        raise typer.Exit(130) from None
    except Exception as error:
        if os.environ.get("DALILITE_TRACEBACK"):
            raise
        complain(describe(error))
        raise typer.Exit(1) from None


@contextlib.contextmanager
def progress(total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes how many more files are done. It shows a bar, or else lines."""
    start = shown = time.monotonic()
    done = 0

    def status(more: int) -> str:
        nonlocal done
        done += more
        rate = done / (time.monotonic() - start + 1e-9)
        left = timedelta(seconds=round((total - done) / rate)) if rate else "?"
        return f"{done:,} of {total:,} files, {rate:,.0f} a second, {left} left"

    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        with Progress(
            BarColumn(),
            TextColumn("{task.description}"),
            console=Console(stderr=True),
            transient=True,
        ) as bar:
            task = bar.add_task(status(0), total=total)
            yield lambda more: bar.update(task, advance=more, description=status(more))
        return

    def print_line(more: int) -> None:
        nonlocal shown
        line = status(more)
        if done == total or time.monotonic() - shown > _SECONDS_BETWEEN_LINES:
            print(line, file=sys.stderr, flush=True)
            shown = time.monotonic()

    yield print_line
