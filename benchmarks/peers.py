"""The same training in each library: scikit-learn's initial weights, shuffles, Adam and L2 cost.

Each function gives a contender, which trains from the start and returns the last epoch's loss.
"""

import contextlib
from functools import partial
from itertools import count, pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper
from sklearn import neural_network

import fastmlp.sklearn

jax.config.update("jax_enable_x64", True)
ALPHA, RATE = 1e-4, 1e-3


class Work(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    sizes: tuple
    batch: int
    epochs: int
    activation: str = "relu"

    def start(self):
        """The initial weights, and the generator that then shuffles."""
        random, layers = np.random.RandomState(0), []
        for shape in pairwise(self.sizes):
            limit = np.sqrt((2 if self.activation == "logistic" else 6) / sum(shape))
            layers.append(
                [random.uniform(-limit, limit, s).astype(self.X.dtype) for s in (shape, shape[1])]
            )
        return layers, random

    def orders(self, state):
        random, order = np.random.RandomState(), np.arange(len(self.X))
        random.set_state(state)
        for _ in range(self.epochs):
            random.shuffle(order)
            yield order.reshape(-1, self.batch)

    @property
    def operations(self):
        """Floating-point operations: forward, the weights' gradient, and deltas past the first layer."""
        products = [a * b for a, b in pairwise(self.sizes)]
        return 2 * (3 * sum(products) - products[0]) * len(self.X) * self.epochs


def estimator(module, work):
    settings = {"max_iter": work.epochs, "n_iter_no_change": np.inf, "random_state": 0}
    model = module.MLPClassifier(
        work.sizes[1:-1], work.activation, batch_size=work.batch, **settings
    )
    return lambda: model.fit(work.X, work.y).loss_


with_fastmlp = partial(estimator, fastmlp.sklearn)
with_sklearn = partial(estimator, neural_network)


def with_autocast(work):
    return fastmlp.autocast()(with_fastmlp(work))


def with_jax(work, bfloat16=False, ynnpack=True):
    """XLA multiplies with YNNPACK by default, and on some shapes is faster without it."""
    options = {} if ynnpack else {"xla_cpu_experimental_ynn_fusion_type": ""}
    unit = {"relu": jax.nn.relu, "tanh": jnp.tanh, "logistic": jax.nn.sigmoid}[work.activation]

    def product(A, W):
        if not bfloat16:
            return A @ W
        return jnp.dot(
            A.astype(jnp.bfloat16), W.astype(jnp.bfloat16), preferred_element_type=A.dtype
        )

    def cost(layers, A, y):
        for W, b in layers[:-1]:
            A = unit(product(A, W) + b)
        logs = jax.nn.log_softmax(product(A, layers[-1][0]) + layers[-1][1])
        l2 = ALPHA / 2 * sum(jnp.sum(W * W) for W, _ in layers)
        return (l2 - jnp.sum(logs * jax.nn.one_hot(y, logs.shape[1], dtype=A.dtype))) / len(y)

    @partial(jax.jit, donate_argnums=0, compiler_options=options)
    def epoch(state, X, y, order):
        def step(state, rows):
            layers, M, V, t = state
            loss, G = jax.value_and_grad(cost)(layers, X[rows], y[rows])
            rate = (RATE * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)).astype(X.dtype)
            M = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, M, G)
            V = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, V, G)
            layers = jax.tree.map(lambda w, m, v: w - rate * m / (jnp.sqrt(v) + 1e-8), layers, M, V)
            return (layers, M, V, t + 1), loss

        state, losses = jax.lax.scan(step, state, order)
        return state, losses.mean()

    (layers, random), X, y = work.start(), jnp.asarray(work.X), jnp.asarray(work.y)

    def run():
        zeros = (jax.tree.map(lambda w: jnp.array(0 * w), layers) for _ in range(2))
        state = jax.tree.map(jnp.array, layers), *zeros, jnp.float64(1)
        for order in work.orders(random.get_state()):
            state, loss = epoch(state, X, y, order.astype(np.int32))
        return float(loss)

    return run


def with_torch(work, threads, bfloat16=False):
    unit = {"relu": torch.relu, "tanh": torch.tanh, "logistic": torch.sigmoid}[work.activation]
    (layers, random), X, y = work.start(), torch.from_numpy(work.X), torch.from_numpy(work.y)

    def run():
        torch.set_num_threads(threads)
        Ws, bs = (
            [torch.tensor(array, requires_grad=True) for array in arrays]
            for arrays in zip(*layers, strict=True)
        )
        groups = [{"params": Ws, "weight_decay": ALPHA / work.batch}, {"params": bs}]
        optimiser = torch.optim.Adam(groups, RATE, fused=True)
        steps = count(1)
        for order in work.orders(random.get_state()):
            total = 0
            for rows in torch.from_numpy(order):
                A = X.index_select(0, rows)
                with torch.autocast("cpu") if bfloat16 else contextlib.nullcontext():
                    for W, b in zip(Ws[:-1], bs[:-1], strict=True):
                        A = unit(torch.addmm(b, A, W))
                    logits = torch.addmm(bs[-1], A, Ws[-1])
                    loss = torch.nn.functional.cross_entropy(logits, y[rows])
                optimiser.zero_grad()
                loss.backward()
                # PyTorch adds epsilon after correcting the root; this makes it the same Adam.
                epsilon = 1e-8 / (1 - 0.999 ** next(steps)) ** 0.5
                optimiser.param_groups[0]["eps"] = optimiser.param_groups[1]["eps"] = epsilon
                optimiser.step()
                total += loss.item()
        return total / len(order) + ALPHA / 2 / work.batch * sum(
            W.square().sum().item() for W in Ws
        )

    return run


def onnx_session(mlp, threads):
    """A fitted ReLU classifier as the leanest graph that gives its probabilities."""
    nodes, constants, x = [], [], "X"
    for l, (W, b) in enumerate(zip(mlp.coefs_, mlp.intercepts_, strict=True)):
        constants += [numpy_helper.from_array(W, f"W{l}"), numpy_helper.from_array(b, f"b{l}")]
        nodes.append(helper.make_node("Gemm", [x, f"W{l}", f"b{l}"], [f"Z{l}"]))
        nodes.append(
            helper.make_node(
                "Relu" if l < len(mlp.coefs_) - 1 else "Softmax", [f"Z{l}"], [x := f"A{l}"]
            )
        )
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, None])] for name in ("X", x)
    ]
    graph = helper.make_graph(nodes, "mlp", *ends, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model.SerializeToString(), options)
