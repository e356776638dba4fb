"""Runs `examples.train_speech` on two ranks, kills them, and goes on with three."""

import json
import multiprocessing
import os
import signal
import sys
from pathlib import Path

from torch import distributed, manual_seed

from examples import train_speech

FOLDER = Path(sys.argv[1])


def run(rank, ranks, last_step):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    store = (FOLDER / f"group{ranks}").as_uri()
    distributed.init_process_group("gloo", store, rank=rank, world_size=ranks)
    manual_seed(0)
    paths = FOLDER / "clips.csv", FOLDER / "checkpoint.pt"
    steps = []
    for step in train_speech.train(*paths, epochs=2, seconds=3, save_every=3):
        steps.append(step)
        if len(steps) == last_step:
            break
    (FOLDER / f"{rank} of {ranks}.json").write_text(json.dumps(steps))
    distributed.barrier()
    os.kill(os.getpid(), signal.SIGKILL)


for ranks, last_step in (2, 4), (3, None):
    fork = multiprocessing.get_context("fork")  # PyTorch takes seconds to import.
    processes = [fork.Process(target=run, args=(rank, ranks, last_step)) for rank in range(ranks)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
