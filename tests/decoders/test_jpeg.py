import functools
import io
import re
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from dalilite import fn, types
from dalilite._engine.batches.batch import Batch
from dalilite._engine.execution.eager import execute
from dalilite.operators.decoders import jpeg
from dalilite.operators.decoders.raster import pillow
from tests.helpers.fuzzing import assert_survives
from tests.helpers.guards import guarded, guarded_engine
from tests.helpers.jpegs import Scan, random_blocks, random_script, write_jpeg
from tests.helpers.support import (
    as_bytes,
    encode,
    noise,
    oriented,
    picture,
    pillow_pixels,
    resampled,
    upright_pixels,
)


def ours_alone():
    return mock.patch.object(pillow, "read", side_effect=AssertionError("Pillow was asked"))


@st.composite
def usual_files(draw):
    height, width = draw(st.integers(5, 150)), draw(st.integers(5, 150))
    kind = draw(st.sampled_from(["4:4:4", "4:2:2", "4:2:0", "4:4:0", "grey"]))
    image = draw(st.sampled_from([picture(height, width), noise((height, width, 3))]))
    options = {
        "quality": draw(st.sampled_from([1, 30, 75, 95, 100])),
        "optimize": draw(st.booleans()),
        "progressive": kind != "4:4:0" and draw(st.booleans()),
        "restart_marker_blocks": draw(st.sampled_from([0, 0, 1, 3, 20])),
        "exif": oriented(draw(st.integers(1, 8))),
    }
    if kind == "4:4:0":
        return resampled(encode(image, subsampling=1, **options), 0x12, width, height)
    if kind == "grey":
        return encode(image[..., 0], **options)
    return encode(image, subsampling=kind, **options)


SAMPLINGS = [
    [(1, 1)],
    *([luma, (1, 1), (1, 1)] for luma in [(1, 1), (2, 1), (1, 2), (2, 2)]),
    *([(2, 2), chroma, chroma] for chroma in [(1, 2), (2, 1)]),  # As FFmpeg writes 4:2:2.
    *([every] * 3 for every in [(1, 2), (2, 1)]),  # And 4:4:4.
]


@st.composite
def files_of_other_encoders(draw):
    """With any sampling, any scans, long codes, and intervals that are padded with zeros."""
    size = draw(st.integers(5, 100)), draw(st.integers(5, 100))
    sampling = draw(st.sampled_from(SAMPLINGS))
    generator = np.random.default_rng(draw(st.integers(0, 1000)))
    planes = random_blocks(*size, sampling, generator)
    progressive = draw(st.booleans())
    script = random_script(len(sampling), generator)
    if not progressive:
        script = [Scan(range(len(sampling)), restart=draw(st.sampled_from([0, 1, 2, 30])))]
    return write_jpeg(planes, *size, sampling, script, draw(st.sampled_from("10")), progressive)


@settings(max_examples=500)
@given(usual_files() | files_of_other_encoders(), st.data())
def test_any_window_is_exactly_pillows(content, data):
    expected = upright_pixels(content)
    top, left = (data.draw(st.integers(0, extent - 1)) for extent in expected.shape[:2])
    bottom = data.draw(st.integers(top + 1, expected.shape[0]))
    right = data.draw(st.integers(left + 1, expected.shape[1]))

    with ours_alone(), guarded_engine():
        whole = fn.decoders.image(guarded(content))
        window = fn.decoders.image_slice(guarded(content), start=[left, top], end=[right, bottom])

    np.testing.assert_array_equal(whole, expected, strict=True)
    np.testing.assert_array_equal(window, expected[top:bottom, left:right], strict=True)


@pytest.mark.parametrize("subsampling", [0, 1, 2])
@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 1), (2, 3), (3, 4), (17, 5), (8, 3000)])
def test_extreme_shapes(shape, subsampling):
    content = encode(noise((*shape, 3)), subsampling=subsampling)
    with guarded_engine():
        np.testing.assert_array_equal(fn.decoders.image(content), pillow_pixels(content))


def test_bgr_and_luma():
    content = encode(picture(40, 50))
    luma = Image.open(io.BytesIO(content))
    luma.draft("L", None)

    with ours_alone():
        bgr = fn.decoders.image(content, output_type=types.BGR)
        grey = fn.decoders.image(content, output_type=types.GRAY)

    np.testing.assert_array_equal(bgr, pillow_pixels(content)[..., ::-1])
    np.testing.assert_array_equal(grey, np.asarray(luma)[..., None], strict=True)


