import tracemalloc
from unittest import mock

import numpy as np
import pytest

from dalilite import fn, pipeline_def, types
from dalilite._engine.batches.batch import BatchSpec
from dalilite._engine.stages.sample_cache import SampleCache
from dalilite.operators.decoders import audio
from tests.engine.test_resume import as_bytes
from tests.helpers.archives import write_tar
from tests.helpers.sounds import tone, write
from tests.helpers.support import encode, oriented, picture

IMAGES = [encode(picture(60 + 3 * index, 70, seed=index)) for index in range(6)]
IMAGES += [
    encode(picture(50, 60, 1)),
    encode(picture(50, 60), "PNG"),
    encode(picture(50, 60), exif=oriented(6)),
]
CHAINS = {
    "training": lambda files: fn.crop_mirror_normalize(
        fn.resize(fn.decoders.image_random_crop(files), size=[16, 16]), mirror=fn.random.coin_flip()
    ),
    "validation": lambda files: fn.crop_mirror_normalize(
        fn.resize(fn.decoders.image(files), resize_shorter=20), crop=[16, 16]
    ),
    "whole": lambda files: fn.decoders.image(files, output_type=types.BGR),
    "deep": lambda files: fn.resize(
        fn.decoders.image_random_crop(files, output_type=types.YCbCr, dtype=types.UINT16),
        size=[9, 9],
    ),
    "drafts": lambda files: fn.cat(
        fn.resize(fn.decoders.image(files, draft_shorter=15), size=[9, 9]),
        fn.resize(fn.decoders.image_random_crop(files, draft_shorter=30), size=[9, 9]),
    ),
    "two views": lambda files: fn.cat(
        *(fn.decoders.image_crop(files, crop=[9, 9], crop_pos_x=at) for at in (0, 1))
    ),
}


@pytest.fixture
def root(tmp_path):
    for index, content in enumerate(IMAGES):
        (tmp_path / f"{index}.jpg").write_bytes(content)
    return tmp_path


def build(root, chain, **options):
    return pipeline_def(
        lambda: chain(fn.readers.file(file_root=root, random_shuffle=True)[0]),
        batch_size=4,
        seed=1,
        **options,
    )()


def epochs(pipe, count=3):
    return [as_bytes(outputs) for _ in range(count) for outputs in pipe]


@pytest.mark.parametrize("cache", ["1MiB", "50 kB", 10])
@pytest.mark.parametrize("name", CHAINS)
def test_the_cache_changes_no_byte(guard_pages, root, name, cache):
    assert epochs(build(root, CHAINS[name], cache=cache)) == epochs(build(root, CHAINS[name]))


@pytest.mark.parametrize(("cache", "kept"), [("1GiB", [9]), (50_000, [3, 4, 5])])
def test_what_fits_is_not_read_again(root, cache, kept):
    pipe = build(root, CHAINS["whole"], cache=cache, exec_async=False, on_error="skip")
    list(pipe)
    for file in root.iterdir():
        file.unlink()
    sizes = [batch.at(row).nbytes for (batch,) in pipe for row in range(len(batch))]
    assert len(sizes) in kept
    assert cache == "1GiB" or sum(sizes) <= cache


def test_changing_a_batch_does_not_change_the_cache(root):
    pipe = build(root, CHAINS["whole"], cache="1GB")
    for (batch,) in pipe:
        batch.at(0)[...] = 0
    assert epochs(pipe, 1) == epochs(build(root, CHAINS["whole"]), 2)[3:]


def test_a_bad_file_is_an_error_in_every_epoch(root):
    (root / "0.jpg").write_bytes(IMAGES[0][:900])
    pipe = build(root, CHAINS["training"], cache="1GB")
    for _ in range(2):
        with pytest.raises(ValueError, match=r"0.jpg"):
            list(pipe)


@pytest.mark.parametrize("options", [{}, {"downmix": True, "sample_rate": 8000}])
def test_audio_from_an_archive_is_kept(tmp_path, options):
    clips = [
        (f"{n}.x", write(tone(900 + n, 2), format, rate=8000 * n).tobytes())
        for n, format in enumerate(["WAV", "FLAC", "WAV"], 1)
    ]
    path = write_tar(tmp_path / "a.tar", clips)
    make = pipeline_def(
        lambda: fn.decoders.audio(fn.readers.webdataset(paths=path, ext="x"), **options),
        batch_size=2,
        exec_async=False,
    )
    expected, pipe = epochs(make(), 1), make(cache="1MB")
    assert epochs(pipe, 1) == expected
    with mock.patch.object(audio, "inspect", side_effect=AssertionError("read again")):
        assert epochs(pipe, 1) == expected


def _photos(folder):
    for index in range(12):
        (folder / f"{index}.jpg").write_bytes(encode(np.full((1500, 2000, 3), index, np.uint8)))


def _recordings(folder):
    for index in range(12):
        (folder / f"{index}.wav").write_bytes(write(np.zeros(1_000_000, np.int16)))


@pytest.mark.parametrize(
    ("write_files", "chain"),
    [
        (_photos, lambda files: fn.decoders.image_crop(files, crop=[9, 9])),
        (_photos, lambda files: fn.decoders.image_crop(files, crop=[9, 9], dtype=types.UINT16)),
        (_recordings, lambda files: fn.decoders.audio(files)[1]),
    ],
    ids=["bytes", "wider", "audio"],
)
def test_the_cache_takes_its_budget_and_no_more(tmp_path, write_files, chain):
    budget, margin = 60_000_000, 8_000_000
    write_files(tmp_path)

    def memory(cache):
        """What a pipeline holds after two epochs, and the most that it held."""
        tracemalloc.start()
        try:
            pipe = build(tmp_path, chain, cache=cache, exec_pipelined=False, num_threads=2)
            epochs(pipe, 2)
            return np.array(tracemalloc.get_traced_memory())
        finally:
            tracemalloc.stop()

    memory(budget)  # Compiling takes memory too.
    with_cache, without = memory(budget), memory(None)

    assert with_cache.min() > 0.75 * budget
    assert (with_cache - without).max() < budget + margin


def test_room_that_a_failed_or_dropped_batch_took_comes_back():
    cache, indices = SampleCache(10_000), np.arange(3)
    store, wanted = cache.store("key", 3, 1), BatchSpec(np.full((3, 1), 3000), np.uint8)
    room = cache.room

    filling = store.fill(indices, wanted, lambda block: iter(["work"]))
    next(filling)
    assert (cache.room, store.fitting(indices, np.ones(3)).tolist()) == (room - 9000, [])
    filling.close()

    assert (cache.room, store.fitting(indices, wanted.sizes).tolist()) == (room, [0, 1, 2])


def test_a_cache_that_cannot_be_used_is_refused():
    make = pipeline_def(lambda: fn.decoders.image(fn.external_source([IMAGES])), batch_size=9)
    with pytest.raises(ValueError, match="straight from a reader"):
        make(cache="1GiB").build()
    with pytest.raises(ValueError, match="cache='lots'"):
        make(cache="lots")
