"""`Classifier` and `Regressor`: scikit-learn estimators that need no settings."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from fastmlp.data.dataset import Dataset
from fastmlp.data.table import as_column
from fastmlp.data.text import group_codes
from fastmlp.encoding.targets import Classes
from fastmlp.engine.threads import limit_threads
from fastmlp.errors import DataWarning, WidthError, preview
from fastmlp.files import PathLike
from fastmlp.locking import lock_of
from fastmlp.model import Model
from fastmlp.training.fit import fit
from fastmlp.training.history import History, Watcher
from fastmlp.training.progress import progress
from fastmlp.training.recipe import Recipe, loss_settings

_SETTINGS = ("hidden", "epochs", "learning_rate", "dropout", "weight_decay", "ensemble", "metric")


class _Estimator(BaseEstimator):
    _task: str
    recipe: str | Recipe | Mapping[str, Any]
    categorical: Sequence[str | int] | None
    callback: Watcher | None
    verbose: bool
    n_jobs: int | None
    random_state: Any
    model_: Model

    def _own_arguments(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """What this kind of estimator adds to the settings, and to the arguments of `fit`."""
        raise NotImplementedError

    def _threads(self) -> Any:
        return limit_threads(self.n_jobs)

    def _apply(self, method: Callable[..., NDArray[Any]], X: Any, *arguments: Any) -> NDArray[Any]:
        try:
            with self._threads():
                return method(self._fitted(), X, *arguments)
        except WidthError as error:  # in the words that scikit-learn's checks ask for
            raise WidthError(str(error).replace("the model", type(self).__name__)) from None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        """Train.

        Args:
            groups: A label for each row, such as its patient. No group is split between training
                and validation rows.
            X_val, y_val: Rows to choose the best epoch on, in place of a fraction of X.
        """
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        if (X_val is None) != (y_val is None):
            raise ValueError("give both X_val and y_val, or neither")
        settings, arguments = self._own_arguments()
        settings |= {name: getattr(self, name) for name in _SETTINGS}
        recipe: Any = self.recipe
        data = Dataset.from_arrays(
            X, y, self._task, () if self.categorical is None else self.categorical
        )
        data.weights = sample_weight
        if groups is not None:
            if np.shape(groups) != (data.rows,):
                raise ValueError(f"groups must have shape {(data.rows,)}, not {np.shape(groups)}")
            data.groups = group_codes(as_column(np.asarray(groups)))
        if isinstance(recipe, Mapping):
            recipe, settings = (
                "auto",
                {**recipe, **{k: v for k, v in settings.items() if v is not None}},
            )
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        with lock_of(self), self._threads(), progress(self.verbose, self.callback) as watcher:
            self.model_ = fit(
                data,
                recipe,
                settings,
                validation=None if X_val is None else (X_val, y_val),
                seed=int(seed),
                callback=watcher,
                **arguments,
            )
            names = getattr(X, "column_names", getattr(X, "columns", None))
            self.n_features_in_ = data.schema.width if names is None else len(names)
            self.__dict__.pop("feature_names_in_", None)
            if data.schema.names and all(
                isinstance(name, str)
                for name in list(names)  # type: ignore[arg-type]
            ):
                self.feature_names_in_ = np.array(names, object)
        self._warn_of_left_out()
        return self

    def _warn_of_left_out(self) -> None:
        schema = self.model_.schema
        lost = {
            schema.name(at): why
            for at, why in schema.dropped.items()
            if why not in ("constant", "empty")
        }
        if lost:
            message = (
                f"left out {preview(lost)} as ids or free text; see left_out_, and categorical="
            )
            warnings.warn(message, DataWarning, stacklevel=3)

    def _fitted(self) -> Model:
        check_is_fitted(self, "model_")
        return self.model_

    @property
    def recipe_(self) -> Recipe:
        """Every setting that was used."""
        return Recipe(**self._fitted().training["recipe"])

    @property
    def left_out_(self) -> dict[str, str]:
        """The columns that the model ignores, each with the reason."""
        return self._fitted().left_out

    @property
    def history_(self) -> History:
        """The first network's curves. `model_.histories` has every network's."""
        return self._fitted().histories[0]

    def predict(self, X: Any) -> NDArray[Any]:
        """A label or number for each row, or a column for each of several targets."""
        return self._apply(Model.predict, X)

    def hidden_features(self, X: Any, layer: int = -1) -> NDArray[Any]:
        """A hidden layer's activations. An ensemble's networks stand side by side."""
        return self._apply(Model.hidden, X, layer)

    def save(self, path: PathLike) -> None:
        """Write a safetensors file that `fastmlp.load` and the command line read."""
        self._fitted().save(path)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.sparse = inputs.allow_nan = inputs.string = tags.target_tags.multi_output = True
        return tags


class Classifier(ClassifierMixin, _Estimator):
    """Classes, or several yes-or-no labels, from arrays, sparse matrices or data frames.

    Scaling, categories, dates, missing values and when to stop are all taken care of. A setting
    left as None is chosen from the data; `recipe_` tells what was used.

    Args:
        hidden: The units in each hidden layer.
        ensemble: How many networks to average. They train in parallel.
        metric: What the best epoch is chosen by: "loss", "accuracy", "balanced_accuracy", "f1" or
            "roc_auc".
        class_weight: "balanced", or a weight for each label. It multiplies `sample_weight`.
        recipe: "auto", "classic", a `Recipe`, or a dict of any of its fields to change in "auto".
        categorical: The names or positions of columns of numbers that stand for categories.
        callback: Called with a network's `History` after each of its epochs. True stops every
            network at that epoch.
        verbose: Show a progress bar.
        n_jobs: The most threads: -1 for all the cores, -2 for all but one. It does not change the result.
    """

    _task = "classify"

    def __init__(
        self,
        hidden: int | Sequence[int] | None = None,
        *,
        epochs: int | None = None,
        learning_rate: float | None = None,
        dropout: float | None = None,
        weight_decay: float | None = None,
        ensemble: int | None = None,
        metric: str | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        recipe: str | Recipe | Mapping[str, Any] = "auto",
        categorical: Sequence[str | int] | None = None,
        callback: Watcher | None = None,
        verbose: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.hidden, self.epochs, self.learning_rate = hidden, epochs, learning_rate
        self.dropout, self.weight_decay, self.ensemble = dropout, weight_decay, ensemble
        self.metric, self.class_weight, self.recipe = metric, class_weight, recipe
        self.categorical, self.callback, self.verbose = categorical, callback, verbose
        self.n_jobs, self.random_state = n_jobs, random_state

    def _own_arguments(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return {}, {"class_weight": self.class_weight}

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels in the order of `predict_proba`'s columns; for multilabel, their positions."""
        target = self._fitted().target
        return target.labels if isinstance(target, Classes) else np.arange(len(target.columns))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. Unlike in scikit-learn, labels may be numbers in an array of objects."""
        is_object = getattr(y, "dtype", None) == np.dtype(object)
        return super().score(X, np.array(y.tolist()) if is_object else y, sample_weight)

    def predict_proba(self, X: Any) -> NDArray[Any]:
        """A probability for each row and class."""
        return self._apply(Model.predict_proba, X)

    def predict_log_proba(self, X: Any) -> NDArray[Any]:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class Regressor(RegressorMixin, _Estimator):
    """One or several numbers, from arrays, sparse matrices or data frames.

    The arguments are `Classifier`'s, but for these:

    Args:
        metric: "loss", "rmse", "mae" or "r2".
        loss: "squared_error", "absolute_error", "huber", "quantile" or "poisson".
        quantile: For that loss, the share of targets that should lie below the prediction.
    """

    _task = "regress"

    def __init__(
        self,
        hidden: int | Sequence[int] | None = None,
        *,
        epochs: int | None = None,
        learning_rate: float | None = None,
        dropout: float | None = None,
        weight_decay: float | None = None,
        ensemble: int | None = None,
        metric: str | None = None,
        loss: str | None = None,
        quantile: float | None = None,
        recipe: str | Recipe | Mapping[str, Any] = "auto",
        categorical: Sequence[str | int] | None = None,
        callback: Watcher | None = None,
        verbose: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.hidden, self.epochs, self.learning_rate = hidden, epochs, learning_rate
        self.dropout, self.weight_decay, self.ensemble = dropout, weight_decay, ensemble
        self.metric, self.loss, self.quantile, self.recipe = metric, loss, quantile, recipe
        self.categorical, self.callback, self.verbose = categorical, callback, verbose
        self.n_jobs, self.random_state = n_jobs, random_state

    def _own_arguments(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return loss_settings(self.loss, self.quantile), {}
