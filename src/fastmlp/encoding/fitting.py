"""Choosing and fitting an encoder from training rows, as `Schema.transform` gives them."""

import re

import numpy as np

from fastmlp.arrays import Array, Features, check_finite, is_sparse, to_dense
from fastmlp.data.schema import Categorical, Numeric, Schema, Temporal
from fastmlp.data.text import normalize
from fastmlp.encoding.columns import ColumnEncoder, DateEncoder, NumberEncoder, OneHotEncoder
from fastmlp.encoding.encoders import MatrixEncoder, TableEncoder
from fastmlp.encoding.steps import find_steps
from fastmlp.errors import in_column

_MANY_COLUMNS, _VERY_MANY_COLUMNS = 48, 256
_WIDE = 1000  # a sparse matrix with more columns stays sparse
_FEW_CATEGORIES, _MOST_CATEGORIES = 20, 200
_MOST_PIECES = 600
_PIXEL_SPREAD = 0.3  # about that of pixels from 0 to 1
_SAMPLE = 4000  # rows, for statistics that need not be exact
_ID = re.compile(r"(?i:(.*[ _.-])?(id|index|key)|unnamed: 0|rownames|)|.*[a-z](Id|ID)")


def fit_matrix_encoder(
    X: Features, schema: Schema, is_image: bool, is_large: bool, is_classic: bool
) -> tuple[Schema, MatrixEncoder | None]:
    """The schema without the columns that are of no use, and the encoder unless the data is a table.

    It is no table if the columns are pixels, or share one scale and are too many or too long
    (`is_large`) to encode one by one. The classic recipe only centres and scales where it can,
    since that is all that a Theta file can express.
    """
    rows, width = X.shape
    if width == 0:
        raise ValueError(f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required.")
    is_too_large = width > _WIDE or (rows * width > 10**8 and not is_classic)
    if is_sparse(X) and not schema.types and is_too_large:
        return schema, _for_sparse(X)
    X = to_dense(X)
    ids = [at for at in schema.features if _is_id(X, at, schema)]
    schema = schema.drop(dict.fromkeys(ids, "looks like an id"))
    features, encoder = schema.features, None
    if features and schema.is_numeric:
        used = None if len(features) == width else features
        encoder = _linear(X if used is None else X[:, used]) if is_classic else None
        is_bulky = len(features) >= (_MANY_COLUMNS if is_large else _VERY_MANY_COLUMNS)
        if not encoder and (is_image or is_bulky):
            encoder = _on_one_scale(X if used is None else X[:, used], is_image)
        if encoder:
            encoder.used = used
            return schema, encoder
    schema = schema.drop({at: why for at in features if (why := _uselessness(X, at, schema))})
    if not schema.features:
        reasons = [f"{schema.name(at)}: {reason}" for at, reason in schema.dropped.items()]
        raise ValueError(f"no column is of use for learning ({'; '.join(reasons[:5])})")
    return schema, None


def fit_table_encoder(
    X: Array, schema: Schema, y_true: Array, bins: int, steps: int
) -> TableEncoder:
    """Each number is cut into up to `bins` pieces, and all of them get up to `steps` more."""
    bins = min(bins, min(_MOST_PIECES, len(X) // 3) // len(schema.features))
    categories = [at for at in schema.features if isinstance(schema[at], Categorical)]
    numbers = [at for at in schema.features if not isinstance(schema[at], Categorical)]
    thresholds, parts = find_steps(X, numbers, categories, y_true, steps), list[ColumnEncoder]()
    for at in schema.features:
        kind, values = schema[at], X[:, at].astype(np.float64)
        if isinstance(kind, Categorical):
            parts.append(OneHotEncoder(at, _common_codes(values, kind)))
            continue
        part = (DateEncoder if isinstance(kind, Temporal) else NumberEncoder).fit(at, values, bins)
        number = part.time if isinstance(part, DateEncoder) else part
        if at in thresholds and len(number.edges):
            number.edges = np.union1d(number.edges, thresholds[at])
        parts.append(part)
    return TableEncoder(parts)


def _is_id(X: Array, at: int, schema: Schema) -> bool:
    """A telling name is needed too: different whole numbers in every row can be a real feature."""
    if not schema.names or schema.width == 1 or not _ID.fullmatch(schema.names[at].strip()):
        return False
    kind, values = schema[at], X[:, at]
    if not isinstance(kind, Numeric) or kind.coerce:
        return False
    return (values == np.rint(values)).all() and len(np.unique(values)) == len(X) > 10


def _linear(X: Array) -> MatrixEncoder | None:
    """Complete numbers of about size 1 as they are, and others standardised."""
    size, width = max(float(X.max()), -float(X.min())), X.shape[1]
    if 0.1 <= size <= 4:
        return MatrixEncoder(width)
    if not np.isfinite(size):
        return None
    if pixels := width >= _MANY_COLUMNS and _on_one_scale(X, False):
        return pixels
    varies = X.min(axis=0) < X.max(axis=0)
    spreads = np.where(varies, X.std(axis=0, dtype=np.float64), np.inf)
    return MatrixEncoder(width, np.stack([X.mean(axis=0, dtype=np.float64), 1 / spreads]), size)


def _for_sparse(X: Features) -> MatrixEncoder:
    """One scale, which makes a typical row's length 1, unless columns differ hugely in size."""
    check_finite("X", X, np.dtype(np.float32))
    sizes = np.zeros(X.shape[1])
    np.maximum.at(sizes, X.indices, np.abs(X.data, dtype=np.float64))
    if not sizes.any():
        raise ValueError("every value of X is 0")
    typical = np.median(sizes[sizes > 0])
    units = np.where(abs(np.log10(sizes / typical + 1e-300)) < 2, typical, sizes)
    scale = np.divide(1, units, where=sizes > 0, out=sizes * 0)
    scale /= np.sqrt(np.square(X.data * scale[X.indices]).sum() / X.shape[0])
    scaling = np.stack([0 * scale, scale]).astype(np.float32)
    return MatrixEncoder(len(scale), scaling, float(sizes.max()))


def _on_one_scale(X: Array, is_image: bool) -> MatrixEncoder | None:
    """Centre each column and give all one scale, if they are measurements of one kind."""
    low, high = X.min(axis=0).astype(np.float64), X.max(axis=0).astype(np.float64)
    sizes = np.maximum(abs(low), abs(high))
    if not sizes.max() < 1e30 or not (ranges := high - low).any():  # also if values are missing
        return None
    varies, unit = ranges > 0, ranges.max()
    is_alike = np.median(ranges[varies]) >= unit / 3 and varies.sum() >= _MANY_COLUMNS
    fits_float32 = sizes[varies].max() < 1000 * unit and unit > 1e-25
    if not fits_float32 or not (is_alike or is_image):
        return None
    sample = X[:: 1 + len(X) // _SAMPLE].astype(np.float32)
    centres = sample.mean(axis=0, dtype=np.float64)
    sample -= centres.astype(np.float32)
    sample *= (varies / unit).astype(np.float32)
    variance = np.einsum("ij,ij->j", sample, sample).sum() / len(sample) / varies.sum()
    spread = unit * max(np.sqrt(variance), 0.01)
    scaling = np.stack([centres, varies * _PIXEL_SPREAD / spread]).astype(np.float32)
    return MatrixEncoder(X.shape[1], scaling, float(sizes[varies].max()))


def _uselessness(X: Array, at: int, schema: Schema) -> str | None:
    """The reason to leave a column out, if there is one."""
    with in_column(schema.name(at)):
        values = Numeric().parse(X[:, at])
    if np.isnan(values).all():
        return "empty"
    if values.min() == values.max():
        return "constant"
    if isinstance(schema[at], Categorical):
        counts = np.bincount(values[values >= 0].astype(np.intp), minlength=1)
        if counts.max() < 2 and not 0 < counts.sum() <= _FEW_CATEGORIES:
            return "no value occurs twice"
    return None


def _common_codes(values: Array, kind: Categorical) -> list[int]:
    counts = np.bincount(values[values >= 0].astype(np.intp)).tolist()
    present = [code for code, count in enumerate(counts) if count]
    present.sort(key=lambda code: (-counts[code], normalize(kind.values[code])))
    are_few = len(present) <= _FEW_CATEGORIES
    return [code for code in present[:_MOST_CATEGORIES] if counts[code] > 1 or are_few]
