import nvidia.dali
import pytest
from PIL import Image

import dalilite
from tests.helpers.coco import write_coco
from tests.helpers.support import noise, picture
from tests.peers.oracle import compare_graph

FOUR = [noise(1)] * 9


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ltrb": True, "ratio": True, "skip_empty": True, "image_ids": True, "polygon_masks": True},
        {"size_threshold": 12.0, "include_iscrowd": False, "avoid_class_remapping": True},
        {"images": ["3.jpg", "1.jpg", "unknown.jpg", "3.jpg"], "masks": True},
        {"pixelwise_masks": True, "include_iscrowd": False},
    ],
)
def test_coco(tmp_path, options):
    files = {"file_root": str(tmp_path), "annotations_file": str(write_coco(tmp_path))}
    compare_graph(
        lambda fn, _: tuple(fn.readers.coco(**files, **options)), FOUR, steps=0.5, share=1e-6
    )


@pytest.mark.parametrize("packed", [False, True])
def test_run_lengths(tmp_path, packed):
    # DALI drops such a mask if a polygon has its label, so these have none.
    annotations = str(write_coco(tmp_path, crowds=1.0, packed=packed))
    options = {"file_root": str(tmp_path), "annotations_file": annotations, "pixelwise_masks": True}
    compare_graph(lambda fn, _: tuple(fn.readers.coco(**options)), FOUR)


@pytest.mark.parametrize("writer", [dalilite, nvidia.dali])
@pytest.mark.parametrize("masks", ["polygon_masks", "pixelwise_masks"])
def test_either_library_reads_the_others_preprocessed_annotations(tmp_path, writer, masks):
    (saved := tmp_path / "saved").mkdir()
    options = {"file_root": str(tmp_path), "image_ids": True, masks: True}
    saving = {
        "save_preprocessed_annotations": True,
        "save_preprocessed_annotations_dir": str(saved),
    }
    saving["annotations_file"] = str(write_coco(tmp_path, crowds=float(masks == "pixelwise_masks")))
    define = writer.pipeline_def(batch_size=1, num_threads=1, device_id=None)
    define(lambda: tuple(writer.fn.readers.coco(**options, **saving)))().run()

    def graph(fn, _):
        source = {"preprocessed_annotations": str(saved)}
        source = {"annotations_file": saving["annotations_file"]} if fn is writer.fn else source
        return tuple(fn.readers.coco(**options, **source))

    compare_graph(graph, FOUR)


@pytest.mark.parametrize("options", [{}, {"step": 2, "stride": 2}])
def test_sequences(tmp_path, options):
    for video, count in ("a", 7), ("b", 2), ("c", 5):
        (tmp_path / video).mkdir()
        for frame in range(count):
            Image.fromarray(picture(8, count, seed=frame)).save(tmp_path / video / f"{frame}.png")
    options = options | {"file_root": str(tmp_path), "sequence_length": 3}
    compare_graph(lambda fn, _: fn.readers.sequence(**options), FOUR)
