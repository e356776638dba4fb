"""The peers of the operators for which DALI needs a GPU: OpenCV, and else liblz4 or Astropy."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import cv2
import imagecodecs
import numpy as np
from astropy.io import fits

from bench.timing import Step

_THREADS = ThreadPoolExecutor(1)


def _morphology(function: Callable[..., np.ndarray], side: int) -> Callable[..., np.ndarray]:
    mask = np.ones((side, side), np.uint8)
    return lambda image, out: function(image, mask, out)


def _median(side: int) -> Callable[..., np.ndarray]:
    return lambda image, out: cv2.medianBlur(image, side, out)


_GRIDS: dict[tuple[int, ...], np.ndarray] = {}


def _jitter(image: np.ndarray, out: np.ndarray | None) -> np.ndarray:
    size = image.shape[:2]
    if size not in _GRIDS:
        _GRIDS[size] = np.dstack(np.indices(size, np.int16)[::-1])
    places = cv2.randu(np.empty_like(_GRIDS[size]), (-2, -2), (2, 2))
    cv2.add(places, _GRIDS[size], places)
    return cv2.remap(image, places, None, cv2.INTER_NEAREST, out, cv2.BORDER_REPLICATE)


def _inflate(block: np.ndarray, shape: np.ndarray, out: np.ndarray | None) -> np.ndarray:
    return imagecodecs.lz4_decode(block, out=np.empty(shape.prod(), "u1") if out is None else out)


def _fits(number: np.ndarray, _: np.ndarray | None) -> np.ndarray:
    return fits.getdata(f"class/{number:03}.fits").astype(np.float32)


CALLS: dict[str, Callable[..., np.ndarray]] = {
    "decoders.inflate": _inflate,
    "experimental.dilate": _morphology(cv2.dilate, 3),
    "experimental.dilate 15x15": _morphology(cv2.dilate, 15),
    "experimental.erode": _morphology(cv2.erode, 5),
    "experimental.median_blur": _median(3),
    **{f"experimental.median_blur {side}x{side}": _median(side) for side in (5, 11, 31)},
    "experimental.readers.fits": _fits,
    "experimental.remap": lambda image, x, y, out: cv2.remap(image, x, y, cv2.INTER_LINEAR, out),
    "experimental.resize": lambda image, out: cv2.resize(image, (193, 171), out),
    "jitter": _jitter,
}
"""By the case's name. Each takes one sample of each input, and an earlier result to overwrite."""


def steps(name: str, batches: list[list[np.ndarray]]) -> dict[str, Step]:
    """Both ways to use two threads: OpenCV's own within each sample, and half a batch each."""
    if name not in CALLS:
        return {}
    call = CALLS[name]
    rows = list(zip(*(map(np.copy, batch) for batch in batches), strict=True))
    outputs = [call(*row, None) for row in rows]

    def run(first: int, stride: int) -> None:
        for row, output in zip(rows[first::stride], outputs[first::stride], strict=True):
            call(*row, output)

    def within_samples() -> None:
        cv2.setNumThreads(2)
        run(0, 1)

    def by_halves() -> None:
        cv2.setNumThreads(1)
        other_half = _THREADS.submit(run, 1, 2)
        run(0, 2)
        other_half.result()

    return {"within samples": within_samples, "by halves": by_halves}
