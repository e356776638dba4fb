import nvidia.dali
import pytest

import dalilite
from tests.helpers.support import numbered_files, numbers


@pytest.mark.parametrize("pad_last_batch", [False, True])
@pytest.mark.parametrize("stick_to_shard", [False, True])
@pytest.mark.parametrize(
    ("size", "shard_id", "num_shards"), [(10, 0, 1), (10, 1, 3), (13, 0, 3), (9, 1, 2)]
)
def test_the_stream_is_dalis(tmp_path, size, shard_id, num_shards, stick_to_shard, pad_last_batch):
    root = str(numbered_files(tmp_path, size, classes=3))
    options = {"shard_id": shard_id, "num_shards": num_shards, "stick_to_shard": stick_to_shard}

    def stream(library):
        @library.pipeline_def(batch_size=4, num_threads=1, device_id=None)
        def pipeline():
            reader = library.fn.readers.file
            return tuple(reader(file_root=root, pad_last_batch=pad_last_batch, name="r", **options))

        pipe = pipeline()
        steps = [
            (numbers(files), labels.as_array().tolist(), files[0].source_info())
            for files, labels in (pipe.run() for _ in range(9))
        ]
        return steps, pipe.reader_meta("r"), pipe.epoch_size()

    assert stream(dalilite) == stream(nvidia.dali)
