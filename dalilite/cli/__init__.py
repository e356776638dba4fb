"""The `dalilite` command. Commands import the engine when they run, so that help is quick."""

import atexit
import gc
import io
import sys
from pathlib import Path
from typing import Annotated

import typer

from dalilite.cli.console import plainly
from dalilite.cli.options import Format, Job, Saving

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_PIPELINE_HELP = (
    "file.py:name of a function or a transform, or a recipe: imagenet-train, imagenet-val, resize, "
    "logmel or mfcc."
)
_INPUT_HELP = (
    "A folder of any depth, a file list, tar archives, a table, files or a pattern; or matched "
    "files, as NAME=PATTERN for each."
)
_Pipeline = Annotated[str, typer.Argument(metavar="PIPELINE", help=_PIPELINE_HELP)]
_Input = Annotated[list[str], typer.Argument(metavar="INPUT", help=_INPUT_HELP)]
_Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="A parameter of the pipeline."),
]
_BatchSize = Annotated[
    int | None, typer.Option(min=1, help="By default the pipeline's own, or 32.")
]
_Seed = Annotated[int | None, typer.Option(min=0, help="By default the pipeline's own, or 0.")]
_Column = Annotated[
    str | None, typer.Option(metavar="NAME", help="A table's column of files, or of their paths.")
]
_Label = Annotated[str | None, typer.Option(metavar="NAME", help="A table's column of labels.")]
_Root = Annotated[str | None, typer.Option(metavar="FOLDER", help="Where a table's paths start.")]
_Threads = Annotated[int | None, typer.Option(min=1, help="By default one for each core.")]


@app.callback()
def main() -> None:
    """Prepare data for training loops, on the CPU."""
    atexit.register(gc.freeze)  # A last collection over all of Numba would take 0.15 s.
    if isinstance(sys.stdout, io.TextIOWrapper):
        # On Windows, redirected output is in a code page, which lacks the letters of many names.
        sys.stdout.reconfigure(errors="backslashreplace")


@app.command("run")
def _run(
    pipeline: _Pipeline,
    data: _Input,
    out: Annotated[Path, typer.Option("--out", "-o", help="The folder for the results.")],
    settings: _Settings = None,
    format: Annotated[Format, typer.Option(help="How to store the arrays.")] = Format.NPY,
    quality: Annotated[
        int | None, typer.Option(min=1, max=100, help="Of jpg, by default 90; JPEG in parquet.")
    ] = None,
    shard_size: Annotated[
        int | None, typer.Option(min=1, help="Of webdataset and parquet; by default, 1024 inputs.")
    ] = None,
    batch_size: _BatchSize = None,
    seed: _Seed = None,
    threads: _Threads = None,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Ray cluster, or 'local' to start one.")
    ] = None,
    column: _Column = None,
    label: _Label = None,
    root: _Root = None,
) -> None:
    """Process every input into OUT. The same command continues a run that was stopped."""
    with plainly():
        from dalilite.cli.run import run_job

        job = Job.of(
            pipeline,
            data,
            settings,
            batch_size=batch_size,
            seed=seed,
            threads=threads,
            table_choices=(column, label, root),
        )
        failures = run_job(job, out, Saving.of(format, quality, shard_size), ray)
    raise typer.Exit(1 if failures else 0)


@app.command("check")
def _check(
    data: _Input,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
    threads: _Threads = None,
    column: _Column = None,
    label: _Label = None,
    root: _Root = None,
) -> None:
    """Decode every file. Report bad ones, duplicates, classes, sizes and channel statistics."""
    with plainly():
        from dalilite.cli.check import check_data

        is_sound = check_data(data, as_json, threads, (column, label, root))
    raise typer.Exit(0 if is_sound else 1)


@app.command("preview")
def _preview(
    pipeline: _Pipeline,
    data: _Input,
    out: Annotated[Path, typer.Option("--out", "-o", help="The picture.")] = Path(
        "dalilite-preview.png"
    ),
    count: Annotated[int, typer.Option(min=1, max=600, help="How many inputs to show.")] = 24,
    settings: _Settings = None,
    seed: _Seed = None,
    column: _Column = None,
    label: _Label = None,
    root: _Root = None,
) -> None:
    """Save a contact sheet of what a pipeline makes of the first inputs."""
    with plainly():
        from dalilite.cli.preview import save_preview

        job = Job.of(
            pipeline,
            data,
            settings,
            batch_size=count,
            seed=seed,
            table_choices=(column, label, root),
        )
        save_preview(job, out)


@app.command("profile")
def _profile(
    pipeline: _Pipeline,
    data: _Input,
    out: Annotated[Path, typer.Option("--out", "-o", help="The trace.")] = Path(
        "dalilite-trace.json"
    ),
    seconds: Annotated[float, typer.Option(min=0, help="How long to time it.")] = 3.0,
    settings: _Settings = None,
    batch_size: _BatchSize = None,
    threads: _Threads = None,
    column: _Column = None,
    label: _Label = None,
    root: _Root = None,
) -> None:
    """Show where a pipeline's time goes, and save a trace for Perfetto."""
    with plainly():
        from dalilite.cli.profile import print_profile

        job = Job.of(
            pipeline,
            data,
            settings,
            batch_size=batch_size,
            threads=threads,
            table_choices=(column, label, root),
        )
        print_profile(job, out, seconds)


@app.command("warmup")
def _warmup(
    pipeline: Annotated[
        str | None, typer.Argument(metavar="[PIPELINE]", help=_PIPELINE_HELP)
    ] = None,
    data: Annotated[list[str] | None, typer.Argument(metavar="[INPUT]", help=_INPUT_HELP)] = None,
    settings: _Settings = None,
    column: _Column = None,
    label: _Label = None,
    root: _Root = None,
) -> None:
    """Fill the compile cache: for the recipes, or for one pipeline on some of its input."""
    with plainly():
        from dalilite.cli.warmup import warm_up

        if pipeline is None:
            warm_up(None)
        else:
            warm_up(Job.of(pipeline, data or [], settings, table_choices=(column, label, root)))


@app.command("demo")
def _demo(
    data: Annotated[
        Path | None,
        typer.Argument(help="A folder of images, or of class folders. By default, made-up ones."),
    ] = None,
    sheet: Annotated[Path, typer.Option(help="Where to save the contact sheet.")] = Path(
        "dalilite-demo.png"
    ),
    seconds: Annotated[float, typer.Option(min=0, help="How long to time it.")] = 3.0,
) -> None:
    """Run the ImageNet training pipeline, print its rate and save a contact sheet."""
    with plainly():
        from dalilite.cli.demo import run_demo

        run_demo(data, sheet, seconds)
