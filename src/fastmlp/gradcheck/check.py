"""`check_gradient`: central differences, entry by entry and along whole layers."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlp.errors import check_positive
from fastmlp.gradcheck.hints import explain, explain_order
from fastmlp.gradcheck.result import Entry, GradientCheck, Part
from fastmlp.gradcheck.subject import Subject, Unusable
from fastmlp.network import Network

_ALWAYS_ALL = 200  # up to this many parameters, every one is compared however long it takes
_SECONDS = 0.4  # for sampling more than that
_WORK = 10_000_000  # of a Network's forward pass, counted as in `Architecture.row_cost`


def check_gradient(
    function: Callable[..., Any] | Network,
    parameters: Any,
    *arguments: Any,
    gradient: Callable[..., Any] | None = None,
    shapes: Sequence[Sequence[int]] | None = None,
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
    if isinstance(function, Network):
        subject, notes = _network_subject(function, parameters, *arguments)
    else:
        subject = Subject(function, parameters, arguments, gradient, shapes, order)
    try:
        checker = _Checker(subject, step, np.random.default_rng(seed))
        parts = checker.run()
    except Unusable:
        return GradientCheck([], list(subject.problems))
    if subject.precision > 1e-10:
        notes.append("The function works in float32, so only errors above about 1% can be seen.")
    problems = [*subject.problems, *explain_order(subject, checker.analytic, parts)]
    return GradientCheck(parts, problems, notes)


def _network_subject(net: Network, X: Any, Y: Any, lam: float = 0.0) -> tuple[Subject, list[str]]:
    twin = net.astype(np.float64)
    X, Y, notes = np.asarray(X), np.asarray(Y), []
    every = len(X) * twin.architecture.row_cost // _WORK
    if every > 1 and len(X) == len(Y):
        X, Y = X[::every], Y[::every]
        notes.append(f"One row in {every} was used, to keep the check quick.")

    def cost_and_gradient(parameters: NDArray[Any]) -> tuple[float, NDArray[Any]]:
        twin.parameters = parameters
        return twin.cost_and_gradient(X, Y, lam)

    shapes = [theta.shape for theta in net.thetas]
    return Subject(cost_and_gradient, net.parameters, (), None, shapes, "F"), notes


class _Checker:
    def __init__(self, subject: Subject, step: float, random: np.random.Generator) -> None:
        self.subject, self.random = subject, random
        self.cost, self.analytic = subject.cost(subject.start), subject.gradient()
        self.positions = subject.split(np.arange(len(self.analytic)))
        if not np.isfinite(self.cost) or not np.isfinite(self.analytic).all():
            bad = np.flatnonzero(~np.isfinite(self.analytic))
            what = f"gradient of {self._name(bad[0])}" if np.isfinite(self.cost) else "cost"
            subject.problems[f"The {what} is not a finite number."] = None
            raise Unusable
        is_single = subject.precision > 1e-10
        self.step, self.tolerance = (max(step, 1e-2), 1e-2) if is_single else (step, 1e-6)

    def _groups(self) -> Iterator[tuple[int, str, NDArray[np.int64]]]:
        for layer, positions in enumerate(self.positions, 1):
            if positions.ndim == 2 and positions.shape[1] > 1:
                yield layer, "bias", positions[:, 0]
                yield layer, "weights", positions[:, 1:].ravel("K")
            else:
                yield layer, "parameters", positions.ravel()

    def _name(self, position: int) -> str:
        for layer, positions in enumerate(self.positions, 1):
            if (offset := position - positions.flat[0]) < positions.size:
                index = np.unravel_index(offset, positions.shape, order=self.subject.order)
                return f"Theta{layer}[{', '.join(map(str, index))}]"
        raise IndexError(position)

    def _compare(self, positions: NDArray[np.int64], typical: float) -> tuple[float, bool]:
        """The slope along one entry or a random direction through several, and if it agrees."""
        direction = np.zeros_like(self.analytic)
        direction[positions] = 1 if len(positions) == 1 else self.random.normal(size=len(positions))
        direction /= np.sqrt(np.square(direction).sum())
        claimed, start, slopes = (self.analytic * direction).sum(), self.subject.start, []
        # A step across a ReLU's kink, or a sharp curve, misleads; a smaller one then agrees.
        for step in (self.step, self.step / 30, self.step / 1000)[: 3 if self.step < 1e-2 else 2]:
            ahead, behind = (self.subject.cost(start + s * direction) for s in (step, -step))
            slopes.append((ahead - behind) / (2 * step))
            rounding = 8 * self.subject.precision * abs(self.cost) / step
            # The last term is the differences' own error, which is all there is at a minimum.
            allowed = (
                self.tolerance * max(abs(claimed), typical)
                + rounding
                + 10 * step**2 * (step < self.step)
            )
            if abs(slopes[-1] - claimed) <= allowed:
                return slopes[-1], True
            if len(slopes) > 1 and abs(slopes[-1] - slopes[-2]) < abs(slopes[-1] - claimed) / 100:
                break  # the differences agree with each other, so the step is not to blame
        return slopes[0], False

    def _entry(self, position: int, typical: float) -> Entry:
        slope, agrees = self._compare(np.array([position]), typical)
        return Entry(
            self._name(position), int(position), float(self.analytic[position]), slope, agrees
        )

    def _hunt(self, positions: NDArray[np.int64], typical: float) -> Entry:
        """Halve a group that is wrong as a whole, down to one entry."""
        while len(positions) > 1:
            first, second = np.array_split(positions, 2)
            positions = second if self._compare(first, typical)[1] else first
        return self._entry(positions[0], typical)

    def run(self) -> list[Part]:
        groups = list(self._groups())
        typical = [float(np.sqrt(np.mean(self.analytic[p] ** 2))) for *_, p in groups]
        samples = [self.random.choice(p, min(len(p), 2000), replace=False) for *_, p in groups]
        found: list[list[Entry]] = [[] for _ in groups]
        deadline = time.perf_counter() + (_SECONDS if len(self.analytic) > _ALWAYS_ALL else np.inf)
        for turn in itertools.zip_longest(*samples):
            for entries, position, size in zip(found, turn, typical, strict=True):
                if position is not None:
                    entries.append(self._entry(position, size))
            if time.perf_counter() > deadline:
                break

        parts = []
        for (layer, kind, positions), entries, size in zip(groups, found, typical, strict=True):
            passed = all(entry.agrees for entry in entries)
            if passed and len(entries) < len(positions) and not self._compare(positions, size)[1]:
                entries.append(self._hunt(positions, size))
                passed = entries[-1].agrees
            hint = "" if passed else explain(kind, entries, self.subject.start)
            parts.append(Part(layer, kind, len(positions), entries, passed, hint))
        return parts
