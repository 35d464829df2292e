"""What scikit-learn's inspection tools ask of a fitted model. Only they cause it to be imported."""

from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from fastmlp.arrays import Array, TableLike
from fastmlp.encoding.targets import Classes, Numbers
from fastmlp.model import metrics
from fastmlp.model.parts import ModelParts


class FittedEstimator(ModelParts):
    """A trained model under scikit-learn's names."""

    def predict_values(self, X: TableLike, warn: bool = True) -> Array:
        raise NotImplementedError

    @property
    def classes_(self) -> Array:
        """The labels in the order of `predict_proba`'s columns; for multilabel, their positions."""
        target = self.target
        if isinstance(target, Numbers):
            raise AttributeError("a regression model has no classes_")
        return target.labels if isinstance(target, Classes) else np.arange(len(target.columns))

    @property
    def n_features_in_(self) -> int:
        """The number of columns, with those that it leaves out."""
        return self.schema.width

    @property
    def feature_names_in_(self) -> Array:
        """The columns' names."""
        if not self.schema.names:
            raise AttributeError("the model's columns have no names")
        return np.array(self.schema.names, object)

    def score(self, X: TableLike, y: TableLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy, or for regression R2."""
        y_pred, y_true = self.predict_values(X), self.target.encode(y)
        weights = np.ones(len(y_true)) if sample_weight is None else np.asarray(sample_weight)
        if isinstance(self.target, Numbers):
            return metrics.score("r2", y_pred, y_true, weights)
        sums = metrics.class_sums(y_pred, y_true, weights, self.target.decide(y_pred))
        return metrics.class_scores(sums)["accuracy"]

    def fit(self, *_: object, **__: object) -> NoReturn:
        """Refuse. scikit-learn takes only what has this method for an estimator."""
        raise TypeError("a Model is trained already; continue it with warm_start=model")

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags

        tags = Tags(None, TargetTags(required=True))
        tags.input_tags = InputTags(sparse=True, allow_nan=True, string=True)
        if isinstance(self.target, Numbers):
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        else:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags
