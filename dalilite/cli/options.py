"""What the user asked for. It can be sent to another machine."""

import ast
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

Choices = tuple[str | None, str | None, str | None]
"""``--column``, ``--label`` and ``--root``. Importing `TableChoices` itself would slow the help."""


class Format(StrEnum):
    """How arrays are stored."""

    NPY = "npy"
    JPG = "jpg"
    PNG = "png"
    WAV = "wav"
    WEBDATASET = "webdataset"
    MEMMAP = "memmap"
    PARQUET = "parquet"


class Saving(NamedTuple):
    """A format, with the `quality` of JPEG files or the `shard_size` of shards."""

    format: Format
    quality: int | None
    shard_size: int | None

    @classmethod
    def of(cls, format: Format, quality: int | None, shard_size: int | None) -> "Saving":
        """Check the options, and fill in the defaults."""
        is_jpeg = format is Format.JPG
        is_sharded = format in (Format.WEBDATASET, Format.PARQUET)
        if quality and format not in (Format.JPG, Format.PARQUET):
            raise ValueError("--quality needs --format jpg or parquet")
        if shard_size and not is_sharded:
            raise ValueError("--shard-size needs --format webdataset or parquet")
        return cls(
            format,
            quality=(quality or 90) if is_jpeg else quality,
            shard_size=(shard_size or 1024) if is_sharded else None,
        )


def _value(text: str) -> Any:
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (ValueError, SyntaxError):
        return text


class Job(NamedTuple):
    """A pipeline on an input.

    Attributes:
        name: The name of a recipe, or of a function in `source`, which is the content of `file`.
        parameters: The function's parameters and the pipeline's options, as far as they were given.
    """

    name: str
    file: str | None
    source: bytes
    paths: list[str]
    parameters: dict[str, Any]
    table_choices: Choices = (None, None, None)

    @classmethod
    def of(
        cls,
        pipeline: str,
        paths: list[str],
        settings: list[str] | None = None,
        *,
        batch_size: int | None = None,
        seed: int | None = None,
        threads: int | None = None,
        table_choices: Choices = (None, None, None),
    ) -> "Job":
        """From the command line's arguments."""
        if not paths:
            raise ValueError("expected an INPUT after the PIPELINE")
        parameters = {}
        for setting in settings or ():
            name, equals, text = setting.partition("=")
            if not equals:
                raise ValueError(f"expected --set NAME=VALUE, got {setting!r}")
            parameters[name.strip().replace("-", "_")] = _value(text.strip())
        options = {"batch_size": batch_size, "seed": seed, "num_threads": threads}
        parameters |= {name: value for name, value in options.items() if value is not None}
        file, _, name = pipeline.rpartition(":")
        if not file:
            return cls(name, None, b"", paths, parameters, table_choices)
        return cls(
            name,
            str(Path(file).absolute()),
            Path(file).read_bytes(),
            paths,
            parameters,
            table_choices,
        )