def _unusual_files():
    image = picture(32, 64)
    cmyk = encode(Image.fromarray(image).convert("CMYK"))
    ycck = bytearray(cmyk)
    ycck[ycck.index(b"Adobe") + 11] = 2
    rgb = bytes(encode(image, keep_rgb=True))
    adobe = rgb.index(b"\xff\xee")
    generator = np.random.default_rng(0)
    planes = random_blocks(32, 64, SAMPLINGS[4], generator)
    written = functools.partial(write_jpeg, planes, 32, 64, SAMPLINGS[4])
    script = random_script(3, generator)
    high_bits = [Scan((component,), 1, 63, 0, 1) for component in range(3)]
    return {
        "progressive without its last bits": written([Scan((0, 1, 2), 0, 0), *high_bits]),
        "progressive with only its DC scan": written([Scan((0, 1, 2), 0, 0)]),
        "progressive with a scan twice": written([*script[:2], *script[1:]]),
        "progressive with a scan after the last bits": written([*script, script[-1]]),
        "progressive with trailing bytes": as_bytes(bytes(written(script)) + b" more"),
        "sequential with a scan for each component": written(
            [Scan((0,)), Scan((1,)), Scan((2,))], progressive=False
        ),
        "4:1:1": resampled(encode(image, subsampling=2), 0x41, 32, 64),
        "CMYK": cmyk,
        "YCCK": as_bytes(ycck),
        "RGB": as_bytes(rgb),
        "RGB without Adobe's marker": as_bytes(rgb[:adobe] + rgb[adobe + 16 :]),
        "16-bit tables": encode(image, qtables=[[300] * 64] * 2),
        "trailing bytes": as_bytes(bytes(encode(image)) + b"\xff\xd8 more"),
        "no Huffman tables": _without_huffman_tables(bytes(encode(image))),
    }


def _without_huffman_tables(content):
    return as_bytes(content[: content.index(b"\xff\xc4")] + content[content.index(b"\xff\xda") :])


@pytest.mark.parametrize("kind", _unusual_files())
def test_unusual_files_are_exactly_pillows(kind):
    content = _unusual_files()[kind]
    fn.decoders.image(encode(picture(9, 9), optimize=True))  # Its tables must not be reused.
    np.testing.assert_array_equal(fn.decoders.image(content), pillow_pixels(content))


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("restart", [0, 2])
@pytest.mark.parametrize("missing", [1, 2])
def test_a_file_that_lacks_only_its_end_marker_is_decoded(missing, restart, progressive):
    content = encode(picture(50, 60), restart_marker_blocks=restart, progressive=progressive)
    expected = pillow_pixels(content)

    np.testing.assert_array_equal(fn.decoders.image(content[:-missing]), expected)
    corner = fn.decoders.image_slice(content[:-missing], start=[0, 0], shape=[4, 4])
    np.testing.assert_array_equal(corner, expected[:4, :4])


@pytest.mark.parametrize(
    "options", [{}, {"restart_marker_blocks": 2}, {"progressive": True}, {"subsampling": 0}]
)
def test_every_cut_is_an_error_even_for_the_first_corner(options):
    content = encode(picture(24, 40), **options)
    for size in range(len(content) - 2):
        with pytest.raises(ValueError, match=r"cut off|cannot decode|not an image"):
            fn.decoders.image_slice(content[:size], start=[0, 0], shape=[2, 2])


