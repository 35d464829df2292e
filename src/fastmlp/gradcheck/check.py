"""`check_gradient`: central differences, entry by entry and along whole layers."""

import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fastmlp.arrays import Array, Indices, TableLike
from fastmlp.backend import autocast
from fastmlp.errors import check_positive, check_range
from fastmlp.gradcheck.cost_function import CostFunction, Shapes, Unusable
from fastmlp.gradcheck.hints import explain, explain_order
from fastmlp.gradcheck.result import Entry, GradientCheck, Part
from fastmlp.model.adapters import ModelLike, as_model
from fastmlp.nn.network import Network

_ALWAYS_ALL = 200  # up to this many parameters, every one is compared however long it takes
_SECONDS = 0.4  # for sampling more than that
_WORK = 10_000_000  # of a Network's forward pass, counted as in `Architecture.row_cost`


@autocast(False)  # rounding to bfloat16 would swamp the step
def check_gradient(
    function: Callable[..., object] | ModelLike,
    parameters: Any,
    *arguments: Any,
    gradient: Callable[..., object] | None = None,
    shapes: Shapes | None = None,
    order: str = "F",
    step: float = 1e-4,
    seed: int = 0,
    lam: float | None = None,
) -> GradientCheck:
    """Compare a gradient with (J(θ + step) - J(θ - step)) / (2 step), and say where it is wrong.

        check_gradient(cost_and_gradient, [Theta1, Theta2], X, Y, lam)
        check_gradient(cost_and_gradient, flat, shapes=[(25, 401), (10, 26)], order="F")
        check_gradient(cost, [Theta1, Theta2], gradient=backpropagation)
        check_gradient(net, X, Y, lam=1.0)
        check_gradient(model, X, y)  # its first network, on rows and labels as it was trained on

    The function is called with the parameters, in the form given, and then `arguments`. It returns
    the cost and the gradient, which is flat or has the parameters' shapes. Matrices are taken to be
    Thetas, with the bias in column 0, and flattened in `order`: "F" by columns or "C" by rows.

    A large network is checked on a random sample of entries, and along a random direction through
    each layer's bias and weights, which finds even a single wrong entry outside the sample.
    """
    check_positive("step", step)
    notes: list[str] = []
    if lam is not None:
        arguments = (*arguments, lam)
    if callable(function):
        objective = CostFunction(function, parameters, arguments, gradient, shapes, order)
    else:
        objective, notes = _network_function(function, parameters, *arguments)
    try:
        checker = _Checker(objective, step, np.random.default_rng(seed))
        parts = checker.run()
    except Unusable as error:
        return GradientCheck([], [*objective.problems, str(error)])
    if objective.precision > 1e-10:
        notes.append("The function works in float32, so only errors above about 1% can be seen.")
    problems = [*objective.problems, *explain_order(objective, checker.analytic, parts)]
    return GradientCheck(parts, problems, notes)


def _network_function(
    model: ModelLike, X: TableLike, y: TableLike, lam: float = 0.0
) -> tuple[CostFunction, list[str]]:
    check_range("lambda", lam, 0)
    if isinstance(model, Network):
        net = model.astype(np.float64)
        examples = net.examples(X, y)
    else:
        model = as_model(model)
        net, (X, y_true) = model.networks[0].astype(np.float64), model.encode(X, y)
        examples = replace(model, networks=[net], blend=None).examples(
            model.encoder.transform(X), y_true
        )
    notes, stride = [], examples.rows * net.architecture.row_cost() // _WORK
    if stride > 1:
        examples = examples.subset(np.arange(0, examples.rows, stride))
        notes.append(f"One row in {stride} was used, to keep the check quick.")

    def cost_and_gradient(parameters: Array) -> tuple[float, Array]:
        net.parameters = parameters
        return net.objective.loss_and_gradient(examples, lam)

    shapes = [theta.shape for theta in net.thetas]
    return CostFunction(cost_and_gradient, net.parameters.copy(), (), None, shapes, "F"), notes


