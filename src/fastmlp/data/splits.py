"""Setting rows aside: at random, by whole groups, or by time."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmlp.arrays import Array, Indices
from fastmlp.data.dataset import Dataset
from fastmlp.data.sampling import class_codes
from fastmlp.errors import check_range

_MOST_HELD_OUT = 5000  # by default; more would cost training rows and sharpen the score little


class Split(NamedTuple):
    """Rows not to train on, and those of them to score. Large data scores only rows in its sample."""

    excluded: Indices
    scored: Indices

    def train_rows(self, rows: int) -> Indices:
        """The others, of so many."""
        return np.delete(np.arange(rows), self.excluded)


def splits_of(data: Dataset, fraction: float, count: int, seed: int) -> list[Split]:
    """Splits that keep the classes, or ranges of the target, in proportion."""
    y = data.y.reshape(data.rows, -1) if data.task == "regress" else class_codes(data.y)
    return split_rows(data, y, fraction, count, seed, is_forward=True)


def usual_fraction(data: Dataset) -> float:
    """The fraction to hold out by default: a fifth, but at most 5,000 rows."""
    return min(0.2, _MOST_HELD_OUT / len(data.sampled_rows))


def hold_out(data: Dataset, fraction: float | None, seed: int) -> Split:
    """The rows that training never sees."""
    split = splits_of(data, usual_fraction(data) if fraction is None else fraction, 1, seed)[0]
    if (
        fraction != 0
        and not len(split.scored)
        and (data.groups is not None or data.times is not None)
    ):
        raise ValueError("no rows can be held out: there are too few different groups or times")
    return split


def split_rows(
    data: Dataset, y_true: Array, fraction: float, count: int, seed: int, is_forward: bool = False
) -> list[Split]:
    """`count` splits that each set aside a fraction of the rows, or of the sample of large data.

    Random splits are stratified, and overlap as little as they can. Groups stay whole. With times,
    each split sets aside the latest rows; or with `is_forward`, each an earlier period than the
    last, and trains only on what came before it. With both, it scores the late rows of some groups,
    and trains on the early rows of the others.
    """
    check_range("the held-out fraction", fraction, 0, 1)
    pool = data.sampled_rows
    if (data.groups is None and data.times is None) or not fraction:
        chosen = folds(strata_of(y_true[pool]), fraction, count, seed)
        return [Split(pool[held], pool[held]) for _, held in chosen]
    groups: Any = None if data.groups is None else np.unique(data.groups, return_inverse=True)[1]
    if (times := data.times) is None:
        chosen = folds(_strata_of_groups(groups, y_true), fraction, count, seed)
        masks = [[np.isin(groups, held)] * 2 for _, held in chosen]
    else:
        periods = range(count if is_forward else 1)
        starts = [np.inf, *(_start_of_latest(times, fraction * (k + 1)) for k in periods)]
        random, masks = np.random.default_rng(seed), []
        for k in periods if is_forward else [0] * count:
            is_late = times >= starts[k + 1]
            is_scored = is_late & (times < starts[k])
            if groups is not None:
                is_chosen = _choose_groups(groups, is_scored, ~is_late, fraction, random)
                is_late, is_scored = is_late | is_chosen, is_scored & is_chosen
            masks.append([is_late, is_scored])
    return [Split(np.flatnonzero(excluded), pool[scored[pool]]) for excluded, scored in masks]


def cross_fitting_folds(data: Dataset, count: int, seed: int) -> NDArray[np.intp]:
    """A fold for each row: at random, or one for each group, or for each period of time."""
    random = np.random.default_rng([seed, count])
    if data.groups is not None:
        groups = np.unique(data.groups, return_inverse=True)[1]
        return random.permutation(groups.max() + 1)[groups] % count
    if data.times is not None:
        return np.sort(data.times).searchsorted(data.times) * count // data.rows
    return random.permutation(data.rows) % count


def _strata_of_groups(groups: Any, y_true: Array) -> NDArray[np.integer]:
    """A group counts as its rarest class, or as its first row's target."""
    if y_true.ndim > 1:
        return strata_of(y_true[np.unique(groups, return_index=True)[1]])
    ranks = np.argsort(np.argsort(np.bincount(y_true), kind="stable"))
    rarest = np.full(groups.max() + 1, len(ranks))
    np.minimum.at(rarest, groups, ranks[y_true])
    return rarest


def _choose_groups(
    groups: Any, is_scored: Any, is_early: Any, fraction: float, random: np.random.Generator
) -> NDArray[np.bool_]:
    """The rows of as many groups with late rows as cost training about a fraction of its early ones."""
    candidates = random.permutation(np.unique(groups[is_scored]))
    costs = np.bincount(groups, is_early)[candidates]
    order = np.argsort(costs > 0, kind="stable")
    spent = costs[order].cumsum()
    is_affordable = (spent - costs[order] < fraction * is_early.sum()) & (spent < is_early.sum())
    return np.isin(groups, candidates[order][is_affordable])


def _start_of_latest(times: NDArray[np.float64], fraction: float) -> float:
    """The time from which about this fraction of the rows lie. Equal times stay together."""
    distinct, counts = np.unique(times, return_counts=True)
    later = counts[::-1].cumsum()[::-1] / len(times)
    return distinct[1 + abs(later[1:] - fraction).argmin()] if len(distinct) > 1 else np.inf


def folds(
    strata: NDArray[np.integer], fraction: float, count: int, seed: int
) -> list[tuple[Indices, Indices]]:
    """Rows to train on and to set aside, `count` times. Every stratum keeps a row for training."""
    random, splits = np.random.default_rng(seed), list[tuple[Indices, Indices]]()
    while len(splits) < count:
        order = random.permutation(len(strata))
        order = order[np.argsort(strata[order], kind="stable")]
        _, starts, sizes = np.unique(strata[order], return_index=True, return_counts=True)
        # Evenly spaced rows of this order keep the strata in proportion.
        places = np.arange(len(order)) * fraction + 1e-9
        disjoint = int(1 / fraction + 1e-9) if fraction else count
        for fold in range(min(count - len(splits), disjoint)):
            is_held = (places + fold * fraction) % 1 < fraction
            is_held[starts[np.add.reduceat(is_held, starts, dtype=np.int64) == sizes]] = False
            splits.append((np.sort(order[~is_held]), np.sort(order[is_held])))
    return splits


def strata_of(y_true: Array) -> NDArray[np.integer]:
    """What a split should keep in proportion: the classes, or ranges of a numeric target."""
    if y_true.ndim == 1:
        return y_true
    totals = y_true.sum(axis=1) if y_true.dtype == bool else y_true[:, 0]
    ranks = np.argsort(np.argsort(totals, kind="stable"))
    return ranks * max(1, min(50, len(y_true) // 20)) // len(y_true)
