"""Running the prediction kernel, in constant working memory and from any number of threads."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlp.engine import layout, threads
from fastmlp.engine.data import Examples, Features, check_features, refuse_non_finite
from fastmlp.engine.layout import WORK_PER_CALL, Architecture, Density
from fastmlp.kernels.batches import Selection, Source
from fastmlp.kernels.infer import PREDICTIONS, Query, Reader, run_rows
from fastmlp.memory import in_blocks

_ROOM = 96  # rows in a workspace: whole tiles of every height
_WORK_PER_THREAD = 400_000  # counted as in `Architecture.row_cost`
_NO_LOSSES = np.empty(0)


class Predictor:
    """Predicts from the parameters as they are at each call."""

    def __init__(self, net: Architecture, parameters: NDArray[Any]) -> None:
        self._net, self._parameters = net, parameters
        self._dtype, self._inputs, self._outputs = net.dtype, net.sizes[0], net.sizes[-1]
        self._kernel = run_rows[net.dtype]
        self._few_rows = max(1, 2 * _WORK_PER_THREAD // net.row_cost)
        self._idle: list[Query] = []
        self._idle_sparse: list[Query] = []

    def quickly(self, X: Any) -> NDArray[Any] | None:
        """Predictions for a few finite rows in a plain array of the right type; otherwise None."""
        if type(X) is not np.ndarray or X.dtype is not self._dtype or X.ndim != 2:
            return None
        rows, columns = X.shape
        if columns != self._inputs or not 0 < rows <= self._few_rows or X.strides[1] != X.itemsize:
            return None
        out = np.empty((rows, self._outputs), self._dtype)
        query = self._take(1, None)
        finite = self._kernel(query, X, out, PREDICTIONS, *threads.ALONE)
        self._idle.append(query)
        return out if finite else None

    def __call__(
        self,
        X: Any,
        layer: int = PREDICTIONS,
        scaling: NDArray[Any] | None = None,
        then: Callable[[NDArray[Any]], NDArray[Any]] | None = None,
        offset: int = 0,
    ) -> NDArray[Any]:
        """Predictions, or the outputs of a layer: 0 is the first hidden one; the last gives logits.

        `then` is applied to each block of the result. `offset` is added to row numbers in errors.
        """
        X, dtype = check_features(X, self._inputs), self._dtype
        is_array = isinstance(X, np.ndarray)
        width = self._net.sizes[1:][layer]

        def block(rows: slice) -> NDArray[Any]:
            part = X if rows.stop - rows.start == X.shape[0] else X[rows]
            out = self._run(Features(self._net, part, scaling), layer, offset + rows.start)[0]
            return then(out) if then else out

        if is_array and X.dtype in (dtype, np.uint8) and X.strides[1] == X.itemsize:
            copied = 0
        else:
            copied = self._inputs if is_array else 3 * (1 + X.nnz // max(X.shape[0], 1))
        if not copied and then is None:
            return block(slice(0, X.shape[0]))
        return in_blocks(X.shape[0], 8 * (copied + width), block)

    def score(self, examples: Examples) -> tuple[NDArray[Any], float]:
        """Predictions, and their mean loss."""
        examples.check_fits(self._net)
        out, loss = self._run(examples, PREDICTIONS, 0, scored=True)
        return out, loss / examples.total_weight

    def _run(
        self, features: Features, layer: int, offset: int, scored: bool = False
    ) -> tuple[NDArray[Any], float]:
        out, loss = np.empty((features.rows, self._net.sizes[1:][layer]), self._dtype), 0.0
        row_cost = layout.as_worked(self._net, features.density).row_cost
        step = max(_ROOM, WORK_PER_CALL // row_cost)
        for top in range(0, len(out), step):
            rows = out[top : top + step]
            pieces = -(-len(rows) // _ROOM)
            count = threads.count_for(len(rows) * row_cost // _WORK_PER_THREAD, pieces)
            query = self._take(count, features.density)
            for reader in query.readers:
                reader.work.layers[0].has_zeros = features.has_zeros
            own, query.chosen.source, query.first = query.chosen.source, features.source, top
            query.losses = np.zeros(pieces if scored else 0)
            finite = threads.run(self._kernel, (query, features.source.values, rows, layer), count)
            loss += float(query.losses.sum())
            query.chosen.source, query.first, query.losses = own, 0, _NO_LOSSES
            (self._idle_sparse if features.density else self._idle).append(query)
            if not finite:
                refuse_non_finite("X", features.X, self._dtype, offset)
        return out, loss

    def _take(self, count: int, density: Density | None) -> Query:
        """A query that no other caller has, with tools for `count` threads."""
        try:
            query = (self._idle_sparse if density else self._idle).pop()
        except IndexError:
            query = Query(chosen=Selection(source=Source()), readers=[])
        while len(query.readers) < count:
            work = layout.workspace(self._net, self._parameters, _ROOM, density is not None)
            team, alone = layout.seat(self._dtype), layout.seat(self._dtype)
            query.readers = [*query.readers, Reader(team=team, alone=alone, work=work)]
        if density:
            for reader in query.readers:
                layout.make_room(reader.work, density)
        return query
