"""Time every operator beside DALI, the worst ratio first, and then the kernels beside PyTorch.

What DALI has only on the GPU is timed beside OpenCV.
"""

import argparse
import contextlib
import functools
import gc
import itertools
import math
import statistics
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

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
_SLOW_SECONDS = 0.1  # A first turn can take nearly as long, for its new pages alone.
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


def _case(dali: Any, name: str) -> Callable[..., Any]:
    """A case as a function of its inputs. Its operator is looked up now, outside any timing."""
    path = name.split()[0].split(".")
    operator = functools.reduce(lambda at, part: getattr(at, part, None), path, dali.fn)

    def call(*inputs: Any) -> Any:
        outputs = CASES[name].call(operator, dali, *inputs)
        return tuple(outputs) if isinstance(outputs, list) else outputs

    return call


def _pipeline(dali: Any, name: str, given: Input) -> Any:
    def graph(fn: Any) -> Any:
        # Each library gets its own kind of batch, which is the fastest way to feed it.
        layouts = itertools.chain([given.layout], itertools.repeat(""))
        batches = map(dali.tensors.TensorListCPU, map(np.stack, given.batches), layouts)
        sources = [fn.external_source(itertools.repeat(one), no_copy=True) for one in batches]
        return _case(dali, name)(*sources)

    return build(dali, graph, batch_size=len(given.batches[0]))


def _endless(loader: Any) -> Step:
    return functools.partial(next, itertools.chain.from_iterable(itertools.repeat(loader)))


def _eager_call(name: str, given: Input) -> Step | None:
    """None for an operator that runs only in a pipeline."""
    first, *others = (np.stack(one) for one in given.batches)
    inputs = TensorListCPU(first, given.layout), *map(TensorListCPU, others)
    step = functools.partial(_case(dalilite, name), *inputs)
    with contextlib.suppress(TypeError):  # Python's own operators work on nodes alone.
        result = step()
        result = result[0] if isinstance(result, tuple) else result
        return step if isinstance(result, TensorListCPU) and result is not inputs[0] else None
    return None


def _suits_loaders(name: str, run: Callable[[], Any]) -> bool:
    """DALI's iterator takes only numbers of one shape, and no unsigned type but uint8."""
    outputs = *run(), *run()
    if not all(isinstance(one, TensorListCPU) for one in outputs):
        return False
    is_uniform = all(one.is_dense_tensor() for one in outputs)
    has_wide_unsigned = any(one.dtype.name in ("UINT16", "UINT32", "UINT64") for one in outputs)
    may_turn_ragged = "random" in name and "crop" in name
    return is_uniform and not (has_wide_unsigned or may_turn_ragged)


def _our_steps(name: str, given: Input, ways: list[str]) -> dict[str, Step]:
    """By each of `ways` that applies."""
    pipe = _pipeline(dalilite, name, given)
    steps = {"pipeline": pipe.run} if "pipeline" in ways else {}
    if "loader" in ways and _suits_loaders(name, pipe.run):
        steps["loader"] = _endless(Loader(_pipeline(dalilite, name, given)))
    if "eager" in ways and (call := _eager_call(name, given)):
        steps["eager"] = call
    return steps


def _dali_loader(name: str, given: Input, output_count: int) -> Step:
    names = list(map(str, range(output_count)))
    return _endless(dali_pytorch.DALIGenericIterator(_pipeline(nvidia.dali, name, given), names))


class _Figure(NamedTuple):
    """One line of the table. Rates are in batches a second, and the peer's is 0 without one."""

    name: str
    kind: str
    way: str
    rate: float
    peers_rate: float
    input_bytes: int

    @property
    def ratio(self) -> float:
        return self.rate / self.peers_rate if self.peers_rate else math.inf

    def __str__(self) -> str:
        times = [f"{1e3 / rate:.3g}" if rate else "" for rate in (self.rate, self.peers_rate)]
        throughput = f"{self.input_bytes * self.rate / 1e9:.1f}"
        cells = self.name, self.kind, self.way, *times, f"{self.ratio:.2f}", throughput
        return f"| {' | '.join(cells)} |"


def _measure(name: str, kind: str, given: Input, options: argparse.Namespace) -> list[_Figure]:
    """Our loader stands beside DALI's, and the other ways beside the fastest peer's own way.

    A slow case gets a single turn, which is long anyway. Our loader then stands beside DALI's
    pipeline, which its loader could only add to.
    """
    if not (ours := _our_steps(name, given, options.ways)):
        return []
    peers = opencv.steps(name, given.batches)
    if not (peers or name.startswith(_OURS_ALONE)):
        peers = {"DALI": _pipeline(nvidia.dali, name, given).run}
    rates = race(peers or ours, 1, options.seconds)
    if max(rates.values()) < 1 / _SLOW_SECONDS:
        rates |= race(ours, 1, options.seconds) if peers else {}
    else:
        steps = ours | peers
        if "loader" in ours and "DALI" in peers:
            steps["DALI's loader"] = _dali_loader(name, given, len(peers["DALI"]()))
        rates = race(steps, options.rounds, options.seconds)
    fastest = max((rates[peer] for peer in peers), default=0)
    peers_rates = dict.fromkeys(ours, fastest) | {"loader": rates.get("DALI's loader", fastest)}
    input_bytes = sum(one.nbytes for one in given.batches[0])
    return [_Figure(name, kind, way, rates[way], peers_rates[way], input_bytes) for way in ours]


def _report(figures: list[_Figure]) -> None:
    print("| Operator | Input | Way | dalilite, ms | Peer, ms | Ratio | GB/s in |")
    print("|---" * 7 + "|")
    print(*sorted(figures, key=lambda figure: figure.ratio), sep="\n")
    for way in WAYS:
        if ratios := [one.ratio for one in figures if one.way == way and one.peers_rate]:
            mean = statistics.geometric_mean(ratios)
            slower = sum(ratio < 1 for ratio in ratios)
            print(f"{way}: geometric mean {mean:.2f} over {len(ratios)} cases; {slower} below 1")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.operators", description=__doc__)
    parser.add_argument("names", nargs="*", help="of operators; by default all, and the kernels")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=INPUTS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.03, help="of each turn")
    parser.add_argument("--no-kernels", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    figures = []
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_files(Path())
        for kind in options.inputs:
            names = [name for name in options.names or CASES if kind in CASES[name].inputs.split()]
            if names:
                given = INPUTS[kind]()
                figures += [one for name in names for one in _measure(name, kind, given, options)]
                gc.collect()
    _report(figures)
    if not (options.names or options.no_kernels):
        from bench import kernels

        kernels.main([])


if __name__ == "__main__":
    main()
