"""An untrained model for some data: its recipe, its fitted encoder, and the shape of its networks."""

import numpy as np

from fastmlp.arrays import Array, Features, is_sparse, to_dense
from fastmlp.data.dataset import Dataset
from fastmlp.data.images import ImageShape, find_image_shape, has_pixel_values
from fastmlp.data.schema import FreeText, Schema
from fastmlp.data.splits import cross_fitting_folds
from fastmlp.data.table import Table
from fastmlp.encoding.encoders import Encoder, MatrixEncoder
from fastmlp.encoding.fitting import fit_matrix_encoder, fit_table_encoder
from fastmlp.encoding.layout import Layout, fit_lookups
from fastmlp.encoding.statistics import FOLDS
from fastmlp.encoding.targets import Classes, Multilabel, Numbers, Target
from fastmlp.errors import check_choice
from fastmlp.model import metrics
from fastmlp.model.metadata import Training
from fastmlp.model.model import Model
from fastmlp.model.recipe import Recipe, Settings, classic_recipe
from fastmlp.nn.losses import OUTPUTS
from fastmlp.training import auto
from fastmlp.training.fullbatch import one_blas_thread
from fastmlp.training.parametrizations import parametrize
from fastmlp.training.words import fit_words

_LARGE_CELLS = 5_000_000


def build_model(
    data: Dataset,
    y_true: Array,
    weights: Array | None,
    target: Target,
    base: str | Recipe,
    settings: Settings,
    seed: int,
) -> tuple[Model, Features, Layout | None]:
    """The model, the matrix of the data's sample, and the layout of any embedding table.

    y_true and the weights are the sample's. In that matrix the scores of text are out of fold.
    """
    settings, sample, schema = dict(settings), data.sample(), data.schema
    effort, fixed = settings.pop("effort", "default"), None
    if base != "auto":
        fixed = _fixed_recipe(base, target, effort).updated(settings)
    X = schema.transform(sample.table, warn=False)
    is_augmented = fixed.augment if fixed else settings.get("augment")
    shape = _shape_to_augment(data, X) if is_augmented else data.image_shape
    weights = np.ones(sample.rows) if weights is None else weights
    folds = cross_fitting_folds(sample, FOLDS, seed)
    if not (fixed.embedding if fixed else settings.get("embedding", True)):
        texts = [at for at, kind in schema.types.items() if isinstance(kind, FreeText)]
        schema = schema.drop(dict.fromkeys(texts, "free text, which needs an embedding"))
    output = fixed.output if fixed else settings.get("output")
    if isinstance(target, Numbers) and output and OUTPUTS[output].is_robust:
        # The encoding is fitted by least squares, which outliers would rule.
        y_true = y_true.clip(target.centre - 5 * target.scale, target.centre + 5 * target.scale)
    schema, words, scores = fit_words(sample.table, X, schema, target, y_true, weights, folds, seed)

    is_image = shape is not None or _are_pixels(X, schema)
    is_large = data.is_large or data.rows * schema.width > _LARGE_CELLS
    is_classic = base == "classic" and not (settings.get("bins") or settings.get("embedding"))
    schema, for_matrix = fit_matrix_encoder(X, schema, is_image, is_large, is_classic)
    columns = for_matrix.width if for_matrix else len(schema.features)
    size = data.rows, columns + sum(scorer.width for scorer in words)
    recipe = fixed or auto.choose(for_matrix, target, size, is_image, effort, settings)
    check_choice("output", recipe.output, outputs_for(type(target)))
    for member in (members := recipe.members):
        choices = metrics.FOR_NUMBERS if isinstance(target, Numbers) else metrics.FOR_CLASSES
        check_choice("metric", member.metric, ("loss", *choices))
    if recipe.augment and not for_matrix:
        raise ValueError("distortions need images whose pixels are finite and share one scale")

    encoder: Encoder
    layout = None
    if for_matrix:
        encoder = for_matrix
    elif recipe.embedding:
        X = np.hstack([X, *scores]) if words else to_dense(X)
        networks = [member for member in (recipe, *members) if not member.linear] or members
        encoder, layout = one_blas_thread()(fit_lookups)(
            X,
            schema,
            y_true,
            weights,
            folds,
            bins=max(member.bins for member in networks),
            steps=max(member.steps for member in networks),
            min_count=min(member.min_count for member in (recipe, *members)),
            statistics=any(member.statistics for member in networks),
            rows=data.rows,
        )
        encoder.words = words
    else:
        encoder = fit_table_encoder(to_dense(X), schema, y_true, recipe.bins, recipe.steps)
    if shape and (not isinstance(encoder, MatrixEncoder) or shape.height * shape.width != columns):
        shape = None  # the inputs are not the image's pixels
    outputs = len(target.labels if isinstance(target, Classes) else target.columns)
    net = parametrize(recipe, encoder.width, outputs, layout).empty()
    return Model(schema, encoder, [net], target, shape, Training(recipe)), X, layout


def outputs_for(kind: type[Target]) -> list[str]:
    """Classes may also be learned by least squares. Softmax allows only one label a row."""
    if kind is Numbers:
        return [name for name, loss in OUTPUTS.items() if loss.regression_name]
    names = [name for name, loss in OUTPUTS.items() if not loss.regression_name] + ["linear"]
    return [name for name in names if name != "softmax" or kind is not Multilabel]


def _shape_to_augment(data: Dataset, X: Features) -> ImageShape:
    is_dense = data.schema.is_numeric and not is_sparse(X)
    if is_dense and (shape := data.image_shape or find_image_shape(Table(X))):
        return shape
    raise ValueError(
        "distortions need images: give an array of (count, height, width), or --picture HxW"
    )


def _are_pixels(X: Features, schema: Schema) -> bool:
    if not schema.is_numeric or not schema.width:
        return False
    X = X[:: 1 + X.shape[0] // 200] if X.shape[1] < 10**5 else X[:0]
    table = Table(to_dense(X)).drop(schema.dropped)
    return bool(table.rows and (find_image_shape(table) or has_pixel_values(table.data)))


def _fixed_recipe(base: str | Recipe, target: Target, effort: str) -> Recipe:
    if effort != "default":
        raise ValueError("only the automatic recipe has an effort")
    if isinstance(base, Recipe):
        base.warn_if_partial()
        return base
    check_choice("recipe", base, ("auto", "classic"))
    return classic_recipe(isinstance(target, Numbers))
