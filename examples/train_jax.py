"""Train a two-layer network on digits with JAX, which takes batches through DLPack."""

import tempfile
from pathlib import Path

import jax
from jax import numpy as jnp

from examples.digits import digits, write_digits


def logits(weights: list[jax.Array], images: jax.Array) -> jax.Array:
    return jax.nn.relu(images.reshape(len(images), -1) @ weights[0]) @ weights[1]


@jax.jit
def step(weights: list[jax.Array], images: jax.Array, labels: jax.Array) -> list[jax.Array]:
    def loss(weights: list[jax.Array]) -> jax.Array:
        return -jax.nn.log_softmax(logits(weights, images))[jnp.arange(len(labels)), labels].mean()

    return jax.tree.map(
        lambda weight, slope: weight - 0.1 * slope, weights, jax.grad(loss)(weights)
    )


if __name__ == "__main__":
    shapes = (64, 256), (256, 10)
    weights = [jax.random.normal(jax.random.key(shape[0]), shape) / 12 for shape in shapes]
    with tempfile.TemporaryDirectory() as folder:
        training, testing = write_digits(Path(folder))
        pipe = digits(training, True)
        for _ in range(20):
            for images, labels in pipe:
                weights = step(weights, jnp.from_dlpack(images), jnp.from_dlpack(labels))
        right = [
            logits(weights, jnp.from_dlpack(images)).argmax(1) == jnp.from_dlpack(labels)
            for images, labels in digits(testing, False)
        ]
    print(f"Accuracy: {jnp.concatenate(right).mean():.1%}")
