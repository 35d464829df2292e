"""Prediction, in constant working memory and from any number of callers at once."""

from collections import defaultdict
from collections.abc import Callable
from typing import TypeGuard

import numpy as np

from fastmlp.arrays import Array, Features, refuse_non_finite
from fastmlp.backend import pool, threads
from fastmlp.backend.architecture import WORK_PER_CALL, Architecture
from fastmlp.backend.examples import Examples, check_features
from fastmlp.backend.jit.compiler import kernel_address
from fastmlp.backend.kernels.barrier import ThreadGroup
from fastmlp.backend.kernels.batches import Selection, Source
from fastmlp.backend.kernels.predict import PREDICTIONS, PredictArgs, predict_kernel
from fastmlp.backend.kernels.state import ThreadContext
from fastmlp.backend.partition import layer_parts
from fastmlp.backend.precision import bfloat16_layers, is_autocast_enabled
from fastmlp.backend.workspace import new_ops, new_workspace, prepare_for
from fastmlp.memory import in_blocks

_CAPACITY = 96  # rows in a workspace: whole tiles of every height
_WORK_PER_THREAD = 400_000
_Kind = tuple[bool, bool]
_PLAIN: _Kind = False, False
_NO_LOSSES = np.empty(0)


class Predictor:
    """Predicts from the parameters as they are at each call."""

    def __init__(self, net: Architecture, parameters: Array) -> None:
        self._net, self._parameters = net, parameters
        self._dtype, self._inputs, self._outputs = net.dtype, net.sizes[0], net.sizes[1:]
        self._kernel = predict_kernel[net.dtype]
        self._few_rows = max(1, 2 * _WORK_PER_THREAD // net.row_cost())
        # By whether the rows are sparse, and whether they are under autocast.
        self._idle: dict[_Kind, list[PredictArgs]] = defaultdict(list)

    def is_plain(self, X: object) -> TypeGuard[Array]:
        """Whether X is an array of some rows, with the network's own width and precision."""
        if type(X) is not np.ndarray or X.dtype is not self._dtype or X.ndim != 2:
            return False
        return len(X) > 0 and X.shape[1] == self._inputs

    def predict_few(self, X: object, layer: int = PREDICTIONS) -> Array | None:
        """As `predict` for a few finite rows in a plain array; otherwise None."""
        if not self.is_plain(X) or (rows := len(X)) > self._few_rows or X.strides[1] != X.itemsize:
            return None
        if is_autocast_enabled() and any(bfloat16_layers(self._net, rows)):
            return None
        out, idle = np.empty((rows, self._outputs[layer]), self._dtype), self._idle[_PLAIN]
        try:
            args = idle.pop()
        except IndexError:
            args = self._acquire(1, _PLAIN)
        is_finite = self._kernel(args, X, out, layer, pool.NO_COUNTERS, 0, 1, 0)
        idle.append(args)
        return out if is_finite else None

    def predict(
        self,
        X: Features,
        layer: int = PREDICTIONS,
        scaling: Array | None = None,
        then: Callable[[Array], Array] | None = None,
        first_row: int = 0,
    ) -> Array:
        """Predictions, or the outputs of a layer: 0 is the first hidden one; the last gives logits.

        `then` is applied to each block of the result. Errors count rows from `first_row`.
        """
        if scaling is None and (few := self.predict_few(X, layer)) is not None:
            return then(few) if then else few
        X, net = check_features(X, self._inputs), self._net

        def block(rows: slice) -> Array:
            part = X if rows.stop - rows.start == X.shape[0] else X[rows]
            examples = Examples(net.sizes, net.dtype, part, scaling=scaling)
            out = self._run(examples, layer, first_row + rows.start)[0]
            return then(out) if then else out

        if not isinstance(X, np.ndarray):
            copied = 3 * (1 + X.nnz // max(X.shape[0], 1))
        else:
            is_readable = X.dtype in (net.dtype, np.uint8) and X.strides[1] == X.itemsize
            copied = 0 if is_readable else self._inputs
        if not copied and then is None:
            return block(slice(0, X.shape[0]))
        return in_blocks(X.shape[0], 8 * (copied + self._outputs[layer]), block)

    def predict_and_loss(self, examples: Examples) -> tuple[Array, float]:
        """Predictions, and their mean loss."""
        examples.check_fits(self._net)
        out, loss = self._run(examples, PREDICTIONS, 0, kernel_address(self._dtype, self._net.loss))
        return out, loss / examples.total_weight

    def _run(
        self, examples: Examples, layer: int, first_row: int, loss: int = 0
    ) -> tuple[Array, float]:
        out, total = np.empty((examples.rows, self._outputs[layer]), self._dtype), 0.0
        row_cost, source = self._net.row_cost(examples.nonzeros), examples._source
        autocast = bool(is_autocast_enabled() and any(bfloat16_layers(self._net, len(out))))
        step, kind = max(_CAPACITY, WORK_PER_CALL // row_cost), (bool(examples.nonzeros), autocast)
        for top in range(0, len(out), step):
            rows = out[top : top + step]
            pieces = -(-len(rows) // _CAPACITY)
            count = min(threads.count_for(len(rows) * row_cost // _WORK_PER_THREAD), pieces)
            args = self._acquire(count, kind)
            for thread in args.threads:
                prepare_for(thread.work, examples)
                thread.work.loss = loss
            own, args.selection.source, args.first = args.selection.source, source, top
            args.losses = np.zeros(pieces if loss else 0)
            is_finite = pool.run(self._kernel, (args, source.values, rows, layer), count)
            total += float(args.losses.sum())
            args.selection.source, args.first, args.losses = own, 0, _NO_LOSSES
            self._idle[kind].append(args)
            if not is_finite:
                refuse_non_finite("X", examples.X, self._dtype, first_row)
        return out, total

    def _acquire(self, count: int, kind: _Kind) -> PredictArgs:
        """Arguments that no other caller has, with a workspace for each of `count` threads."""
        try:
            args = self._idle[kind].pop()
        except IndexError:
            flags = np.zeros(pool.MAX_THREADS, np.int64)
            args = PredictArgs(selection=Selection(source=Source()), threads=[], is_finite=flags)
        while len(args.threads) < count:
            work = new_workspace(self._net, self._parameters, _CAPACITY, kind[0], False, kind[1])
            thread = ThreadContext(
                world=ThreadGroup(),
                group=ThreadGroup(size=1),
                ops=new_ops(work),
                work=work,
                parts=layer_parts(self._net, (0,) * len(self._net.layers), _CAPACITY, 1)[0],
            )
            args.threads = [*args.threads, thread]
        return args
