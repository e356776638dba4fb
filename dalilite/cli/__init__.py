"""The `dalilite` command. Commands import the engine when they run, so that help is quick."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def main() -> None:
    """Prepare data for training loops, on the CPU."""


@app.command()
def demo(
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
    from dalilite.cli.demo import run_demo

    try:
        run_demo(data, sheet, seconds)
    except (OSError, ValueError) as error:
        typer.echo(f"dalilite: {error}", err=True)
        raise typer.Exit(1) from None
