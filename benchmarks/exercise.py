"""The classic exercise beside vectorised NumPy and JAX, and the time that commands take to start."""

import tempfile

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import minimize

import fastmlp
from timing import command, on_threads, race, verdict

jax.config.update("jax_enable_x64", True)
X, y = fastmlp.load_digits()
Y, m = np.eye(10)[y - 1], len(X)
START = fastmlp.Network([400, 25, 10]).parameters


def unflatten(flat):
    return flat[:10025].reshape(401, 25), flat[10025:].reshape(26, 10)


def with_numpy(flat, X=X, Y=Y):
    W1, W2 = unflatten(flat.astype(X.dtype, copy=False))
    A = 1 / (1 + np.exp(-(X @ W1[1:] + W1[0])))
    Z = A @ W2[1:] + W2[0]
    E = np.exp(Z)
    cost = (
        np.log1p(E).sum() - np.vdot(Y, Z) + (np.vdot(W1[1:], W1[1:]) + np.vdot(W2[1:], W2[1:])) / 2
    )
    D3 = E / (1 + E) - Y
    D2 = D3 @ W2[1:].T * A * (1 - A)
    parts = D2.sum(0), (D2.T @ X).T + W1[1:], D3.sum(0), A.T @ D3 + W2[1:]
    return float(cost) / m, np.concatenate([part.ravel() for part in parts], dtype=float) / m


@jax.jit
@jax.value_and_grad
def with_jax(flat, X, Y):
    W1, W2 = unflatten(flat)
    Z = jax.nn.sigmoid(X @ W1[1:] + W1[0]) @ W2[1:] + W2[0]
    return (
        (jax.nn.softplus(Z) - Y * Z).sum() + ((W1[1:] ** 2).sum() + (W2[1:] ** 2).sum()) / 2
    ) / m


def cost_and_gradient():
    net, arrays = fastmlp.Network([400, 25, 10]), [jnp.asarray(a) for a in (START, X, Y)]
    contenders = {
        "fastmlp": lambda: net.cost_and_gradient(X, Y, 1.0),
        "NumPy": lambda: with_numpy(START),
        "JAX": lambda: jax.block_until_ready(with_jax(*arrays)),
    }
    for function in contenders.values():
        np.testing.assert_allclose(np.r_[*function()], np.r_[*with_numpy(START)], atol=1e-12)
    times = race(contenders, rounds=9, at_least=0.2)
    for peer, target in ("NumPy", 3), ("JAX", 2):
        detail = f"{times['fastmlp'] * 1e3:.2f} ms against {times[peer] * 1e3:.2f} ms"
        verdict(
            f"Cost and gradient, over {peer}",
            times[peer] / times["fastmlp"],
            "x",
            target,
            detail=detail,
        )


def time_to_cost(goal=0.33):
    def ours():
        net = fastmlp.Network([400, 25, 10], dtype="float32")
        fastmlp.train(net, X, Y, "lbfgs", 1.0, epochs=999, callback=lambda h: h.costs[-1] <= goal)
        return net.parameters

    def stop(intermediate_result):
        if intermediate_result.fun <= goal:
            raise StopIteration

    def theirs():
        return minimize(with_numpy, START, jac=True, method="L-BFGS-B", callback=stop).x

    assert max(with_numpy(run().astype(float))[0] for run in (ours, theirs)) <= goal + 1e-6
    times = race({"ours": ours, **{n: on_threads(n, theirs) for n in (1, 2)}})
    ours, theirs = times.pop("ours"), min(times.values())
    detail = f"{ours:.3f} s against {theirs:.3f} s"
    verdict(f"To J <= {goal}, over NumPy with L-BFGS-B", theirs / ours, "x", 2.5, detail=detail)


def start_up():
    with tempfile.TemporaryDirectory() as folder:
        demo, cache = ("demo", "-o", f"{folder}/demo.html"), {"NUMBA_CACHE_DIR": folder}
        verdict("fastmlp --help", command("--help"), " s", at_most=0.3)
        cold, warm = command(*demo, rounds=1, **cache), command(*demo, rounds=3, **cache)
    verdict("Compiling: a cold demo less a warm one", cold - warm, " s", at_most=10)
    verdict("A warm demo", warm, " s", at_most=10)


if __name__ == "__main__":
    cost_and_gradient()
    time_to_cost()
    start_up()
