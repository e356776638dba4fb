"""Arithmetic, shapes and reductions inside row programs: tiny samples, and very long ones."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dalilite import fn, math, types
from dalilite._engine.rows import execution
from dalilite._engine.rows.program import Program
from dalilite._jit import PoolKernel
from dalilite.operators.expressions.arithmetic import binary, clamp, unary
from dalilite.operators.expressions.operations import OPERATIONS
from tests.helpers.support import noise, run, samples

DTYPES = ["u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8", "?"]


def outcome(function, operands):
    try:
        return function(*operands)
    except (TypeError, ZeroDivisionError) as error:
        return type(error)


@settings(max_examples=80)
@given(st.sampled_from(list(OPERATIONS)), st.lists(st.sampled_from(DTYPES), min_size=3, max_size=3))
def test_a_few_numbers_give_what_the_vector_loop_gives(name, dtypes):
    arity = OPERATIONS[name].arity
    function = {1: unary(name, ""), 2: binary(name, ""), 3: clamp}[arity]
    few = [noise(7, dtype, seed) for seed, dtype in enumerate(dtypes[:arity])]
    tiny, long = outcome(function, few), outcome(function, [np.tile(one, 30) for one in few])
    if isinstance(long, type):
        assert tiny is long
    else:
        np.testing.assert_array_equal(tiny, long[:7], strict=True)


def test_new_chains_of_scalar_arithmetic_compile_nothing(monkeypatch):
    used, address = set(), PoolKernel.address
    monkeypatch.setattr(PoolKernel, "address", lambda *code: used.add(code) or address(*code))
    x, n = np.float32([0.5, 4]), np.int32([3, 9])
    run(lambda _, x, n: x * n, x, n)
    first = used.copy()

    (result,) = run(lambda _, x, n: math.max(math.sqrt(x) - n / 2, -x) ** 2 + 1, x, n)

    np.testing.assert_allclose(result.as_array(), np.maximum(x**0.5 - n / 2, -x) ** 2 + 1, 1e-6)
    assert used == first


def test_parameters_are_computed_in_the_early_pass_of_one_program(monkeypatch):
    programs, run_program = [], Program.run
    monkeypatch.setattr(Program, "run", lambda *a: programs.append(a[0]) or run_program(*a))
    table = np.arange(600, dtype=np.float32).reshape(300, 2)

    def graph(_, images):
        index = fn.random.uniform(values=range(300), dtype=types.INT32)
        sign = fn.random.choice(np.int32([-1, 1])) * (fn.random.coin_flip() * 2 - 1)
        shift = types.Constant(table)[index] * images.shape()[1::-1]
        return index, sign, fn.cast(fn.cat(shift, fn.stack(sign / 1)), dtype=types.INT64)

    images = [np.zeros((20, 30, 3), np.uint8), np.zeros((50, 7, 3), np.uint8)]
    for image, index, sign, joined in zip(images, *map(samples, run(graph, images)), strict=True):
        assert joined.tolist() == [*(table[index] * image.shape[1::-1]), sign]
    assert len(set(programs)) == 1
    assert not programs[0]._code.has_late_pass


def test_a_fused_division_by_zero_names_the_division():
    with pytest.raises(ZeroDivisionError, match="operator % at"):
        run(lambda _, x: x * 2 + x % (x - 5) + 1, [np.arange(100)])


def test_shapes_that_conflict_in_one_row_name_that_row():
    rows = [np.zeros((9, 30)), np.zeros((9, 31))]
    with pytest.raises(ValueError, match=r"sample 1 .*broadcast shapes \[9, 31\] and \[30\]"):
        run(lambda _, x: x + np.zeros(30), rows)


LONG = {
    "expression": (
        lambda x: x * np.float32([1, 2, 3]) + 1,
        lambda x: x * np.float32([1, 2, 3]) + 1,
    ),
    "cast": (lambda x: fn.cast(x, dtype=types.FLOAT), lambda x: x),
    "largest": (lambda x: fn.reductions.max(x, axes=[1]), lambda x: x.max(axis=1)),
    "normalize": (
        lambda x: fn.normalize(x, axes=[1]),
        lambda x: (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True),
    ),
    "normalize all": (fn.normalize, lambda x: (x - x.mean()) / x.std()),
    "planes": (lambda x: fn.transpose(x, perm=[2, 0, 1]), lambda x: x.transpose(2, 0, 1)),
    "transpose": (lambda x: fn.transpose(x, perm=[1, 0, 2]), lambda x: x.transpose(1, 0, 2)),
    "indexing": (lambda x: x[::-1, ::-1], lambda x: x[::-1, ::-1]),
}


@pytest.mark.parametrize("name", LONG)
def test_threads_share_a_long_sample(name, monkeypatch):
    parts, in_parts = [], execution.Run._in_parts
    monkeypatch.setattr(execution.Run, "_in_parts", lambda *a: parts.append(1) or in_parts(*a))
    ours, numpys = LONG[name]
    sample = noise((1999, 2003, 3))
    (result,) = run(lambda _, x: ours(x), [sample])
    np.testing.assert_allclose(result.at(0), numpys(sample), atol=1e-5)
    assert parts


@pytest.mark.parametrize("name", ["gaussian", "shot"])
def test_the_noise_of_a_long_sample_does_not_depend_on_the_threads(name):
    sample = noise(600_001)
    alone, shared = (
        run(lambda _, x: getattr(fn.noise, name)(x), [sample], threads=threads)[0].at(0)
        for threads in (1, 2)
    )
    np.testing.assert_array_equal(alone, shared)


@pytest.mark.usefixtures("guard_pages")
@pytest.mark.parametrize(("channels", "dtype"), [(2, "f8"), (3, "u1"), (4, "f4")])
def test_channels_move_to_planes_and_back(channels, dtype):
    frames = [noise((2, 5, width, channels), dtype) for width in (0, 1, 33)]

    def graph(_, x):
        planes = fn.transpose(x, perm=[0, 3, 1, 2])
        return planes, fn.transpose(planes, perm=[0, 2, 3, 1])

    for given_frames, planes, back in zip(frames, *map(samples, run(graph, frames)), strict=True):
        np.testing.assert_array_equal(planes, given_frames.transpose(0, 3, 1, 2), strict=True)
        np.testing.assert_array_equal(back, given_frames, strict=True)


def test_sums_round_to_float16_once():
    # By way of float32, the first would become a tie, and round down.
    values = np.float64([[1 + 2**-11 + 2**-40], [1 + 2**-11], [-1 - 3 * 2**-11 + 2**-40], [1e9]])
    with np.errstate(over="ignore"):
        expected = values[:, 0].astype(np.float16)
    np.testing.assert_array_equal(
        fn.reductions.sum(values, axes=[1], dtype=types.FLOAT16), expected
    )


def test_the_extremes_of_8_bit_values_do_not_overflow_their_moments():
    sample = np.full(100_000, 255, np.uint8)
    sample[0] = 0
    np.testing.assert_allclose(fn.reductions.mean_square(sample), np.mean(sample**2.0), 1e-7)
