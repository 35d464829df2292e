"""Sharp steps where the target has them.

A rule such as "over 6 is ill" is what trees learn best and networks worst. So a small tree finds
such thresholds, and each becomes one more bin of the piecewise-linear encoding, between the two
values on either side of it.
"""

import numpy as np

from fastmlp.arrays import Array, Features, to_dense
from fastmlp.encoding.columns import NumberEncoder, OneHotEncoder
from fastmlp.encoding.encoders import TableEncoder

_CELLS = 400_000  # the tree sees a sample of about this many values
_MOST_CLASSES = 32
_LEAST_GAIN = 8  # bits over all the rows, or for numbers, halves of their variance


def add_steps(encoder: TableEncoder, X: Features, y_true: Array, most: int) -> None:
    """Add the edges of up to `most` steps to an encoder's numbers."""
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    every = 1 + X.shape[0] // max(2000, _CELLS // len(encoder.parts))
    X = to_dense(X[::every])
    columns: list[tuple[NumberEncoder | None, Array]] = []
    for part in encoder.parts:
        values = X[:, part.position].astype(np.float64)
        if isinstance(part, OneHotEncoder):
            columns += [(None, values == code) for code in part.codes[:8]]
        else:
            number = part if isinstance(part, NumberEncoder) else part.time
            columns.append((number, np.where(np.isnan(values), number.centre, values)))
    # Ranks keep every distinction when the tree narrows its input to float32.
    ranked = (np.unique(values, return_inverse=True) for _, values in columns)
    distinct, ranks = zip(*ranked, strict=True)
    y = y_true[::every]
    if y.ndim == 1:
        tree, gain = DecisionTreeClassifier(criterion="entropy"), _LEAST_GAIN / len(y)
        # Its time grows with the classes, and it objects to many classes of a row or two.
        counts = np.bincount(y)
        commonest = np.argsort(-counts, kind="stable")[:_MOST_CLASSES]
        y = np.where((counts[y] > 2) & np.isin(y, commonest), y, -1)
    else:
        tree, gain = DecisionTreeRegressor(), _LEAST_GAIN / len(y) / 2
        if y.dtype != bool:  # no steps at outliers
            y = y.clip(*np.quantile(y, [0.06, 0.94], axis=0))
        y = (y - y.mean(axis=0)) / (y.std(axis=0) + 1e-300)
    tree.set_params(max_leaf_nodes=most + 1, min_impurity_decrease=gain, random_state=0)
    found = tree.fit(np.column_stack(ranks), y).tree_
    for column, threshold in zip(found.feature.tolist(), found.threshold.tolist(), strict=True):
        if column >= 0 and (owner := columns[column][0]) and len(owner.edges):
            owner.edges = np.union1d(owner.edges, distinct[column][int(threshold) :][:2])
