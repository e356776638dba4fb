"""A fused chain gives the very bytes of its operators run one by one."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dalilite import fn, pipeline_def, types
from dalilite._engine.batches.memory import Recycler
from dalilite._engine.execution.interpreter import BatchRequest, Interpreter
from dalilite._engine.execution.plan import Plan
from dalilite._engine.graph.nodes import constant
from dalilite._engine.pool.task import Task
from dalilite._engine.sampling.feeding import Cursor
from dalilite._engine.stages.context import Resources
from dalilite.operators.image.resample_kernel import BEYOND_CACHES
from tests.helpers.guards import guarded_engine
from tests.helpers.support import as_bytes, encode, oriented, picture, run, samples

FILES = [
    encode(picture(90, 131), subsampling=2),
    encode(picture(140, 77), subsampling=0, exif=oriented(6)),
    encode(picture(64, 64), "PNG"),
    encode(picture(70, 300)[..., 0], restart_marker_blocks=2),
    # A comment after the scan: ours takes the header, gives up, and leaves the file to Pillow.
    as_bytes(bytes(encode(picture(80, 80)))[:-2] + b"\xff\xfe\x00\x04hi\xff\xd9"),
]
DECODERS = [
    fn.decoders.image,
    lambda x: fn.decoders.image_random_crop(x, seed=1),
    lambda x: fn.decoders.image_crop(x, crop=[50, 33], output_type=types.GRAY),
    lambda x: fn.decoders.image(x, dtype=types.FLOAT),
]
MIDDLE = [
    lambda x: fn.resize(x, resize_shorter=48),
    lambda x: fn.resize(x, size=[-40, 300], interp_type=types.INTERP_NN),
    lambda x: fn.resize(x, size=[33, 47], interp_type=types.INTERP_CUBIC, dtype=types.FLOAT),
    lambda x: fn.random_resized_crop(x, size=[35, 20], seed=2),
    lambda x: fn.crop(x, crop=[9, 12], crop_pos_x=0.8, out_of_bounds_policy="trim_to_shape"),
    lambda x: fn.crop(x, crop=[60, 60], out_of_bounds_policy="pad", fill_values=9),
    lambda x: fn.flip(x, horizontal=fn.random.coin_flip(seed=3), vertical=1),
    lambda x: fn.erase(x, anchor=[1, 2], shape=[5, 6], fill_value=200),
    lambda x: fn.pad(x, axis_names="HW", align=16),
    lambda x: fn.normalize(x, axis_names="HW"),
    lambda x: x * 0.5 - 3,
]
COMMON = {"mean": 100, "std": 50, "out_of_bounds_policy": "pad", "fill_values": 3}
LAST = [
    lambda x: x,
    lambda x: fn.crop_mirror_normalize(x, mirror=fn.random.coin_flip(seed=4), **COMMON),
    lambda x: fn.crop_mirror_normalize(x, crop=[8, 19], mirror=1, pad_output=True, **COMMON),
    lambda x: fn.crop_mirror_normalize(x, output_layout="HWC", pad_output=True, **COMMON),
]
chains = st.tuples(
    st.sampled_from(DECODERS), st.lists(st.sampled_from(MIDDLE), max_size=3), st.sampled_from(LAST)
)


def stages(files, decoder, middle, last):
    nodes = [decoder(files)]
    for operator in [*middle, last]:
        nodes.append(operator(nodes[-1]))
    return nodes


@settings(max_examples=250)
@given(chains)
def test_fused_equals_unfused(chain):
    with guarded_engine():
        (fused,) = run(lambda _, files: stages(files, *chain)[-1], FILES)
        *_, apart = run(lambda _, files: stages(files, *chain), FILES)  # Outputs are never fused.

    assert fused.layout() == apart.layout()
    for actual, expected in zip(samples(fused), samples(apart), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


@given(chains)
def test_every_stage_takes_a_batch_of_no_rows(chain):
    images = stages(constant(FILES[0]), *chain)
    extras = (
        fn.normalize(images[0], axis_names="HW"),
        fn.slice(images[0], start=1, dtype=types.INT32),
    )
    plan = Plan([images[-1], *extras], [], 4, 0)
    task = Task(
        Interpreter(plan).run(BatchRequest(Cursor(), 0, {}), Resources(Recycler(), 1)), None
    )
    task.advance()
    assert [len(batch) for batch in task.result().outputs] == [0, 0, 0]


@pytest.mark.parametrize(("layout", "width"), [("CHW", 272), ("HWC", 272), ("CHW", 264)])
def test_a_batch_that_is_written_past_the_caches_equals_its_images_alone(layout, width):
    def normalized(image):
        resized = fn.resize(image, size=[1301, width])
        return fn.crop_mirror_normalize(resized, mean=[1, 2, 3], output_layout=layout)

    images = [picture(40, 50, seed=seed) for seed in range(5)]

    @pipeline_def(batch_size=len(images))
    def pipeline():
        return normalized(fn.external_source([images], layout="HWC"))

    with guarded_engine():
        (batch,) = pipeline().run()

    assert batch.as_array().size > BEYOND_CACHES
    np.testing.assert_array_equal(batch.as_array(), list(map(normalized, images)))


def test_the_training_chain_is_two_kernels_in_one_program():
    @pipeline_def(batch_size=2)
    def pipeline():
        return stages(fn.external_source([FILES[:2]]), DECODERS[1], MIDDLE[:1], LAST[1])[-1]

    (pipe := pipeline()).run()
    ((program, _, _),) = pipe._built().plan.turns[-1].stages._built.values()
    late = program._code.emitted[program._code.early_count :]
    kernels = [one.job.kernel.function.__name__ for one in late if one.job]
    assert kernels == ["decode_sequential", "decode_progressive", "resample"]  # One decoder runs.
