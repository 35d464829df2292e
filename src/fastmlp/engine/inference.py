"""Running the prediction kernel, in constant working memory and from any number of threads."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlp.engine import layout, threads
from fastmlp.engine.data import check_features, refuse_non_finite, source_of
from fastmlp.engine.layout import Architecture
from fastmlp.kernels.batches import Source
from fastmlp.kernels.infer import PREDICTIONS, Query, Reader, run_rows

_ROOM = 96  # rows in a workspace: whole tiles of every height
_WORK_PER_THREAD = 400_000  # counted as in `Architecture.row_cost`
_WORK_PER_CALL = 1_600_000_000  # then Python gets a chance to see Ctrl-C
_BYTES_PER_CALL = 2**24  # bounds the copy of rows that cannot be read in place


class Predictor:
    """Predicts from the parameters as they are at each call."""

    def __init__(self, net: Architecture, parameters: NDArray[Any]) -> None:
        self._net, self._parameters = net, parameters
        self._dtype, self._inputs, self._outputs = net.dtype, net.sizes[0], net.sizes[-1]
        self._kernel = run_rows[net.dtype]
        self._row_cost = net.row_cost
        self._few_rows = max(1, 2 * _WORK_PER_THREAD // self._row_cost)
        self._idle: list[Query] = []

    def quickly(self, X: Any) -> NDArray[Any] | None:
        """Predictions for a few finite rows in a plain array of the right type; otherwise None."""
        if type(X) is not np.ndarray or X.dtype is not self._dtype or X.ndim != 2:
            return None
        rows, columns = X.shape
        if columns != self._inputs or not 0 < rows <= self._few_rows or X.strides[1] != X.itemsize:
            return None
        out = np.empty((rows, self._outputs), self._dtype)
        query = self._take(1)
        finite = self._kernel(query, X, out, PREDICTIONS, *threads.ALONE)
        self._idle.append(query)
        return out if finite else None

    def __call__(
        self, X: Any, layer: int = PREDICTIONS, scaling: NDArray[Any] | None = None
    ) -> NDArray[Any]:
        """Predictions, or the outputs of a layer: 0 is the first hidden one; the last gives logits."""
        X, dtype = check_features(X, self._inputs), self._dtype
        out = np.empty((X.shape[0], self._net.sizes[1:][layer]), dtype)
        step = _WORK_PER_CALL // self._row_cost
        if X.dtype not in (dtype, np.uint8) or X.strides[1] != X.itemsize:
            step = min(step, _BYTES_PER_CALL // (dtype.itemsize * self._inputs))
        for top in range(0, len(out), step := max(step, 1)):
            block, rows = X[top : top + step], out[top : top + step]
            count = threads.count_for(len(rows) * self._row_cost // _WORK_PER_THREAD, len(rows))
            query = self._take(count)
            query.source = source_of(block, dtype, scaling)
            values = vars(query.source).get("values", out[:0])
            finite = threads.run(self._kernel, (query, values, rows, layer), count)
            query.source = Source()
            self._idle.append(query)
            if not finite:
                refuse_non_finite("X", block, dtype, top)
        return out

    def _take(self, count: int) -> Query:
        """A query that no other caller has, with tools for `count` threads."""
        try:
            query = self._idle.pop()
        except IndexError:
            query = Query(source=Source(), readers=[])
        while len(query.readers) < count:
            work = layout.workspace(self._net, self._parameters, _ROOM, learns=False)
            team, alone = layout.seat(self._dtype), layout.seat(self._dtype)
            query.readers = [*query.readers, Reader(team=team, alone=alone, work=work)]
        return query
