"""Two readers that give pairs, such as images and masks."""

import pytest

from dalilite import fn, pipeline_def
from tests.helpers.support import numbers


def write(root, pattern, keys):
    for key in keys:
        path = root / pattern.format(key)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(str(key))


@pipeline_def(batch_size=12)
def pairs(root, first=None, second=None):
    images, _ = fn.readers.file(file_root=root / "images", **first or {})
    masks, _ = fn.readers.file(file_root=root / "masks", **second or {})
    return images, masks


@pytest.mark.parametrize(
    ("image", "mask", "mask_keys", "bad_pair"),
    [
        ("{}.jpg", "{}_mask.png", range(1, 13), r"sample 0 .*/1.jpg with .*/10_mask.png"),
        ("{:02}.jpg", "{:02}.png", [1, 2, *range(4, 13)], r"sample 2 .*/03.jpg with .*/04.png"),
        ("{:02}.jpg", "{:02}.png", range(1, 12), r"sample 11 .*/12.jpg with nothing"),
        ("a/im{:03}.JPG", "b/gt_{:03}.png", [*range(1, 12), 100], r"im012.JPG with .*gt_100.png"),
    ],
)
def test_corresponding_names_that_are_out_of_step_are_refused(
    tmp_path, image, mask, mask_keys, bad_pair
):
    write(tmp_path / "images", image, range(1, 13))
    write(tmp_path / "masks", mask, mask_keys)
    with pytest.raises(ValueError, match=f"{bad_pair}.*different seeds"):
        pairs(tmp_path).build()
    assert len(pairs(tmp_path, {"seed": 1}, {"seed": 2}).run()[0]) == 12


def test_names_in_step_are_paired_unless_only_one_reader_shuffles(tmp_path):
    write(tmp_path / "images", "{:02}_left.jpg", range(12))
    write(tmp_path / "masks", "{:02}_labels.png", range(12))
    shuffle = {"random_shuffle": True}
    images, masks = map(numbers, pairs(tmp_path, shuffle, shuffle).run())
    assert images == masks != sorted(masks)
    with pytest.raises(ValueError, match="only one of them shuffles"):
        pairs(tmp_path, shuffle).build()


def test_unrelated_names_and_lists_of_the_same_files_are_no_pairs(tmp_path):
    write(tmp_path / "images", "{}.jpg", range(12))
    write(tmp_path / "masks", "{}.png", range(100, 111))
    assert len(pairs(tmp_path).run()[1]) == 12
    files = [tmp_path / f"images/{key}.jpg" for key in range(12)]
    graph = pipeline_def(lambda: [fn.readers.file(files=one)[0] for one in (files, files[::-1])])
    assert numbers(graph(batch_size=2).run()[1]) == [11, 10]


def test_shuffle_after_epoch_gives_one_order_whatever_the_seeds(tmp_path):
    write(tmp_path / "images", "{:02}.jpg", range(12))
    write(tmp_path / "masks", "{:02}.png", range(12))
    shuffle = {"shuffle_after_epoch": True}

    def orders(pipe):
        return [[numbers(output) for output in pipe.run()] for _ in range(2)]

    (first, again), (second, _) = expected = orders(pairs(tmp_path, shuffle, shuffle, seed=1))
    assert first == again != second
    assert sorted(first) == sorted(second) == list(range(12))
    assert orders(pairs(tmp_path, shuffle | {"seed": 5}, shuffle, seed=2)) == expected
    other = shuffle | {"shuffle_after_epoch_seed": 9}
    assert orders(pairs(tmp_path, other, other)) != expected
