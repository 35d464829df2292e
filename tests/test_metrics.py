"""Our scores and splits, against scikit-learn's scores and their own promises."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as theirs

from fastmlp.data.splits import folds
from fastmlp.encoding.targets import Classes, Numbers
from fastmlp.model import metrics
from fastmlp.model.evaluation import Evaluation


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("classes", [2, 5])
def test_scores_of_classes(classes, is_weighted):
    random = np.random.default_rng(classes)
    counts, y = random.integers(1, 6, (300, classes)), random.integers(0, classes, 300)
    P = counts / counts.sum(axis=1, keepdims=True)  # with many ties
    ranked, weights = P if classes > 2 else P[:, 1], random.random(300) if is_weighted else None
    expected = {
        "accuracy": theirs.accuracy_score(y, P.argmax(1), sample_weight=weights),
        "balanced_accuracy": theirs.balanced_accuracy_score(y, P.argmax(1), sample_weight=weights),
        "f1": theirs.f1_score(y, P.argmax(1), average="macro", sample_weight=weights),
        "roc_auc": theirs.roc_auc_score(y, ranked, multi_class="ovr", sample_weight=weights),
        "average_precision": theirs.average_precision_score(y, ranked, sample_weight=weights),
        "log_loss": theirs.log_loss(y, P, sample_weight=weights),
    }
    assert {n: metrics.score(n, P, y, weights) for n in metrics.FOR_CLASSES} == pytest.approx(
        expected
    )
    parts = (
        Evaluation(Classes.of(y), P[rows], y[rows], 0, weights[rows] if is_weighted else None)
        for rows in (slice(70), slice(70, None))
    )
    scores = Evaluation.merged(parts).scores
    assert scores == pytest.approx({name: expected[name] for name in scores})


def test_scores_of_numbers_and_labels():
    H, Y, weights = np.random.default_rng(0).random((3, 50, 3))
    for name, expected in (
        ("rmse", theirs.root_mean_squared_error),
        ("mae", theirs.mean_absolute_error),
        ("r2", theirs.r2_score),
    ):
        assert metrics.score(name, H, Y, weights[:, 0]) == pytest.approx(
            expected(Y, H, sample_weight=weights[:, 0])
        )
    assert metrics.score("accuracy", H, Y > 0.5) == theirs.accuracy_score(Y > 0.5, H > 0.5)
    assert metrics.score("f1", H, Y > 0.5) == pytest.approx(
        theirs.f1_score(Y > 0.5, H > 0.5, average="macro")
    )


@given(st.lists(st.integers(1, 60), min_size=1, max_size=6), st.integers(2, 10))
def test_folds_are_stratified_and_cover_each_row_once(sizes, count):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    splits = folds(groups, 1 / count, count, seed=0)
    for train, held in splits:
        assert sorted([*train, *held]) == list(range(len(groups)))
        assert set(groups[train]) == set(groups)
        assert (
            abs(np.bincount(groups[held], minlength=len(sizes)) - np.array(sizes) / count) < 1
        ).all()
    times = np.bincount(np.concatenate([held for _, held in splits]), minlength=len(groups))
    assert (times == (np.array(sizes)[groups] > 1)).all()


def test_a_table_of_rows_without_weight_is_refused():
    Y = np.array([[0.0], [1.0]])
    result = Evaluation(Numbers(["y"], np.zeros(1), np.ones(1)), Y, Y, 0.0, np.zeros(2))
    with pytest.raises(ValueError, match="all have a weight of 0"):
        result.table()
