"""Backpropagation and the update rules in plain NumPy: what the kernels must agree with."""

import numpy as np
from scipy.special import expit, huber, kl_div, log_softmax, ndtr, softmax

# Each maps z to (g(z), g'(z)).
ACTIVATIONS = {
    "sigmoid": lambda z: (expit(z), expit(z) * expit(-z)),
    "tanh": lambda z: (np.tanh(z), 1 - np.tanh(z) ** 2),
    "relu": lambda z: (np.maximum(z, 0), (z > 0) * 1.0),
    "identity": lambda z: (z, np.ones_like(z)),
    "silu": lambda z: (z * expit(z), expit(z) * (1 + z * expit(-z))),
    "gelu": lambda z: (z * ndtr(z), ndtr(z) + z * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)),
}

# Each maps (z, y) to (prediction, loss, dloss/dz).
OUTPUTS = {
    "sigmoid": lambda z, y: (expit(z), np.logaddexp(0, z) - y * z, expit(z) - y),
    "linear": lambda z, y: (z, (z - y) ** 2 / 2, z - y),
    "poisson": lambda z, y: (np.exp(z), kl_div(y, np.exp(z)), np.exp(z) - y),
    "absolute": lambda z, y: (z, np.abs(z - y), np.sign(z - y)),
    "huber": lambda z, y: (z, huber(1, z - y), np.clip(z - y, -1, 1)),
    "quantile": lambda z, y: (z, np.abs(z - y) / 2, np.sign(z - y) / 2),
    "softmax": lambda z, y: (
        softmax(z, axis=1),
        -y * log_softmax(z, axis=1),
        softmax(z, axis=1) * y.sum(axis=1, keepdims=True) - y,
    ),
}


def flatten(thetas):
    return np.concatenate([theta.ravel(order="F") for theta in thetas])


def forward(thetas, X, activation):
    """Each layer's input with its ones, the hidden layers' derivatives, and the logits."""
    inputs, derivatives, a = [], [], np.asarray(X, np.float64)
    names = [activation] * len(thetas) if isinstance(activation, str) else [*activation, "identity"]
    for theta, name in zip(thetas, names, strict=True):
        inputs.append(np.column_stack([np.ones(len(a)), a]))
        z = inputs[-1] @ theta.T
        a, derivative = ACTIVATIONS[name](z)
        derivatives.append(derivative)
    return inputs, derivatives, z


def predict(thetas, X, activation="sigmoid", output="sigmoid"):
    z = forward(thetas, X, activation)[2]
    return OUTPUTS[output](z, z)[0]


def cost_and_gradients(thetas, X, Y, lam, activation="sigmoid", output="sigmoid", weights=None):
    weights = np.ones(len(X)) if weights is None else weights
    m = weights.sum()
    inputs, derivatives, z = forward(thetas, X, activation)
    _, losses, delta = OUTPUTS[output](z, Y)
    cost = weights @ losses.sum(axis=1) / m
    delta = delta * weights[:, None]
    gradients = []
    for l in reversed(range(len(thetas))):
        regularized = thetas[l].astype(np.float64)
        regularized[:, 0] = 0
        cost += lam / (2 * m) * (regularized**2).sum()
        gradients.insert(0, (delta.T @ inputs[l] + lam * regularized) / m)
        if l:
            delta = delta @ thetas[l][:, 1:] * derivatives[l - 1]
    return cost, gradients


class Optimiser:
    def __init__(self, rule, beta1, beta2, epsilon):
        self.rule, self.beta1, self.beta2, self.epsilon = rule, beta1, beta2, epsilon
        self.m = self.v = self.t = 0

    def step(self, g, rate):
        self.t += 1
        self.v = self.beta2 * self.v + (1 - self.beta2) * g**2
        if self.rule == "rmsprop":
            return -rate * g / (np.sqrt(self.v) + self.epsilon)
        if self.rule == "adam":
            self.m = self.beta1 * self.m + (1 - self.beta1) * g
            rate *= np.sqrt(1 - self.beta2**self.t) / (1 - self.beta1**self.t)
            return -rate * self.m / (np.sqrt(self.v) + self.epsilon)
        self.m = self.beta1 * self.m - rate * g
        return self.beta1 * self.m - rate * g if self.rule == "nesterov" else self.m
