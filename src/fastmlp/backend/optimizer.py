"""Training: updates on batches, and the cost and gradient over all rows."""

import math
import time
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastmlp.arrays import Array, Indices, refuse_non_finite
from fastmlp.backend import pool
from fastmlp.backend.aligned import aligned_matrix, aligned_zeros
from fastmlp.backend.architecture import WORK_PER_CALL, Architecture
from fastmlp.backend.examples import Examples
from fastmlp.backend.jit.compiler import kernel_address
from fastmlp.backend.kernels.barrier import ThreadGroup
from fastmlp.backend.kernels.batches import Selection, Source
from fastmlp.backend.kernels.matmul import Ops
from fastmlp.backend.kernels.state import ThreadContext, Workspace
from fastmlp.backend.kernels.train import TrainArgs, WorkerState, train_kernel
from fastmlp.backend.kernels.updates import RULES, OptimizerState
from fastmlp.backend.partition import Partition, layer_parts
from fastmlp.backend.tuner import ThreadTuner
from fastmlp.backend.workspace import new_ops, new_workspace, prepare_for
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
        loss_ceiling: float = math.inf,
        loss_scale: float = 1.0,
        **settings: float,
    ) -> None:
        check_fits(f"Training {len(parameters):,} parameters", 4 * parameters.nbytes)
        self._net, self.parameters, self.regularization = net, parameters, regularization
        self._loss_ceiling, self._loss_scale = loss_ceiling, loss_scale
        first, second = (aligned_zeros(len(parameters), net.dtype) for _ in range(2))
        self.state = [first, second, np.zeros(1, np.int64)]
        self._state = OptimizerState(
            rule=RULES.index(rule),
            parameters=parameters,
            first_moment=first,
            second_moment=second,
            steps=self.state[2],
            l2=regularization.l2,
            batch_l2=regularization.batch_l2,
            weight_decay=regularization.weight_decay,
            **settings,
        )
        self._batch_size, self._is_sparse = 0, False

    @property
    def steps(self) -> int:
        """The updates made so far."""
        return int(self.state[2][0])

    def rows_per_call(self, examples: Examples, batch_size: int) -> int:
        """As many rows, in whole batches, as one core trains on in about a tenth of a second."""
        self._plan(examples, batch_size)
        return batch_size * max(1, WORK_PER_CALL // self._partition.work)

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
        self._plan(examples, batch_size)
        args, kernel = self._args, train_kernel[self._net.dtype]
        rates, done = np.full(-(-len(order) // batch_size), learning_rates, np.float64), 0
        args.losses[:] = args.regularization[:] = 0
        args.selection.source = examples._source
        while done < len(rates):
            threads, batches = self._tuner.next_call()
            rows = order[done * batch_size : (done + batches) * batch_size]
            args.selection.order, args.rows, self._state.learning_rates = (
                rows,
                len(rows),
                rates[done:],
            )
            if len(args.workers) != threads:
                args.workers = self._workers.get(threads) or self._new_workers(threads)
            for work in self._workspaces:
                prepare_for(work, examples)
            started = time.perf_counter()
            pool.run(kernel, (args,), threads)
            self._tuner.record(threads, time.perf_counter() - started, len(rows))
            done += batches
        args.selection.source = _NO_SOURCE  # an optimizer that is kept must not keep the data
        losses, not_finite = args.losses.T.tolist()
        if any(not_finite):
            refuse_non_finite("X", examples.X, self._net.dtype)
        return (self._loss_scale * sum(losses) + float(args.regularization.sum())) / len(order)

    def _plan(self, examples: Examples, batch_size: int) -> None:
        """Partition batches of this size, unless the last call did."""
        if (self._batch_size, self._is_sparse) == (batch_size, bool(examples.nonzeros)):
            return
        self._batch_size = 0  # in case this is interrupted
        self._partition = partition = Partition(self._net, batch_size, examples.nonzeros)
        self._tuner = ThreadTuner(partition.work, partition.useful_threads)
        stored = partition.chunks * partition.stores_gradients
        self._args = TrainArgs(
            selection=Selection(),
            optimizer=self._state,
            workers=[],
            batch_size=batch_size,
            chunks=partition.chunks,
            gradients=aligned_matrix(stored, len(self.parameters), self._net.dtype),
            segments=partition.segments,
            losses=aligned_matrix(partition.chunks, 2, np.float64),
            regularization=np.zeros(len(partition.segments)),
        )
        self._workers: dict[int, list[WorkerState]] = {}  # for each number of threads
        self._workspaces: list[Workspace] = []
        self._ops: list[Ops] = []
        self._batch_size, self._is_sparse = batch_size, bool(examples.nonzeros)

    def _new_workers(self, threads: int) -> list[WorkerState]:
        net, partition = self._net, self._partition
        groups = partition.count_groups(threads)
        size = threads // groups
        self._workspaces += [self._new_workspace() for _ in range(len(self._workspaces), groups)]
        self._ops += [new_ops(net.dtype) for _ in range(len(self._ops), threads)]
        parts = layer_parts(net, partition.splits, partition.capacity, size)
        counters, workers = pool.new_counters(threads), []
        for rank in range(threads):
            group, place = divmod(rank, size)
            thread = ThreadContext(
                team=ThreadGroup(),
                group=ThreadGroup(rank=place, size=size, counters=counters[group * size :]),
                ops=self._ops[rank],
                work=self._workspaces[group],
                parts=parts[place],
            )
            blocks, segments = partition.updates(rank, threads), partition.segments
            sizes = [
                net.layers[l].shape[-1] * (segments[b - 1, 1] - segments[a, 0])
                for l, a, b in blocks
            ]
            scratch = aligned_matrix(1, max(sizes, default=0), net.dtype)
            updates = np.array(blocks, np.int64).reshape(-1, 3)
            workers.append(
                WorkerState(
                    thread=thread, group=group, groups=groups, updates=updates, scratch=scratch
                )
            )
        self._workers[threads] = workers
        return workers

    def _new_workspace(self) -> Workspace:
        net, capacity, is_sparse = self._net, self._partition.capacity, self._is_sparse
        work = new_workspace(net, self.parameters, capacity, is_sparse, True)
        work.loss, work.loss_ceiling = kernel_address(net.dtype, net.loss), self._loss_ceiling
        *_, work.dropout, work.input_dropout, work.label_smoothing = self.regularization
        for layer, split in zip(work.layers, self._partition.splits, strict=True):
            if split:
                layer.split = split
                layer.second_half = aligned_matrix(capacity, layer.delta.shape[1], net.dtype)
        return work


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
