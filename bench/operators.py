"""Time every operator beside DALI, the worst ratio first, and then the kernels beside PyTorch.

What DALI has only on the GPU is timed beside OpenCV.
"""

import argparse
import contextlib
import functools
import gc
import itertools
import statistics
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import nvidia.dali
import nvidia.dali.math
import nvidia.dali.tfrecord
from nvidia.dali.plugin import pytorch as dali_pytorch

import dalilite
from bench import opencv
from bench.catalogue import CASES, INPUTS, Input, write_files
from bench.pipelines import build
from bench.timing import Step, race
from dalilite.plugin.pytorch import Loader
from dalilite.tensors import TensorListCPU

WAYS = "pipeline", "loader", "eager"
_OURS_ALONE = (
    "cutmix",
    "decoders.mask",
    "decoders.text",
    "decoders.video_random_clip",
    "kaldi_fbank",
    "mixup",
    "nn.",
    "random_iou_crop",
    "pillow.",
    "readers.dataset",
    "readers.matched",
    "readers.mix",
    "readers.table",
    "readers.video",
)


def _apply(dali: Any, name: str, *inputs: Any) -> Any:
    path = name.split()[0].split(".")
    operator = functools.reduce(lambda at, part: getattr(at, part, None), path, dali.fn)
    outputs = CASES[name].call(operator, dali, *inputs)
    return tuple(outputs) if isinstance(outputs, list) else outputs


def _pipeline(dali: Any, name: str, given: Input) -> Any:
    def graph(fn: Any) -> Any:
        # Each library gets its own kind of batch, which is the fastest way to feed it.
        layouts = itertools.chain([given.layout], itertools.repeat(""))
        batches = map(dali.tensors.TensorListCPU, map(np.stack, given.batches), layouts)
        sources = [fn.external_source(itertools.repeat(one), no_copy=True) for one in batches]
        return _apply(dali, name, *sources)

    return build(dali, graph, batch_size=len(given.batches[0]))


def _endless(loader: Any) -> Step:
    return functools.partial(next, itertools.chain.from_iterable(itertools.repeat(loader)))


def _step(dali: Any, way: str, name: str, given: Input) -> Step | None:
    """None where an interface does not apply. DALI's figure for an eager call is its pipeline's."""
    if way == "eager" and dali is dalilite:
        first, *others = (np.stack(one) for one in given.batches)
        inputs = TensorListCPU(first, given.layout), *map(TensorListCPU, others)
        step = functools.partial(_apply, dali, name, *inputs)
        with contextlib.suppress(TypeError):  # Python's own operators work on nodes alone.
            result = step()
            result = result[0] if isinstance(result, tuple) else result
            return step if isinstance(result, TensorListCPU) and result is not inputs[0] else None
        return None
    pipe = _pipeline(dali, name, given)
    if way != "loader":
        return pipe.run
    outputs = pipe.run()
    if not all(one.is_dense_tensor() for one in (*outputs, *pipe.run())) or "crop" in name:
        return None
    if any(one.dtype.name in ("UINT16", "UINT32", "UINT64") for one in outputs):
        return None  # DALI's iterator has no such tensors.
    pipe = _pipeline(dali, name, given)
    if dali is dalilite:
        return _endless(Loader(pipe))
    return _endless(dali_pytorch.DALIGenericIterator(pipe, list(map(str, range(len(outputs))))))


def _measure(
    name: str, kind: str, way: str, given: Input, options: Any
) -> tuple[float, str] | None:
    lacks_dali = name.startswith(_OURS_ALONE) or name in opencv.CALLS
    libraries = [dalilite] if lacks_dali else [dalilite, nvidia.dali]
    steps = {one.__name__: _step(one, way, name, given) for one in libraries}
    if None in steps.values():
        return None
    steps |= opencv.steps(name, given.batches)
    ours, *theirs = race(steps, options.rounds, options.seconds).values()
    theirs.sort(reverse=True)
    ratio, size = (
        ours / theirs[0] if theirs else np.inf,
        sum(one.nbytes for one in given.batches[0]),
    )
    times = " | ".join(f"{1e3 / rate:.3g}" if rate else "" for rate in [ours, *theirs, 0][:2])
    return ratio, f"| {name} | {kind} | {way} | {times} | {ratio:.2f} | {size * ours / 1e9:.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.operators", description=__doc__)
    parser.add_argument("names", nargs="*", help="of operators; by default all, and the kernels")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=INPUTS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.03, help="of each turn")
    parser.add_argument("--no-kernels", action="store_true")
    options, found = parser.parse_args(), {way: [] for way in WAYS}
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_files(Path())
        for kind in options.inputs:
            given = INPUTS[kind]()
            for name, way in itertools.product(options.names or CASES, options.ways):
                if kind in CASES[name].inputs.split():
                    found[way] += filter(None, [_measure(name, kind, way, given, options)])
            gc.collect()
    print(
        "| Operator | Input | Way | dalilite, ms | Peer, ms | Ratio | GB/s in |\n"
        + "|---" * 7
        + "|"
    )
    print(*(line for _, line in sorted(itertools.chain(*found.values()))), sep="\n")
    for way in options.ways:
        if ratios := [ratio for ratio, _ in found[way] if ratio < np.inf]:
            mean, slower = statistics.geometric_mean(ratios), sum(one < 1 for one in ratios)
            print(f"{way}: geometric mean {mean:.2f} over {len(ratios)} cases; {slower} below 1")
    if not (options.names or options.no_kernels):
        from bench import kernels

        kernels.main([])


if __name__ == "__main__":
    main()
