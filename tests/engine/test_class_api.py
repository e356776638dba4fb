import numpy as np
import pytest

from dalilite import Pipeline, fn, ops, types
from dalilite.backend import TensorListGPU
from tests.helpers.commands import photos
from tests.helpers.support import picture, pillow_pixels, run


class Classic(Pipeline):
    def __init__(self, root):
        super().__init__(2, 1, 0, seed=12)
        self.input = ops.FileReader(file_root=root, shard_id=0, num_shards=1.0)
        self.decode = ops.ImageDecoder(device="mixed", output_type=types.RGB)
        self.normalize = ops.CropMirrorNormalize(
            device="gpu",
            output_dtype=types.FLOAT,
            output_layout=types.NCHW,
            crop=(40, 60),
            std=None,
        )
        self.coin = ops.CoinFlip(probability=1)

    def define_graph(self):
        self.jpegs, self.labels = self.input(name="Reader")
        return [self.normalize(self.decode(self.jpegs).gpu(), mirror=self.coin()), self.labels]


def test_a_program_of_the_older_kind(tmp_path):
    pipe = Classic(photos(tmp_path))
    pipe.build()
    pipe.schedule_run()
    images, labels = pipe.share_outputs()
    pipe.release_outputs()
    expected = pillow_pixels((tmp_path / "cat/000.jpg").read_bytes())[:, ::-1].transpose(2, 0, 1)
    np.testing.assert_array_equal(images.as_cpu().at(0), expected)
    assert (pipe.epoch_size("Reader"), labels.at(0)) == (7, 0)
    assert isinstance(images, TensorListGPU)


def test_iter_setup_feeds_each_batch_once():
    class Fed(Pipeline):
        def __init__(self):
            super().__init__(batch_size=1, num_threads=1, device_id=None)
            self.source, self.values = ops.ExternalSource(), iter(range(5))

        def define_graph(self):
            self.data = self.source()
            return self.data

        def iter_setup(self):
            try:
                self.feed_input(self.data, [np.array(next(self.values))])
            except StopIteration:
                self.values = iter(range(5))
                raise

    pipe = Fed()
    assert [int(pipe.run()[0].at(0)) for _ in range(5)] == [0, 1, 2, 3, 4]
    with pytest.raises(StopIteration):
        pipe.run()
    pipe.reset()
    for _ in range(2):
        assert [int(batch.at(0)) for (batch,) in pipe] == [0, 1, 2, 3, 4]


def test_compose_and_lists_of_inputs():
    steps = ops.Compose([ops.RandomResizedCrop(size=5), ops.Flip(), ops.Cast(dtype=types.INT16)])
    image = picture(30, 30)

    def graph(fn, images, masks):
        return *fn.random_resized_crop([images, masks], size=5), steps(images)

    first, second, composed = run(graph, [image] * 8, [image] * 8, layout="HWC")
    np.testing.assert_array_equal(first, second)
    assert np.asarray(first).std(axis=0).max() > 0
    assert (composed.dtype, composed.shape()[0]) == (types.INT16, (5, 5, 3))


def test_an_option_given_twice_is_refused():
    with pytest.raises(ValueError, match="size both when made and when called"):
        ops.Resize(size=2)(picture(4, 4), size=3)


@pytest.mark.parametrize(
    "name",
    [
        lambda: fn.experimental.inputs.video(),
        lambda: ops.OpticalFlow(),
    ],
)
def test_what_is_missing_says_so(name):
    with pytest.raises(NotImplementedError, match="dalilite has no"):
        name()
