"""Sharp steps where the target has them.

A rule such as "over 6 is ill" is what trees learn best and networks worst. So a small tree finds
such thresholds, and each becomes one more bin, between the two values on either side of it.
"""

import numpy as np

from fastmlp.arrays import Array

_CELLS = 100_000  # the tree sees a sample of about this many values
_MOST_CLASSES = 32
_LEAST_GAIN = 8  # bits over all the rows, or for numbers, halves of their variance


def find_steps(
    X: Array, numbers: list[int], categories: list[int], y_true: Array, most: int
) -> dict[int, Array]:
    """Up to `most` steps in all: for some of the numbers, rows of the values below and above one."""
    if not (most and numbers):
        return {}
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    every = 1 + len(X) // max(2000, _CELLS // (len(numbers) + len(categories)))
    X, columns = X[::every], []
    for at in numbers:
        values = X[:, at].astype(np.float64)
        is_missing = np.isnan(values)
        if is_missing.any():
            values[is_missing] = 0 if is_missing.all() else np.median(values[~is_missing])
        columns.append(values)
    for at in categories:  # whose commonest values come first
        columns += [X[:, at] == code for code in range(int(min(8, X[:, at].max())))]
    # Ranks keep every distinction when the tree narrows its input to float32.
    ranked = (np.unique(values, return_inverse=True) for values in columns)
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
    steps: dict[int, list[Array]] = {}
    for column, threshold in zip(found.feature.tolist(), found.threshold.tolist(), strict=True):
        if 0 <= column < len(numbers):
            steps.setdefault(numbers[column], []).append(distinct[column][int(threshold) :][:2])
    return {at: np.array(pairs) for at, pairs in steps.items()}
