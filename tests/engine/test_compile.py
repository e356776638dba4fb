"""`dalilite.compile` on functions of nodes, and eager calls, which run the same way."""

import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import dalilite
from dalilite import fn
from dalilite._engine.declaring import eager_calls
from tests.helpers.support import encode, noise, picture, pillow_pixels, run, samples

FILES = [encode(picture(40 + 7 * number, 90 - 5 * number)).tobytes() for number in range(6)]


def thumbnail(file):
    return fn.resize(fn.decoders.image(file), size=[16, 24], pillow_filter=Image.BILINEAR)


def by_pillow(file):
    return np.asarray(Image.open(io.BytesIO(file)).resize((24, 16), Image.BILINEAR))


@pytest.mark.parametrize("form", ["bytes", "array", "path", "text", "stream", "unloaded"])
def test_a_file_comes_in_any_form(tmp_path, form):
    (path := tmp_path / "cat.jpg").write_bytes(FILES[0])
    with Image.open(path) as unloaded:
        given = {
            "bytes": FILES[0],
            "array": np.frombuffer(FILES[0], np.uint8),
            "path": path,
            "text": str(path),
            "stream": io.BytesIO(FILES[0]),
            "unloaded": unloaded,
        }
        actual = dalilite.compile(thumbnail)(given[form])
    np.testing.assert_array_equal(actual, by_pillow(FILES[0]), strict=True)


def test_a_list_gives_a_list_and_keeps_the_structure():
    @dalilite.compile
    def scaled(values, factor):
        return {"scaled": values * factor, "both": (values, "constant")}

    arrays = [np.arange(count, dtype=np.float32) for count in (3, 0, 5)]
    for array, result in zip(arrays, scaled(arrays, factor=2.5), strict=True):
        np.testing.assert_array_equal(result["scaled"], array * np.float32(2.5), strict=True)
        np.testing.assert_array_equal(result["both"][0], array)
        assert result["both"][1] == "constant"
    assert scaled([], factor=1) == []
    with pytest.raises(ValueError, match="equally long"):
        scaled(arrays, arrays[:2])


def test_if_decides_by_sample():
    @dalilite.compile
    def upright(image, is_mirrored):
        if is_mirrored:
            image = fn.flip(image)
        return image

    image = noise((4, 5, 3))
    np.testing.assert_array_equal(upright(image, 1), image[:, ::-1])
    np.testing.assert_array_equal(upright(image, 0), image)


def test_on_nodes_it_joins_the_pipeline():
    compiled = dalilite.compile(thumbnail)
    (output,) = run(
        lambda fn, files: compiled(files), [np.frombuffer(one, np.uint8) for one in FILES]
    )
    np.testing.assert_array_equal(samples(output), [by_pillow(one) for one in FILES])


def test_threads_get_their_own_results_which_later_calls_leave_alone():
    compiled = dalilite.compile(thumbnail)
    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(compiled, FILES * 50))
    np.testing.assert_array_equal(results, [by_pillow(one) for one in FILES] * 50)


def test_a_local_function_pickles():
    compiled = pickle.loads(pickle.dumps(dalilite.compile(lambda file: fn.decoders.image(file))))
    np.testing.assert_array_equal(compiled(FILES[1]), pillow_pixels(FILES[1]))


def test_a_bad_file_is_named_and_harms_no_later_call(tmp_path):
    (path := tmp_path / "cut.jpg").write_bytes(FILES[0][:-200])
    compiled = dalilite.compile(thumbnail)
    with pytest.raises(ValueError, match=r"(?s)decoders\.image.*cut\.jpg"):
        compiled(path)
    np.testing.assert_array_equal(compiled(FILES[0]), by_pillow(FILES[0]))


def test_a_reader_is_refused(tmp_path):
    (tmp_path / "cat.jpg").write_bytes(FILES[0])
    reading = dalilite.compile(lambda _: fn.readers.file(files=[str(tmp_path / "cat.jpg")]))
    with pytest.raises(ValueError, match="needs a pipeline"):
        reading(0)


def test_eager_options_that_change_share_one_graph():
    image = noise((20, 30, 3))
    eager_calls._GRAPHS.clear()
    for height in range(1, 12):
        actual = fn.resize(image, size=[height, 7], pillow_filter=2)
        np.testing.assert_array_equal(actual, Image.fromarray(image).resize((7, height), 2))
    assert len(eager_calls._GRAPHS) == 2


def test_an_eager_option_that_is_changed_in_place_is_read_again():
    values, mean = np.ones((2, 2, 1), np.float32), np.zeros(1, np.float32)
    for number in range(3):
        mean[0] = number
        assert fn.crop_mirror_normalize(values, mean=mean)[0, 0, 0] == 1 - number


def test_a_function_of_pillow_images_is_told_that_it_gets_nodes():
    with pytest.raises(AttributeError, match="compile those instead"):
        dalilite.compile(lambda image: image.convert("L"))(FILES[0])
