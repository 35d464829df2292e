"""Conformal prediction intervals (Lei et al. 2018), normalised by a learned scale of the errors."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from fastmlp.arrays import Array, Features
from fastmlp.nn.network import Network

_ROWS_PER_BIN, _MOST_BINS = 400, 8
_FLOOR = 0.02  # of the mean error; added to each scale, so that none is near 0


def expected_sizes(networks: list[Network], inputs: Features, scaling: Array | None) -> Array:
    """The size of error to expect in each row, over the mean one. With no networks it is 1."""
    logits = [net.predictor.predict(inputs, len(net.layers) - 1, scaling) for net in networks]
    if not logits:
        return np.ones((1, 1))
    return np.exp(np.mean(logits, axis=0, dtype=np.float64).clip(max=20)) + _FLOOR


@dataclass(eq=False)
class Intervals:
    """The sizes of the validation rows' errors, each divided by the size that was expected there.

    Each range of the prediction is calibrated by itself, which is Mondrian conformal prediction.

    Attributes:
        networks: Their mean logit is the log of the expected size. With none, it is constant.
        edges: A column for each target, of the predictions at which one bin ends and the next begins.
        scores: For each target and then each bin, those ratios in order.
    """

    networks: list[Network]
    edges: Array
    scores: list[list[Array]]

    @classmethod
    def calibrate(cls, networks: list[Network], y_pred: Array, scores: Array) -> Self:
        """From the predictions and the ratios of rows that no network trained on."""
        bins = int(np.clip(len(scores) // _ROWS_PER_BIN, 1, _MOST_BINS))
        order = np.argsort(y_pred, axis=0, kind="stable")
        parts = [np.array_split(column, bins) for column in np.take_along_axis(scores, order, 0).T]
        starts = np.cumsum([len(part) for part in parts[0]])[:-1]
        edges = np.take_along_axis(y_pred, order[starts], 0)
        return cls(networks, edges, [[np.sort(part) for part in own] for own in parts])

    def quantiles(self, y_pred: Array, coverage: float) -> Array:
        """The ratio that covers this fraction of the rows with such a prediction."""
        if not 0 < coverage < 1:
            raise ValueError(f"the coverage must be above 0 and under 1; got {coverage}")
        rows = len(self.scores[0][-1])  # the smallest bin's
        if math.ceil((rows + 1) * coverage) > rows:
            raise ValueError(
                f"the model's validation rows support a coverage of at most {rows / (rows + 1):.4f}"
            )
        columns = []
        for predicted, edges, bins in zip(y_pred.T, self.edges.T, self.scores, strict=True):
            by_bin = np.array([own[math.ceil((len(own) + 1) * coverage) - 1] for own in bins])
            columns.append(by_bin[edges.searchsorted(predicted, "right")])
        return np.column_stack(columns)