class _Checker:
    def __init__(self, objective: CostFunction, step: float, rng: np.random.Generator) -> None:
        self.objective, self.rng = objective, rng
        self.cost, self.analytic = objective.cost(objective.start), objective.gradient()
        self.positions = objective.split(np.arange(len(self.analytic)))
        if not np.isfinite(self.cost) or not np.isfinite(self.analytic).all():
            bad = np.flatnonzero(~np.isfinite(self.analytic))
            what = f"gradient of {self._name(bad[0])}" if np.isfinite(self.cost) else "cost"
            raise Unusable(f"The {what} is not a finite number.")
        is_float32 = objective.precision > 1e-10
        self.step, self.tolerance = (max(step, 1e-2), 1e-2) if is_float32 else (step, 1e-6)

    def _groups(self) -> Iterator[tuple[int, str, Indices]]:
        for layer, positions in enumerate(self.positions, 1):
            if positions.ndim == 2 and positions.shape[1] > 1:
                yield layer, "bias", positions[:, 0]
                yield layer, "weights", positions[:, 1:].ravel("K")
            else:
                yield layer, "parameters", positions.ravel()

    def _name(self, position: int) -> str:
        for layer, positions in enumerate(self.positions, 1):
            if (offset := position - positions.flat[0]) < positions.size:
                index = np.unravel_index(offset, positions.shape, order=self.objective.order)
                return f"Theta{layer}[{', '.join(map(str, index))}]"
        raise IndexError(position)

    def _compare(self, positions: Indices, scale: float) -> tuple[float, bool]:
        """The derivative along one entry or a random direction through several, and if it agrees."""
        direction = np.zeros_like(self.analytic)
        direction[positions] = 1 if len(positions) == 1 else self.rng.normal(size=len(positions))
        direction /= np.sqrt(np.square(direction).sum())
        analytic, start = (self.analytic * direction).sum(), self.objective.start
        # A step across a ReLU's kink, or a sharp curve, misleads; a smaller one then agrees.
        steps = [self.step, self.step / 30] + ([self.step / 1000] if self.step < 1e-2 else [])
        estimates: list[float] = []
        for step in steps:
            ahead, behind = (self.objective.cost(start + s * direction) for s in (step, -step))
            numerical = (ahead - behind) / (2 * step)
            error = abs(numerical - analytic)
            rounding = 8 * self.objective.precision * abs(self.cost) / step
            # The differences' own error, which is all there is at a minimum.
            truncation = 10 * step**2 if step < self.step else 0
            if error <= self.tolerance * max(abs(analytic), scale) + rounding + truncation:
                return numerical, True
            if estimates and abs(numerical - estimates[-1]) < error / 100:
                break  # the differences agree with each other, so the step is not to blame
            estimates.append(numerical)
        return estimates[0], False

    def _entry(self, position: int, scale: float) -> Entry:
        numerical, agrees = self._compare(np.array([position]), scale)
        analytic = float(self.analytic[position])
        return Entry(self._name(position), int(position), analytic, numerical, agrees)

    def _bisect(self, positions: Indices, scale: float) -> Entry:
        """Halve a group that is wrong as a whole, down to one entry."""
        while len(positions) > 1:
            first, second = np.array_split(positions, 2)
            positions = second if self._compare(first, scale)[1] else first
        return self._entry(positions[0], scale)

    def run(self) -> list[Part]:
        """Check each group, with a tolerance relative to its scale: its RMS derivative."""
        groups = list(self._groups())
        scales = [float(np.sqrt(np.mean(self.analytic[p] ** 2))) for *_, p in groups]
        samples = [self.rng.choice(p, min(len(p), 2000), replace=False) for *_, p in groups]
        found: list[list[Entry]] = [[] for _ in groups]
        deadline = time.perf_counter() + (_SECONDS if len(self.analytic) > _ALWAYS_ALL else np.inf)
        for turn in itertools.zip_longest(*samples):
            for entries, position, scale in zip(found, turn, scales, strict=True):
                if position is not None:
                    entries.append(self._entry(position, scale))
            if time.perf_counter() > deadline:
                break

        parts = []
        for (layer, kind, positions), entries, scale in zip(groups, found, scales, strict=True):
            passed = all(entry.agrees for entry in entries)
            if passed and len(entries) < len(positions) and not self._compare(positions, scale)[1]:
                entries.append(self._bisect(positions, scale))
                passed = entries[-1].agrees
            hint = "" if passed else explain(kind, entries, self.objective.start)
            parts.append(Part(layer, kind, len(positions), entries, passed, hint))
        return parts
