"""The training kernel's arguments for one batch size: the partition, with memory for each thread."""

import numpy as np

from fastmlp.arrays import Array
from fastmlp.backend import pool
from fastmlp.backend.aligned import aligned_matrix
from fastmlp.backend.architecture import Architecture
from fastmlp.backend.examples import Examples
from fastmlp.backend.jit.compiler import kernel_address
from fastmlp.backend.kernels.barrier import ThreadGroup
from fastmlp.backend.kernels.batches import Selection
from fastmlp.backend.kernels.panels import Ops
from fastmlp.backend.kernels.state import ThreadContext, Workspace
from fastmlp.backend.kernels.train import TrainArgs, WorkerState
from fastmlp.backend.partition import Partition, layer_parts
from fastmlp.backend.tuner import ThreadTuner
from fastmlp.backend.workspace import new_ops, new_workspace, prepare_for


class Plan:
    """For batches of one size, whose rows have so many `nonzeros` if they are sparse.

    `options` are the layers' `dropout`, and fields of each `Workspace`.
    """

    def __init__(
        self,
        net: Architecture,
        parameters: Array,
        batch_size: int,
        nonzeros: int | None,
        autocast: bool,
        options: dict[str, float],
    ) -> None:
        self._net, self._parameters, self._options = net, parameters, options
        self.key = batch_size, nonzeros, autocast
        self.partition = partition = Partition(net, batch_size, nonzeros)
        self.tuner = ThreadTuner(partition.work, partition.useful_threads)
        stored = partition.chunks * partition.stores_gradients
        self.args = TrainArgs(
            selection=Selection(),
            workers=[],
            batch_size=batch_size,
            chunks=partition.chunks,
            gradients=aligned_matrix(stored, net.offsets[-1], net.dtype),
            segments=partition.segments,
            losses=aligned_matrix(partition.chunks, 2, np.float64),
            regularization=np.zeros(len(partition.segments)),
        )
        self._workers: dict[int, list[WorkerState]] = {}  # for each number of threads
        self._workspaces: list[Workspace] = []
        self._ops: list[Ops] = []

    def prepare(self, threads: int, examples: Examples) -> None:
        """Make `args` ready for a call on so many threads."""
        if threads not in self._workers:
            self._workers[threads] = self._new_workers(threads)
        if self.args.workers is not self._workers[threads]:
            self.args.workers = self._workers[threads]
        for work in self._workspaces:
            prepare_for(work, examples)

    def _new_workers(self, threads: int) -> list[WorkerState]:
        net, partition, groups = self._net, self.partition, self.partition.count_groups(threads)
        self._workspaces += [self._new_workspace() for _ in range(len(self._workspaces), groups)]
        self._ops += [new_ops(self._workspaces[0]) for _ in range(len(self._ops), threads)]
        size, counters, workers = threads // groups, pool.new_counters(threads), []
        parts = layer_parts(net, partition.splits, partition.capacity, size)
        for rank, ops in enumerate(self._ops[:threads]):
            group, place = divmod(rank, size)
            own = ThreadGroup(rank=place, size=size, counters=counters[group * size :])
            thread = ThreadContext(world=ThreadGroup(), group=own, ops=ops, parts=parts[place])
            thread.work, runs = self._workspaces[group], partition.updates(rank, threads)
            worker = WorkerState(thread=thread, group=group, groups=groups)
            worker.updates = np.array(runs, np.int64).reshape(-1, 3)
            largest = max((partition.run_size(*run) for run in runs), default=0)
            worker.scratch = aligned_matrix(1, largest, net.dtype)
            workers.append(worker)
        return workers

    def _new_workspace(self) -> Workspace:
        net, capacity, (_, nonzeros, autocast) = self._net, self.partition.capacity, self.key
        work = new_workspace(net, self._parameters, capacity, bool(nonzeros), True, autocast)
        options = {**self._options, "loss": kernel_address(net.dtype, net.loss)}
        rates = [options.pop("dropout")] * len(net.layers)
        if net.layers[0].takes_indices:
            rates[0] = options.pop("input_dropout")
        for name, value in options.items():
            setattr(work, name, value)
        for layer, split, rate in zip(work.layers, self.partition.splits, rates, strict=True):
            layer.dropout = rate
            if split:
                layer.split, layer.second_half = (
                    split,
                    aligned_matrix(capacity, layer.delta.shape[1], net.dtype),
                )
        return work
