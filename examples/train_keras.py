"""Train a two-layer network on digits with Keras, which takes batches as NumPy arrays."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import keras
import numpy as np

from dalilite import Pipeline
from examples.digits import digits, write_digits


def arrays(pipe: Pipeline) -> Iterator[tuple[np.ndarray, ...]]:
    """One epoch."""
    return (tuple(map(np.asarray, outputs)) for outputs in pipe)


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    layers = (
        keras.layers.Flatten(),
        keras.layers.Dense(256, "relu"),
        keras.layers.Dense(10, "softmax"),
    )
    model = keras.Sequential([keras.Input((1, 8, 8)), *layers])
    model.compile(
        keras.optimizers.SGD(0.1), "sparse_categorical_crossentropy", metrics=["accuracy"]
    )
    with tempfile.TemporaryDirectory() as folder:
        training, testing = write_digits(Path(folder))
        pipe = digits(training, True)
        for _ in range(20):
            for images, labels in arrays(pipe):
                model.train_on_batch(images, labels)
        right = [
            model.predict_on_batch(images).argmax(1) == labels
            for images, labels in arrays(digits(testing, False))
        ]
    print(f"Accuracy: {np.concatenate(right).mean():.1%}")
