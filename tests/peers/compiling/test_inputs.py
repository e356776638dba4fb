"""A compiled transform takes what its original takes, and fails as it does."""

import io
import pickle

import numpy as np
import pytest
import torch
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import dalilite
from dalilite import fn
from tests.helpers.support import noise, run, samples
from tests.peers.compiling.comparing import (
    FILES,
    MEAN,
    STD,
    assert_same,
    opened,
    saved,
    wholly_compiled,
)

PLAIN = v1.Compose([v1.Resize(40), v1.CenterCrop(33), v1.ToTensor()])
NODES = [np.frombuffer(file, np.uint8) for file in FILES]


@pytest.mark.parametrize(
    ("mode", "kind"),
    [
        *((mode, "JPEG") for mode in ["RGB", "L", "CMYK"]),
        *((mode, "PNG") for mode in ["RGB", "L", "RGBA", "LA", "P", "1", "I;16"]),
        *(("RGB", kind) for kind in ["TIFF", "WEBP", "BMP", "TGA", "GIF"]),
    ],
)
def test_every_kind_of_file_comes_out_as_it_did(tmp_path, mode, kind):
    (path := tmp_path / "image").write_bytes(file := saved(mode, kind))
    fast = wholly_compiled(PLAIN)
    for given in file, path, str(path):
        assert_same(fast(given), PLAIN(opened(file)))
    unread = Image.open(io.BytesIO(file))
    assert_same(fast(unread), PLAIN(Image.open(io.BytesIO(file))))
    assert_same(fast(unread.copy()), PLAIN(unread))


def test_a_draft_of_a_jpeg_stays_a_draft():
    first, second = (Image.open(io.BytesIO(FILES[4])) for _ in range(2))
    for image in first, second:
        image.draft("RGB", (50, 50))
    assert_same(wholly_compiled(PLAIN)(first), PLAIN(second))


@pytest.mark.parametrize(
    "given",
    [
        noise((9, 8, 3)),
        noise((9, 8)),
        noise((9, 8, 3))[::2],
        noise((9, 8, 4)),
        noise((9, 8, 3), "f4"),
    ],
)
def test_arrays(given):
    transform = v1.Compose([v1.ToTensor(), v1.Pad(1)])
    assert_same(dalilite.compile(transform)(given), transform(given))


@pytest.mark.parametrize("shape", [(3, 9, 8), (1, 9, 8), (2, 3, 9, 8), (5, 9, 8), (3, 1, 1)])
@pytest.mark.parametrize("wrap", [torch.as_tensor, tv_tensors.Image, tv_tensors.Mask])
def test_tensors_keep_their_class_and_stay_unchanged(shape, wrap):
    given = wrap(noise(shape))
    transform = v2.Compose([v2.Pad(2), v2.ToDtype(torch.float32, scale=True)])
    assert_same(dalilite.compile(transform)(given), transform(given))
    np.testing.assert_array_equal(given, noise(shape))


def test_v2_passes_labels_through_in_any_structure():
    transform = v2.Compose([v2.Resize(20), v2.ToImage(), v2.ToDtype(torch.float32)])
    fast, expected = wholly_compiled(transform), transform(opened(FILES[0]))
    target = {"label": torch.tensor([3]), "caption": "cat.jpg"}
    image, same = fast(FILES[0], target)
    assert_same(image, expected)
    assert same["label"] is target["label"]
    assert_same(fast({**target, "image": opened(FILES[0])})["image"], expected)
    for image in fast([opened(FILES[0])] * 2):
        assert_same(image, expected)


class Mirror(v1.CenterCrop):
    def forward(self, image):
        return ImageOps.mirror(image)


MIXED = v1.Compose([v1.Resize(40), Mirror(1), v1.CenterCrop(30), v1.ToTensor(), torch.sqrt])


def test_unknown_steps_run_in_their_place():
    fast = pickle.loads(pickle.dumps(dalilite.compile(MIXED)))
    assert_same(fast(FILES[0]), MIXED(opened(FILES[0])))
    assert [type(step).__name__ for step in fast.foreign_steps] == [
        "Mirror",
        type(torch.sqrt).__name__,
    ]
    assert "Mirror: runs as it is" in repr(fast)
    assert "Resize: compiled" in repr(fast)


def test_a_first_foreign_step_gets_the_files_exif_data():
    transform = v1.Compose([ImageOps.exif_transpose, v1.Resize(20)])
    assert_same(dalilite.compile(transform)(file := saved("RGB", "JPEG")), transform(opened(file)))


@pytest.mark.parametrize("transform", [PLAIN, MIXED, v1.Resize(9)])
@pytest.mark.parametrize("channels", [None, 3])
def test_on_a_node_it_joins_the_pipeline(transform, channels):
    def graph(fn, files):
        return dalilite.compile(transform)(
            fn.decoders.image(files) if channels else files, channels=channels
        )

    (output,) = run(graph, NODES)
    for actual, file in zip(samples(output), FILES, strict=True):
        assert_same(actual, np.asarray(transform(opened(file))))


def test_errors_are_the_originals_and_name_the_file(tmp_path):
    (path := tmp_path / "cat.jpg").write_bytes(FILES[0][:-300])
    fast = dalilite.compile(PLAIN)
    with pytest.raises(OSError, match=r"(?s)truncated.*cat\.jpg"):
        fast(path)
    with pytest.raises(UnidentifiedImageError):
        fast(b"<html>")
    with pytest.raises(FileNotFoundError):
        fast(tmp_path / "dog.jpg")
    with pytest.raises(ValueError, match="Required crop size"):
        dalilite.compile(v1.RandomCrop(500))(FILES[0])
    with pytest.raises(TypeError, match="should be Tensor"):
        dalilite.compile(v1.Normalize(MEAN, STD))(FILES[0])


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("share", [0.5, 0.9])
def test_pillows_switch_for_cut_files_counts(monkeypatch, kind, share):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    file = saved("RGB", kind, quality=95)
    file = file[: int(len(file) * share)]
    assert_same(dalilite.compile(PLAIN)(file), PLAIN(opened(file)))


@pytest.mark.parametrize(
    "random",
    [
        lambda file: fn.noise.gaussian(fn.decoders.image(file)),
        v1.Compose([v1.RandomCrop(9), ImageOps.mirror, v1.RandomCrop(3)]),
    ],
)
def test_pytorchs_seed_repeats_random_steps(random):
    fast = dalilite.compile(random)

    def draws(seed):
        torch.manual_seed(seed)
        return [fast(FILES[0]).tobytes() for _ in range(4)]

    assert draws(1) == draws(1)
    assert len({*draws(1), *draws(2)}) == 8
