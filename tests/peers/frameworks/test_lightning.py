"""Both loaders under Lightning. `test_two_ranks` runs these on two ranks too."""

import functools

import lightning
import pytest
import torch
from lightning.fabric.utilities.seed import pl_worker_init_function
from lightning.pytorch.callbacks import ModelCheckpoint
from torchvision import transforms

from dalilite.plugin.pytorch import DataLoader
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
from tests.peers.known import cifar


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = Regression()
        self.evaluated = []

    def training_step(self, batch):
        return self.model(**as_dict(batch))["loss"]

    def validation_step(self, batch):
        labels = as_dict(batch)["labels"]
        self.evaluated.append(labels.tolist())
        self.log("sum", labels.float().sum(), batch_size=1, reduce_fx="sum", sync_dist=True)

    test_step = validation_step

    def predict_step(self, batch):
        return as_dict(batch)["labels"]

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 1e-3)


def trainer(**options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    saves = "callbacks" in options
    return lightning.Trainer(
        accelerator="cpu", devices=RANKS, enable_checkpointing=saves, **quiet, **options
    )


def test_a_loader_gives_each_stage_every_sample_once():
    module, training, evaluation = Module(), loader(shuffles=True), loader()
    runner = trainer(max_epochs=2, val_check_interval=2)

    runner.fit(module, training, evaluation)

    first, second = module.model.seen[:STEPS], module.model.seen[STEPS:]
    assert first != second
    assert on_all_ranks(first) == on_all_ranks(second) == EVERY_SAMPLE
    assert on_all_ranks(module.evaluated[2:]) == sorted(2 * EVERY_SAMPLE)  # After the sanity check.
    for stage in runner.validate, runner.test:
        (metrics,) = stage(module, evaluation, verbose=False)
        assert metrics["sum"] == sum(EVERY_SAMPLE)
    assert on_all_ranks(runner.predict(module, evaluation)) == EVERY_SAMPLE


@pytest.mark.parametrize("drop_last", [False, True])
def test_a_loader_goes_on_from_each_checkpoint(shared_folder, drop_last):
    def fit(**options):
        module, ckpt_path = Module(), options.pop("ckpt_path", None)
        training = loader(shuffles=True, seed=1, drop_last=drop_last)
        trainer(max_epochs=3, **options).fit(module, training, loader(), ckpt_path=ckpt_path)
        return module.model

    saving = functools.partial(ModelCheckpoint, shared_folder, save_top_k=-1)
    whole = fit(callbacks=[saving("in-{step}", every_n_train_steps=1), saving("after-{step}")])

    steps = STEPS - drop_last
    assert len(whole.seen) == 3 * steps
    for kind, step in ("in", 1), ("in", steps), ("after", steps), ("in", steps + 1):
        resumed = fit(ckpt_path=shared_folder / f"{kind}-step={step}.ckpt")
        assert resumed.seen == whole.seen[step:], (kind, step)
        assert torch.equal(resumed.weights, whole.weights)


@pytest.mark.parametrize("saved_at", [1, 2, STEPS])
def test_an_unseeded_loader_goes_on_with_another_batch_size(shared_folder, saved_at):
    first = Module()
    saving = ModelCheckpoint(shared_folder, "saved", every_n_train_steps=saved_at)
    trainer(max_steps=saved_at, callbacks=[saving]).fit(first, loader(shuffles=True))

    for batch_size in BATCH_SIZE, 2, 2 * BATCH_SIZE, 3 * BATCH_SIZE:
        module, training = Module(), loader(shuffles=True, batch_size=batch_size)
        trainer(max_epochs=3).fit(module, training, ckpt_path=shared_folder / "saved.ckpt")
        seen, steps = module.model.seen, len(training)
        assert on_all_ranks(first.model.seen + seen[: -2 * steps]) == EVERY_SAMPLE, batch_size
        assert on_all_ranks(seen[-2 * steps : -steps]) == EVERY_SAMPLE
        assert on_all_ranks(seen[-steps:]) == EVERY_SAMPLE


def test_a_data_loader_trains_and_evaluates_as_pytorchs():
    def run(kind):
        module, runner = Module(), trainer(max_epochs=2)
        training = kind(images(), BATCH_SIZE, shuffle=True, num_workers=1)
        evaluation = kind(images(), BATCH_SIZE, num_workers=1)
        runner.fit(module, training, evaluation)
        stages = runner.validate, runner.test
        metrics = [stage(module, evaluation, verbose=False) for stage in stages]
        predictions = runner.predict(module, evaluation)
        return module.model.seen, module.evaluated, module.model.weights, metrics, predictions

    assert_as_with_pytorchs_loader(run)


def test_lightnings_seeding_stays_on_threads_and_tells_the_ranks_apart():
    def pixels(rank):
        torch.manual_seed(0)
        shifting = transforms.Compose([transforms.RandomCrop(8), transforms.ToTensor()])
        seeding = functools.partial(pl_worker_init_function, rank=rank)
        batches = DataLoader(cifar(shifting), 11, num_workers=1, worker_init_fn=seeding)
        assert "1 thread" in str(batches)
        return next(iter(batches))[0]

    assert torch.equal(pixels(1), pixels(1))
    assert not torch.equal(pixels(0), pixels(1))
