"""Both loaders under Accelerate. `test_two_ranks` runs these on two ranks too."""

import numpy as np
import pytest
import torch
from accelerate import Accelerator

from dalilite import fn, pipeline_def
from dalilite.plugin.pytorch import Loader
from tests.peers.frameworks.support import (
    BATCH_SIZE,
    EVERY_SAMPLE,
    RANKS,
    STEPS,
    Regression,
    as_dict,
    assert_as_with_pytorchs_loader,
    images,
    loader,
    on_all_ranks,
)


@pytest.fixture
def accelerator():
    return Accelerator(cpu=True, gradient_accumulation_steps=2)


def prepared(accelerator, batches):
    model = Regression()
    return accelerator.prepare(model, torch.optim.SGD(model.parameters(), 1e-3), batches)


def train(accelerator, model, optimizer, batches, after_step=lambda: None):
    """Whether the optimizer stepped at each batch."""
    stepped = []
    for batch in batches:
        with accelerator.accumulate(model):
            accelerator.backward(model(**as_dict(batch))["loss"])
            optimizer.step()
            optimizer.zero_grad()
        stepped.append(accelerator.sync_gradients)
        after_step()
    return stepped


def gathered(accelerator, batches):
    steps = [accelerator.gather_for_metrics(as_dict(batch)) for batch in batches]
    return {name: torch.cat([step[name] for step in steps]) for name in steps[0]}


def labels(batches):
    return [batch["labels"].tolist() for batch in batches]


def test_accumulation_steps_at_a_loaders_end_despite_loops_within(accelerator):
    model, optimizer, batches = prepared(accelerator, loader(shuffles=True))
    within = loader()

    def evaluate():
        list(within)
        next(iter(within))

    for epoch in range(2):
        assert train(accelerator, model, optimizer, batches, evaluate) == [False, True, True]
        seen = accelerator.unwrap_model(model).seen
        assert on_all_ranks(seen[epoch * STEPS :]) == EVERY_SAMPLE
    assert not accelerator.gradient_state.in_dataloader


@pytest.mark.parametrize(("drop_last", "ends"), [(False, [0, 0, 1]), (True, [0, 1])])
def test_the_last_batch_of_a_source_is_announced(accelerator, drop_last, ends):
    source = list(np.arange(5)[:, None])
    pipe = pipeline_def(lambda: fn.external_source(source, batch=False), batch_size=2)()
    batches = Loader(pipe, drop_last=drop_last)
    for _ in range(2):
        assert [accelerator.gradient_state.end_of_dataloader for _ in batches] == ends


def test_metrics_are_gathered_from_every_sample_of_a_loader_once(accelerator):
    batches = accelerator.prepare(loader())
    everything = gathered(accelerator, batches)
    assert sorted(everything["labels"].tolist()) == EVERY_SAMPLE
    assert everything["pixels"][:, 0, 0, 0].tolist() == everything["labels"].tolist()
    names = [accelerator.gather_for_metrics(list(map(str, *labels([one])))) for one in batches]
    assert sorted(int(name) for step in names for name in step) == EVERY_SAMPLE


@pytest.mark.parametrize("count", [0, 1, STEPS, STEPS + 1])
def test_a_loader_skips_its_first_batches(accelerator, count):
    whole, batches = (accelerator.prepare(loader(shuffles=True, seed=1)) for _ in range(2))
    _, second, third = (labels(whole) for _ in range(3))

    batches.set_epoch(1)
    rest = accelerator.skip_first_batches(batches, count)

    assert len(rest) == len(second[count:])
    assert labels(rest) == second[count:]
    assert labels(batches) == third


def test_skipping_is_refused_if_each_run_has_another_order(accelerator):
    assert len(accelerator.skip_first_batches(loader(), 1)) == STEPS - 1
    one, other = loader(shuffles=True), loader(shuffles=True)
    if RANKS == 1:
        with pytest.raises(ValueError, match="without a seed"):
            accelerator.skip_first_batches(one, 1)
    else:  # Shards are shuffled alike in all runs that have no seed.
        assert labels(accelerator.skip_first_batches(one, 1)) == labels(other)[1:]


def test_a_loaders_place_is_saved_with_the_rest(accelerator, shared_folder):
    batches = loader(shuffles=True)
    accelerator.register_for_checkpointing(batches)
    under_way = iter(batches)
    next(under_way)
    accelerator.save_state(shared_folder)
    accelerator.wait_for_everyone()
    rest = labels(under_way)

    accelerator.load_state(shared_folder)

    assert labels(accelerator.skip_first_batches(batches, 1)) == rest


def test_a_data_loader_does_all_that_as_pytorchs(accelerator):
    def run(kind):
        batches = kind(images(), BATCH_SIZE, shuffle=True, num_workers=1)
        model, optimizer, batches = prepared(accelerator, batches)
        stepped = train(accelerator, model, optimizer, accelerator.skip_first_batches(batches, 1))
        stepped += train(accelerator, model, optimizer, batches)
        model = accelerator.unwrap_model(model)
        return stepped, model.seen, model.weights, gathered(accelerator, batches)

    assert_as_with_pytorchs_loader(run)
