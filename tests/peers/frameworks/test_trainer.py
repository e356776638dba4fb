"""Both loaders under Hugging Face's Trainer. `test_two_ranks` runs these on two ranks too."""

import re

import numpy as np
import pytest
import torch
import transformers
from torch.utils.data import default_collate

from tests.helpers.manual import programs
from tests.peers.frameworks.support import (
    BATCH_SIZE,
    EVERY_SAMPLE,
    STEPS,
    Regression,
    as_dict,
    assert_as_with_pytorchs_loader,
    images,
    loader,
    on_all_ranks,
)


def trainer_of_the_manual():
    code, names = programs("docs/training.md")["page.py"], {}
    exec(re.search(r"^import transformers\n+class .*\n(( .*)?\n)*", code, re.MULTILINE)[0], names)
    return names["LoaderTrainer"]


def trainer(folder, training, evaluation):
    arguments = transformers.TrainingArguments(
        folder,
        use_cpu=True,
        per_device_train_batch_size=BATCH_SIZE,
        per_device_eval_batch_size=BATCH_SIZE,
        gradient_accumulation_steps=2,
        num_train_epochs=3,
        learning_rate=1e-2,
        eval_strategy="epoch",
        save_steps=1,
        disable_tqdm=True,
        report_to=[],
    )
    kind = trainer_of_the_manual()
    return kind(Regression(), arguments, train_dataset=training, eval_dataset=evaluation)


def test_a_loader_trains_on_every_sample_and_goes_on_from_a_checkpoint(shared_folder):
    def train(checkpoint=None):
        runner = trainer(shared_folder, loader(shuffles=True, seed=1), loader())
        runner.train(checkpoint and str(shared_folder / checkpoint))
        return runner.model

    whole = train()

    for epoch in range(3):
        assert on_all_ranks(whole.seen[epoch * STEPS :][:STEPS]) == EVERY_SAMPLE
    for checkpoint, batches in ("checkpoint-2", STEPS), ("checkpoint-3", STEPS + 2):
        resumed = train(checkpoint)
        assert resumed.seen == whole.seen[batches:]
        assert torch.equal(resumed.weights, whole.weights)


def test_a_loaders_samples_count_once_each_in_predictions_and_the_loss(shared_folder):
    runner = trainer(shared_folder, None, loader())

    metrics, predicted = runner.evaluate(), runner.predict(loader())

    assert sorted(predicted.label_ids.tolist()) == EVERY_SAMPLE
    np.testing.assert_allclose(predicted.predictions, 0.3 * predicted.label_ids, rtol=1e-6)
    assert metrics["eval_loss"] == pytest.approx(np.square(0.7 * np.array(EVERY_SAMPLE)).mean())


def test_a_data_loader_trains_resumes_and_predicts_as_pytorchs(shared_folder):
    def collate(samples):
        return as_dict(default_collate(samples))

    def run(kind):
        options = {"batch_size": BATCH_SIZE, "num_workers": 1, "collate_fn": collate}
        loaders = kind(images(), shuffle=True, **options), kind(images(), **options)
        whole, resumed = (trainer(shared_folder, *loaders) for _ in range(2))
        whole.train()
        resumed.train(str(shared_folder / "checkpoint-3"))
        predicted = resumed.predict(loaders[1])
        models = [(one.model.seen, one.model.weights) for one in (whole, resumed)]
        return models, predicted.label_ids, torch.from_numpy(predicted.predictions)

    assert_as_with_pytorchs_loader(run)
