"""`Classifier` and `Regressor`: scikit-learn estimators that need no settings."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from fastmlp.arrays import Array, TableLike
from fastmlp.backend import limit_threads
from fastmlp.data.dataset import Dataset
from fastmlp.data.table import as_column
from fastmlp.data.text import group_codes
from fastmlp.errors import DataWarning, WidthError, preview
from fastmlp.files import PathLike
from fastmlp.locking import lock_of
from fastmlp.model.history import History
from fastmlp.model.model import Model
from fastmlp.model.recipe import Recipe, Settings, check_fields, classic_recipe, loss_settings
from fastmlp.training.callbacks import Callback
from fastmlp.training.fit import fit
from fastmlp.training.progress import progress
from fastmlp.training.weighting import ClassWeight

_SETTINGS = (
    "activation",
    "batch_size",
    "hidden",
    "effort",
    "epochs",
    "learning_rate",
    "dropout",
    "weight_decay",
    "ensemble",
    "metric",
)


class _Estimator(BaseEstimator):
    _task: str
    recipe: str | Recipe | Settings
    categorical: Sequence[str | int] | None
    callback: Callback | None
    warm_start: bool | Model
    verbose: bool
    n_jobs: int | None
    random_state: int | np.random.RandomState | None
    model_: Model

    def _loss_settings(self) -> Settings:
        return {}

    def _apply(self, method: Callable[..., Any], X: TableLike, *arguments: Any) -> Any:
        try:
            with limit_threads(self.n_jobs):
                return method(self._fitted(), X, *arguments)
        except WidthError as error:  # in the words that scikit-learn's checks ask for
            raise WidthError(str(error).replace("the model", type(self).__name__)) from None

    def fit(
        self,
        X: TableLike,
        y: TableLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        X_val: TableLike = None,
        y_val: TableLike = None,
    ) -> Self:
        """Train.

        Args:
            groups: A label for each row, such as its patient. No group is split between training
                and validation rows.
            X_val, y_val: Rows to choose the best epoch on, in place of a fraction of X.
        """
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None")
        if (X_val is None) != (y_val is None):
            raise ValueError("give both X_val and y_val, or neither")
        given = {name: getattr(self, name) for name in _SETTINGS} | dict(self._loss_settings())
        recipe, settings = self.recipe, {k: v for k, v in given.items() if v is not None}
        if isinstance(recipe, Mapping):
            settings, recipe = {**recipe, **settings}, "auto"
        categorical = () if self.categorical is None else self.categorical
        data = Dataset.from_arrays(X, y, self._task, categorical)
        data.weights = sample_weight
        if groups is not None:
            if np.shape(groups) != (data.rows,):
                raise ValueError(f"groups must have shape {(data.rows,)}, not {np.shape(groups)}")
            data.groups = group_codes(as_column(np.asarray(groups)))
        start = self.warm_start if isinstance(self.warm_start, Model) else None
        start = getattr(self, "model_", start) if self.warm_start else None
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        with (
            lock_of(self),
            limit_threads(self.n_jobs),
            progress(self.verbose, self.callback) as callback,
        ):
            self.model_ = fit(
                data,
                recipe,
                settings,
                validation=None if X_val is None else (X_val, y_val),
                seed=int(seed),
                start=start,
                callback=callback,
                class_weight=getattr(self, "class_weight", None),
            )
            names = list(getattr(X, "column_names", getattr(X, "columns", ())))
            self.n_features_in_ = len(names) or data.schema.width
            self.__dict__.pop("feature_names_in_", None)
            if data.schema.names and all(isinstance(name, str) for name in names):
                self.feature_names_in_ = np.array(names, object)
        self._warn_of_left_out()
        return self

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. `recipe__FIELD` sets one field of the recipe."""
        names = [name for name in params if name.startswith("recipe__")]
        fields = {name.removeprefix("recipe__"): params.pop(name) for name in names}
        super().set_params(**params)
        if not fields:
            return self
        check_fields(fields)
        for name in fields.keys() & _SETTINGS:  # an argument would overrule the field
            setattr(self, name, None)
        if isinstance(self.recipe, Recipe):
            self.recipe = self.recipe.updated(fields)
        elif self.recipe == "classic":
            self.recipe = classic_recipe(self._task == "regress").updated(fields)
        else:
            self.recipe = {**(self.recipe if isinstance(self.recipe, Mapping) else {}), **fields}
        return self

    def _warn_of_left_out(self) -> None:
        schema = self.model_.schema
        harmless = ("constant", "empty")
        if lost := [schema.name(at) for at, why in schema.dropped.items() if why not in harmless]:
            message = f"left out {preview(lost)} as ids or free text"
            warnings.warn(f"{message}; see left_out_, and categorical=", DataWarning, stacklevel=3)

    def _fitted(self) -> Model:
        if not hasattr(self, "model_"):
            check_is_fitted(self, "model_")
        return self.model_

    @property
    def recipe_(self) -> Recipe:
        """Every setting that was used."""
        return self._fitted().recipe

    @property
    def left_out_(self) -> dict[str, str]:
        """The columns that the model ignores, each with the reason."""
        return self._fitted().left_out

    @property
    def history_(self) -> History:
        """The first network's curves. `model_.histories` has every network's."""
        return self._fitted().histories[0]

    def predict(self, X: TableLike) -> Array:
        """A label or number for each row, or a column for each of several targets."""
        return self._apply(Model.predict, X)

    @property
    def feature_importances_(self) -> Array:
        """For each column, its share of how far the predictions move when one column changes."""
        return self._fitted().feature_importances_

    def explain(self, X: TableLike, background: TableLike = None) -> Any:
        """Each column's Shapley value in each prediction or probability. See `Model.explain`."""
        return self._apply(Model.explain, X, background)

    def hidden_features(self, X: TableLike, layer: int = -1) -> Array:
        """A hidden layer's activations. An ensemble's networks stand side by side."""
        return self._apply(Model.hidden, X, layer)

    def save(self, path: PathLike) -> None:
        """Write a safetensors file that `fastmlp.load` and the command line read."""
        self._fitted().save(path)

    def __sklearn_tags__(self) -> Tags:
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
        effort: "fast" for exploring, "default", or "best", which may take ten times as long.
        ensemble: Average so many networks of one kind, in place of a blend of several kinds.
        metric: What the best epoch is chosen by: "loss", "accuracy", "balanced_accuracy", "f1",
            "roc_auc", "average_precision" or "log_loss".
        class_weight: "balanced", or a weight for each label. It multiplies `sample_weight`.
        recipe: "auto", "classic", a `Recipe`, or a dict of any of its fields to change in "auto".
            `set_params` and searches reach each field as `recipe__FIELD`.
        categorical: The names or positions of columns of numbers that stand for categories.
        callback: Called with a network's `History` after each of its epochs. True stops every
            network at that epoch.
        warm_start: True makes another `fit` continue the model on new rows. A `Model` is continued so.
        verbose: Show a progress bar.
        n_jobs: The most threads: -1 for all the cores, -2 for all but one. It does not change the result.
    """

    _task = "classify"

    def __init__(
        self,
        hidden: int | Sequence[int] | None = None,
        *,
        effort: str | None = None,
        activation: str | Sequence[str] | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        dropout: float | None = None,
        weight_decay: float | None = None,
        ensemble: int | None = None,
        metric: str | None = None,
        class_weight: ClassWeight = None,
        recipe: str | Recipe | Settings = "auto",
        categorical: Sequence[str | int] | None = None,
        callback: Callback | None = None,
        warm_start: bool | Model = False,
        verbose: bool = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.hidden, self.epochs, self.learning_rate = hidden, epochs, learning_rate
        self.dropout, self.weight_decay, self.ensemble = dropout, weight_decay, ensemble
        self.metric, self.class_weight, self.recipe = metric, class_weight, recipe
        self.categorical, self.callback, self.verbose = categorical, callback, verbose
        self.activation, self.batch_size, self.warm_start = activation, batch_size, warm_start
        self.effort, self.n_jobs, self.random_state = effort, n_jobs, random_state

    @property
    def classes_(self) -> Array:
        """The labels in the order of `predict_proba`'s columns; for multilabel, their positions."""
        return self._fitted().classes_

    def score(self, X: TableLike, y: TableLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy. Unlike in scikit-learn, labels may be numbers in an array of objects."""
        is_object = getattr(y, "dtype", None) == np.dtype(object)
        return super().score(X, np.array(y.tolist()) if is_object else y, sample_weight)

    def predict_proba(self, X: TableLike) -> Array:
        """A probability for each row and class."""
        return self._apply(Model.predict_proba, X)

    def with_threshold(self, threshold: float) -> Model:
        """The fitted model, but one that predicts the positive class from this probability on."""
        return self._fitted().with_threshold(threshold)

    def predict_log_proba(self, X: TableLike) -> Array:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class Regressor(RegressorMixin, _Estimator):
    """One or several numbers, from arrays, sparse matrices or data frames.

    The arguments are `Classifier`'s, but for these:

    Args:
        metric: "loss", "rmse", "mae" or "r2".
        loss: "squared_error", "absolute_error", "huber", "quantile" or "poisson".
        quantile: For that loss, the fraction of targets that should lie below the prediction.
    """

    _task = "regress"

    def __init__(
        self,
        hidden: int | Sequence[int] | None = None,
        *,
        effort: str | None = None,
        activation: str | Sequence[str] | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        dropout: float | None = None,
        weight_decay: float | None = None,
        ensemble: int | None = None,
        metric: str | None = None,
        loss: str | None = None,
        quantile: float | None = None,
        recipe: str | Recipe | Settings = "auto",
        categorical: Sequence[str | int] | None = None,
        callback: Callback | None = None,
        warm_start: bool | Model = False,
        verbose: bool = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.hidden, self.epochs, self.learning_rate = hidden, epochs, learning_rate
        self.dropout, self.weight_decay, self.ensemble = dropout, weight_decay, ensemble
        self.metric, self.loss, self.quantile, self.recipe = metric, loss, quantile, recipe
        self.categorical, self.callback, self.verbose = categorical, callback, verbose
        self.activation, self.batch_size, self.warm_start = activation, batch_size, warm_start
        self.effort, self.n_jobs, self.random_state = effort, n_jobs, random_state

    def _loss_settings(self) -> Settings:
        return loss_settings(self.loss, self.quantile)

    def predict_interval(self, X: TableLike, coverage: float = 0.9) -> Array:
        """Bounds that hold this fraction of new rows' targets: (rows, 2), or (rows, targets, 2)."""
        return self._apply(Model.predict_interval, X, coverage)
