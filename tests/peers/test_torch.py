import numpy as np
import torch
from torchvision.transforms import v2

from dalilite import fn, pipeline_def
from dalilite.plugin import pytorch
from tests.helpers.support import encode, noise, picture, pillow_pixels


def test_tensors_come_in_and_go_out_without_a_copy():
    images = torch.from_numpy(noise((2, 3, 4, 5))).permute(0, 2, 3, 1)
    pipe = pipeline_def(lambda: fn.flip(fn.external_source([images])), batch_size=2)()

    ((batch,),) = pipe
    tensor = torch.from_dlpack(batch)

    assert tensor.data_ptr() == np.asarray(batch).ctypes.data
    assert torch.equal(tensor, images.flip(2))


def test_resizing_agrees_with_torchvision_away_from_the_border():
    content = encode(picture(120, 160))
    image = torch.from_numpy(pillow_pixels(content).copy()).permute(2, 0, 1)
    expected = v2.functional.resize(image.float(), [48, 64]).permute(1, 2, 0).numpy()

    actual = fn.resize(fn.decoders.image(content), resize_shorter=48)

    np.testing.assert_allclose(actual[1:-1, 1:-1], expected[1:-1, 1:-1], atol=0.51)


def test_a_function_on_tensors_as_operator_and_as_class():
    @pipeline_def(batch_size=2)
    def doubled():
        given = fn.external_source([[np.arange(3), np.arange(2)]])
        each = pytorch.fn.torch_python_function(given, function=lambda x: x.mul(2))
        summing = pytorch.TorchPythonFunction(lambda xs: [x.cumsum(0) for x in xs], 1, "cpu", True)
        return summing(each)

    (batch,) = doubled().run()
    assert [batch.at(row).tolist() for row in range(2)] == [[0, 2, 6], [0, 2]]
