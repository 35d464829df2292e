"""Training: updates on batches, and the cost and gradient over all rows."""

import math
import time
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastmlp.arrays import Array, Indices, refuse_non_finite
from fastmlp.backend import pool
from fastmlp.backend.aligned import aligned_zeros
from fastmlp.backend.architecture import WORK_PER_CALL, Architecture
from fastmlp.backend.examples import Examples
from fastmlp.backend.kernels.batches import Source
from fastmlp.backend.kernels.train import train_kernel
from fastmlp.backend.kernels.updates import RULES, OptimizerState
from fastmlp.backend.plan import Plan
from fastmlp.backend.precision import is_autocast_enabled
from fastmlp.memory import check_fits

_NO_SOURCE = Source()


class Regularization(NamedTuple):
    """How training departs from the plain loss.

    The cost gains (l2 + batch_l2 / the batch's weight) / 2 * sum(W**2). Weight decay is decoupled
    from the gradient. Biases are spared by all three.
    """

    l2: float = 0.0
    batch_l2: float = 0.0
    weight_decay: float = 0.0
    dropout: float = 0.0
    input_dropout: float = 0.0
    label_smoothing: float = 0.0


class Optimizer:
    """Updates parameters in place by one of `RULES`. They must come from `aligned_zeros`.

    Args:
        autocast: Whether to use bfloat16 even outside an `autocast` block.
        loss_ceiling: The most that one output's loss is reported as. It changes no gradient.
        loss_scale: Likewise multiplies only the loss that is reported.
        settings: The rule's `beta1`, `beta2` and `epsilon`, and the dropout's `seed`.

    Attributes:
        state: The first and second moments and the count of updates. Training goes on from
            whatever is written into these arrays.
    """

    def __init__(
        self,
        net: Architecture,
        parameters: Array,
        rule: str,
        regularization: Regularization = Regularization(),  # noqa: B008
        *,
        autocast: bool = False,
        loss_ceiling: float = math.inf,
        loss_scale: float = 1.0,
        **settings: float,
    ) -> None:
        check_fits(f"Training {len(parameters):,} parameters", 4 * parameters.nbytes)
        self._net, self.parameters, self.regularization = net, parameters, regularization
        options = regularization._asdict() | {"loss_ceiling": loss_ceiling}
        settings |= {name: options.pop(name) for name in ("l2", "batch_l2", "weight_decay")}
        self._options, self._loss_scale, self._autocast = options, loss_scale, autocast
        first, second = (aligned_zeros(len(parameters), net.dtype) for _ in range(2))
        self.state = [first, second, np.zeros(1, np.int64)]
        self._state = OptimizerState(
            rule=RULES.index(rule),
            parameters=parameters,
            first_moment=first,
            second_moment=second,
            steps=self.state[2],
            **settings,
        )
        self._plan: Plan | None = None

    @property
    def steps(self) -> int:
        """The updates made so far."""
        return int(self.state[2][0])

    def rows_per_call(self, examples: Examples, batch_size: int) -> int:
        """As many rows, in whole batches, as one core trains on in about a tenth of a second."""
        work = self._plan_for(examples, batch_size).partition.work
        return batch_size * max(1, WORK_PER_CALL // work)

    def train_steps(
        self, examples: Examples, order: Indices, batch_size: int, learning_rates: ArrayLike
    ) -> float:
        """Update on each batch of the rows in `order`, at one rate or at a rate for each batch.

        Gives the mean cost of the batches, each taken before its update and weighted by its rows.
        No row may come twice in a batch.
        """
        examples.check_fits(self._net)
        if order.dtype != np.int64 or order.view(np.uint64).max() >= examples.rows:
            raise ValueError("the order must hold row numbers of the examples")
        plan, kernel = self._plan_for(examples, batch_size), train_kernel[self._net.dtype]
        args, rates = plan.args, np.full(-(-len(order) // batch_size), learning_rates, np.float64)
        args.losses[:] = args.regularization[:] = done = 0
        args.selection.source = examples._source
        while done < len(rates):
            threads, batches = plan.tuner.next_call()
            plan.prepare(threads, examples)
            args.selection.order = rows = order[done * batch_size : (done + batches) * batch_size]
            self._state.learning_rates, started = rates[done:], time.perf_counter()
            pool.run(kernel, (args, self._state), threads)
            plan.tuner.record(threads, time.perf_counter() - started, len(rows))
            done += batches
        args.selection.source = _NO_SOURCE  # an optimizer that is kept must not keep the data
        losses, not_finite = args.losses.T.tolist()
        if any(not_finite):
            refuse_non_finite("X", examples.X, self._net.dtype)
        return (self._loss_scale * sum(losses) + float(args.regularization.sum())) / len(order)

    def _plan_for(self, examples: Examples, batch_size: int) -> Plan:
        key = batch_size, examples.nonzeros, bool(self._autocast or is_autocast_enabled())
        if not self._plan or self._plan.key != key:
            self._plan = Plan(self._net, self.parameters, *key, self._options)
        return self._plan


class Objective:
    """The cost over all of some examples and its gradient, at the parameters' current values."""

    def __init__(self, net: Architecture, parameters: Array) -> None:
        self._net, self._parameters = net, parameters
        self._idle: list[Optimizer] = []

    def loss_and_gradient(self, examples: Examples, lam: float) -> tuple[float, Array]:
        """The mean loss plus lam / (2 m) * sum(W**2), and its gradient."""
        try:
            optimizer = self._idle.pop()  # which no other caller then has
        except IndexError:
            optimizer = Optimizer(self._net, self._parameters, "gradient_only")
        optimizer._state.l2 = lam / examples.total_weight
        most = max(2048, WORK_PER_CALL // (3 * self._net.row_cost(examples.nonzeros)))
        size = -(-examples.rows // -(-examples.rows // most))
        cost, gradient = 0.0, np.zeros_like(self._parameters)
        for top in range(0, examples.rows, size):
            rows = np.arange(top, min(top + size, examples.rows))
            if fraction := examples.weight_of(rows) / examples.total_weight:
                cost += fraction * optimizer.train_steps(examples, rows, size, 0.0)
                gradient += fraction * optimizer.state[0]
        self._idle.append(optimizer)
        return cost, gradient
