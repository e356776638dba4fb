"""`dalilite preview`."""

from pathlib import Path

from dalilite._engine.outputs.contact_sheet import contact_sheet
from dalilite.cli.console import printable
from dalilite.cli.loading import load
from dalilite.cli.options import Job
from dalilite.cli.running import report_skipped
from dalilite.pipeline import driver_of


def save_preview(job: Job, out: Path) -> None:
    """Save a contact sheet of the first batch."""
    pipe = load(job)
    outputs = next(driver_of(pipe).start_loop(pipe), None)
    if outputs is None:
        raise ValueError("the pipeline gives no batch")
    report_skipped(pipe)
    contact_sheet(outputs, pipe.batch_size).save(out)
    print(f"Saved a contact sheet of {len(outputs[0])} samples to {printable(str(out))}")
