"""`dalilite demo`."""

import tempfile
from pathlib import Path

from dalilite._engine.outputs.contact_sheet import contact_sheet
from dalilite.cli.running import keep_running
from dalilite.cli.sample_data import write_samples
from dalilite.operators.readers.io.inputs import Input
from dalilite.recipes import imagenet_train


def run_demo(data: Path | None, sheet: Path, seconds: float) -> None:
    """Time the training recipe on `data`, or on generated images."""
    if data is None:
        with tempfile.TemporaryDirectory() as folder:
            print("Generating sample images.")
            run_demo(write_samples(Path(folder)), sheet, seconds)
        return
    pipe = imagenet_train(Input.of([str(data)]), shuffle=True, batch_size=64, seed=1)
    first = pipe.run()
    # Prefetched batches would flatter the rate.
    keep_running(pipe, batches=pipe.prefetch_queue_depth)
    timed = pipe.profile()
    timed.restart()
    keep_running(pipe, seconds=seconds)
    print(
        f"Decoded, cropped, resized, mirrored and normalized {timed.samples:,} images in "
        f"{timed.elapsed:.1f} s: {timed.samples / timed.elapsed:,.0f} images a second on "
        f"{pipe.num_threads} threads."
    )
    contact_sheet(list(first)).save(sheet)
    print(f"Saved a contact sheet of the first batch to {sheet}")
