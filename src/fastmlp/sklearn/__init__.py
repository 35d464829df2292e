"""Replacements for scikit-learn's MLPClassifier and MLPRegressor. See docs/scikit-learn.md."""

from fastmlp.sklearn.classifier import MLPClassifier
from fastmlp.sklearn.regressor import MLPRegressor

__all__ = ["MLPClassifier", "MLPRegressor"]
