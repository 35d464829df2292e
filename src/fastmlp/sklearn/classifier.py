"""The drop-in for scikit-learn's MLPClassifier."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import expit, log_expit, log_softmax
from sklearn import neural_network
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import type_of_target, unique_labels

from fastmlp.arrays import Array, TableLike
from fastmlp.data.text import factorize_array
from fastmlp.locking import lock_of
from fastmlp.sklearn.base import BaseMLP


class MLPClassifier(ClassifierMixin, BaseMLP):
    """scikit-learn's `MLPClassifier` on fastmlp's backend: the same seed gives the same model.

    The parameters, methods and fitted attributes are scikit-learn's. Like it, this does not scale
    the data; `fastmlp.Classifier` does.
    """

    _parameter_constraints = neural_network.MLPClassifier._parameter_constraints
    classes_: Array
    _had_sparse_labels = False

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: int | np.random.RandomState | None = None,
        tol: float = 1e-4,
        verbose: int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
    ) -> None:
        self._store_parameters(locals())

    @available_if(BaseMLP._is_stochastic)
    def partial_fit(
        self,
        X: TableLike,
        y: TableLike,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> Self:
        """Train for one epoch on these rows. The first call needs all the `classes`."""
        with lock_of(self):
            known = getattr(self, "classes_", None)
            if classes is None and known is None:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            if known is None:
                self.classes_ = unique_labels(classes)
            elif classes is not None and not np.array_equal(known, np.unique(classes)):
                raise ValueError(
                    f"`classes={classes!r}` is not the same as on last call to partial_fit, was: {known!r}"
                )
            return self._fit(X, y, sample_weight, is_partial=True)

    def _targets(self, y: TableLike, is_partial: bool) -> tuple[Array, int, str]:
        kind = "multiclass" if y.ndim == 1 and y.dtype.kind in "biuU" else type_of_target(y, "y")
        if "multioutput" in kind:
            raise ValueError(f"Unknown label type: {kind}. Several outputs must each be 0 or 1.")
        if kind == "multiclass" and y.dtype.kind != "O":
            distinct, positions = factorize_array(y)
            present = np.array(distinct, y.dtype.newbyteorder("="))
        else:
            present, positions = unique_labels(y), None
        if not hasattr(self, "classes_"):
            self.classes_ = present
        elif self.warm_start and not is_partial and set(present) != set(self.classes_):
            raise ValueError(
                "warm_start can only be used where `y` has the same classes as in the previous "
                f"call to fit. Previously got {self.classes_}, `y` has {present}"
            )
        elif not set(present) <= set(self.classes_):
            raise ValueError(
                f"`y` has classes not in `self.classes_`: it has {present}, and those are {self.classes_}."
            )
        if kind == "multilabel-indicator":
            self._had_sparse_labels = sparse.issparse(y)
            return (y.toarray() if sparse.issparse(y) else y) != 0, y.shape[1], "logistic"
        count = len(self.classes_)
        find = self.classes_.searchsorted
        codes: Array = find(np.asarray(y)) if positions is None else find(present)[positions]
        return (codes, count, "softmax") if count > 2 else (codes, 1, "logistic")

    def _choose(self, H: Array) -> Array:
        """Class numbers, or for multilabel outputs a 0 or 1 for each."""
        if self.out_activation_ == "softmax":
            return H.argmax(axis=1)
        if H.shape[1] > 1:
            return (H > 0.5).astype(int)
        return (H[:, 0] > 0.5) * (len(self.classes_) - 1)

    def _validation_score(self, H: Array, y: Array, weights: Array | None) -> float:
        is_right = (self._choose(H) == y).reshape(len(y), -1).all(axis=1)
        return float(np.average(is_right, weights=weights))

    def predict(self, X: TableLike) -> Any:
        """The most likely class of each row, or for multilabel targets a 0 or 1 for each label."""

        def decide(H: Array) -> Array:
            chosen = self._choose(H)
            return self.classes_[chosen] if chosen.ndim == 1 else chosen

        labels = self._forward(X, then=decide)
        return sparse.csr_matrix(labels) if self._had_sparse_labels and labels.ndim == 2 else labels

    def predict_proba(self, X: TableLike) -> Array:
        """A column for each of `classes_`."""
        H = self._forward(X)
        if H.shape[1] > 1:
            return H
        both = np.empty((len(H), 2), H.dtype)
        both[:, :1], both[:, 1:] = 1 - H, H
        return both

    def predict_log_proba(self, X: TableLike) -> Array:
        """The logarithm of `predict_proba`, from the logits, so that it is never -inf."""

        def logarithm(Z: Array) -> Array:
            if self.out_activation_ == "softmax":
                return log_softmax(Z, axis=1)
            Z = Z if Z.shape[1] > 1 else np.hstack([-Z, Z])
            # Probabilities that round to 1 tie in `predict_proba`, so they must tie here too.
            return np.where(Z > 0, np.log(expit(abs(Z))), log_expit(Z))

        return self._forward(X, logits=True, then=logarithm)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
