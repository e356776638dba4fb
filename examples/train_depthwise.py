"""Train a small depthwise network on scikit-learn's digits, with `dalilite.nn` alone."""

import argparse
from collections.abc import Callable

import numpy as np
from sklearn.datasets import load_digits

from dalilite import nn

NHWC = {"layout": "NHWC"}
Parameters = list[np.ndarray]
Backward = Callable[[np.ndarray], tuple[np.ndarray, Parameters]]
"""From the gradient of a layer's output to those of its input and its parameters."""


class Block:
    """Convolution, batch norm and ReLU."""

    def __init__(self, weight: np.ndarray, **options: int) -> None:
        ones, zeros = np.ones(len(weight), np.float32), np.zeros(len(weight), np.float32)
        self.parameters, self.running = [weight, ones, zeros], (zeros.copy(), ones.copy())
        self.options = options | NHWC | {"padding": weight.shape[-1] // 2}

    def __call__(self, x: np.ndarray, training: bool) -> tuple[np.ndarray, Backward]:
        weight, scale, shift = self.parameters
        convolved = nn.conv2d(x, weight, **self.options)
        output = nn.relu(nn.batch_norm(convolved, *self.running, scale, shift, training, **NHWC))

        def backward(grad: np.ndarray) -> tuple[np.ndarray, Parameters]:
            grad = nn.relu_backward(grad, output)
            grad, *norm = nn.batch_norm_backward(grad, convolved, None, None, scale, True, **NHWC)
            mask = True, True, False
            grad, filters, _ = nn.conv2d_backward(grad, x, weight, output_mask=mask, **self.options)
            return grad, [filters, *norm]

        return output, backward


class Head:
    """The mean of each channel, and a linear layer."""

    def __init__(self, weight: np.ndarray) -> None:
        self.parameters = [weight, np.zeros(len(weight), np.float32)]

    def __call__(self, x: np.ndarray, training: bool) -> tuple[np.ndarray, Backward]:
        means = nn.avg_pool2d(x, x.shape[1], **NHWC)

        def backward(grad: np.ndarray) -> tuple[np.ndarray, Parameters]:
            grad, *own = nn.linear_backward(grad[:, None, None], means, self.parameters[0])
            return nn.avg_pool2d_backward(grad, x, x.shape[1], **NHWC), own

        return nn.linear(means, *self.parameters)[:, 0, 0], backward


def network(generator: np.random.Generator) -> list[Block | Head]:
    def weights(*shape: int) -> np.ndarray:
        return generator.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape).astype(np.float32)

    return [
        Block(weights(32, 1, 3, 3)),
        Block(weights(32, 1, 3, 3), groups=32),
        Block(weights(64, 32, 1, 1)),
        Block(weights(64, 1, 3, 3), groups=64, stride=2),
        Block(weights(64, 64, 1, 1)),
        Head(weights(10, 64)),
    ]


def forward(
    layers: list[Block | Head], x: np.ndarray, training: bool
) -> tuple[np.ndarray, list[Backward]]:
    backwards = []
    for layer in layers:
        x, backward = layer(x, training)
        backwards.append(backward)
    return x, backwards


def train(epochs: int) -> float:
    """The accuracy on a fifth of the digits, after gradient descent on the rest."""
    generator, digits = np.random.default_rng(0), load_digits()
    images, labels = (digits.images[..., None] / 16).astype(np.float32), digits.target
    held_out, used = np.split(generator.permutation(len(labels)), [len(labels) // 5])
    layers = network(generator)
    for epoch in range(epochs):
        rate = 0.3 * (1 - epoch / epochs)
        for batch in np.array_split(generator.permutation(used), len(used) // 32):
            logits, backwards = forward(layers, images[batch], True)
            odds = np.exp(logits - logits.max(axis=1, keepdims=True))
            grad = (odds / odds.sum(axis=1, keepdims=True) - np.eye(10)[labels[batch]]) / len(batch)
            for layer, backward in zip(reversed(layers), reversed(backwards), strict=True):
                grad, own = backward(grad)
                for parameter, gradient in zip(layer.parameters, own, strict=True):
                    parameter -= rate * gradient
    return np.mean(forward(layers, images[held_out], False)[0].argmax(axis=1) == labels[held_out])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=10)
    print(f"Accuracy on held-out digits: {train(parser.parse_args().epochs):.1%}")