@pytest.mark.parametrize("restart", [0, 2])
def test_a_cut_progressive_file_is_an_error_even_with_an_end_marker(restart):
    content = bytes(encode(picture(128, 64), progressive=True, restart_marker_blocks=restart))
    scans = [found.start() for found in re.finditer(b"\xff\xda", content)]
    cut = as_bytes(content[: (scans[5] + scans[6]) // 2] + b"\xff\xd9")
    pillow_pixels(cut)  # It does not mind.

    with pytest.raises(ValueError, match="cut off"):
        fn.decoders.image_slice(cut, start=[0, 0], shape=[2, 2])


@pytest.mark.parametrize("progressive", [False, True])
def test_a_cut_file_padded_with_zeros_is_an_error(progressive):
    content = encode(picture(64, 64), progressive=progressive).copy()
    content[len(content) * 3 // 4 :] = 0
    with pytest.raises(ValueError, match=r"cut off|truncated"):
        fn.decoders.image(np.concatenate([content, np.zeros(9000, np.uint8)]))


def test_the_end_marker_of_a_thumbnail_does_not_hide_a_cut():
    content = encode(picture(64, 64), exif=oriented(1) + bytes(encode(picture(8, 8))))
    with pytest.raises(ValueError, match="cut off"):
        fn.decoders.image_crop(content[:-200], crop=[4, 4], crop_pos_y=0)


def test_mutated_files_never_crash_hang_or_differ_from_pillow():
    assert_survives("tests.decoders.fuzz_jpeg", 4000)


@pytest.mark.parametrize("sampling", [0, 1, 2, "grey"])
@pytest.mark.parametrize(
    "options",
    [
        {"quality": 30, "optimize": True},
        {"quality": 92},
        {"quality": 100, "optimize": True},
        {"restart_marker_rows": 20},
        {"restart_marker_blocks": 7},
        {"progressive": True},
    ],
)
def test_windows_far_into_a_large_file(guard_pages, sampling, options):
    # Flat stretches are where a decoder that starts at a wrong bit is slowest to fall into step.
    image = picture(1500, 1100, 1 if sampling == "grey" else 3)
    image[300:1000], image[1100:, :500] = 90, noise((400, 500, 1))
    content = encode(image, **options, **({} if sampling == "grey" else {"subsampling": sampling}))
    expected, generator = pillow_pixels(content), np.random.default_rng(0)
    with mock.patch.object(pillow, "read", side_effect=AssertionError):
        for _ in range(12):
            (top, left), (bottom, right) = np.sort(generator.integers(0, [1500, 1100], (2, 2)), 0)
            window = {"start": [left, top], "end": [right + 1, bottom + 1]}
            actual = fn.decoders.image_slice(guarded(content), **window)
            np.testing.assert_array_equal(actual, expected[top : bottom + 1, left : right + 1])


@settings(max_examples=150)
@given(st.integers(1, 90), st.integers(1, 90), st.integers(1, 100))
def test_encoded_files_are_pillows_byte_for_byte(height, width, quality):
    harsh = noise((height, width, 3)) // 128 * 255
    images = [picture(height, width), picture(width, height, 1), harsh, harsh[..., :1], harsh]
    qualities = [quality, quality, quality, quality, 100]
    batch = Batch.borrow(list(map(guarded, images)))
    with guarded_engine():
        files = execute(lambda resources: jpeg.encode(batch, qualities, resources.memory))
    for row, (image, own) in enumerate(zip(images, qualities, strict=True)):
        assert files[row].tobytes() == encode(image, quality=own).tobytes()


def test_an_image_too_wide_for_a_jpeg_file_is_refused():
    with pytest.raises(ValueError, match="65,500 pixels"):
        fn.jpeg_compression_distortion(np.zeros((1, 65501, 3), np.uint8))


def drafted(content, reduction, mode="RGB"):
    with Image.open(io.BytesIO(bytes(content))) as image:
        image.draft(mode, (image.width // reduction, image.height // reduction))
        return np.atleast_3d(np.asarray(ImageOps.exif_transpose(image).convert(mode)))


@settings(max_examples=300)
@given(usual_files() | files_of_other_encoders(), st.data())
def test_any_window_of_a_draft_is_exactly_pillows(content, data):
    shorter = min(pillow_pixels(content).shape[:2])
    least = data.draw(st.integers(1, shorter // 2) | st.integers(1, shorter // 8 + 1))
    reduction = max(one for one in (1, 2, 4, 8) if shorter // one >= least)
    is_grey = data.draw(st.sampled_from([False, False, True]))
    expected = drafted(content, reduction, "L" if is_grey else "RGB")
    top, left = (data.draw(st.integers(0, extent - 1)) for extent in expected.shape[:2])
    bottom = data.draw(st.integers(top + 1, expected.shape[0]))
    right = data.draw(st.integers(left + 1, expected.shape[1]))
    options = {"draft_shorter": least, "output_type": types.GRAY if is_grey else types.RGB}

    with ours_alone(), guarded_engine():
        whole = fn.decoders.image(guarded(content), **options)
        window = fn.decoders.image_slice(
            guarded(content), start=[left, top], end=[right, bottom], **options
        )

    np.testing.assert_array_equal(whole, expected, strict=True)
    np.testing.assert_array_equal(window, expected[top:bottom, left:right], strict=True)


@pytest.mark.parametrize("subsampling", ["4:2:2", "4:2:0"])
@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_the_narrowest_images_are_exactly_pillows(subsampling, width):
    content = encode(noise((21, width, 3)), subsampling=subsampling)

    with ours_alone():
        np.testing.assert_array_equal(fn.decoders.image(content), pillow_pixels(content))


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({"draft_longer": 50}, (25, 50)),
        ({"draft_longer": 51}, (50, 100)),
        ({"draft_longer": 10, "draft_shorter": 26}, (50, 100)),
        ({"draft_shorter": 51}, (100, 200)),
        ({"draft_shorter": 1, "as_pillow": True}, (13, 25)),
    ],
)
def test_a_draft_keeps_the_sides_that_are_asked_for(options, shape):
    assert fn.decoders.image(encode(picture(100, 200)), **options).shape == (*shape, 3)


def test_a_draft_leaves_other_formats_their_size():
    image = picture(100, 200)

    np.testing.assert_array_equal(fn.decoders.image(encode(image, "PNG"), draft_shorter=8), image)


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_a_declined_file_is_drafted_by_pillow(mode):
    whole = bytes(encode(picture(100, 200), exif=oriented(6)))
    content = as_bytes(whole[:-2] + b"\xff\xfe\x00\x02" + whole[-2:])  # A comment after the scan.
    space = types.GRAY if mode == "L" else types.RGB

    with mock.patch.object(pillow, "_shallow", wraps=pillow._shallow) as fallback:
        actual = fn.decoders.image(content, draft_shorter=20, output_type=space)

    assert fallback.called
    np.testing.assert_array_equal(actual, drafted(content, 4, mode), strict=True)


def test_a_draft_of_no_size_is_refused():
    with pytest.raises(ValueError, match=r"expected draft_longer from 1 to .*, got 0"):
        fn.decoders.image(encode(picture(16, 16)), draft_longer=0)
