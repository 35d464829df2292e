"""A data file as features and labels."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fastmlp.encoding.pictures import Picture
from fastmlp.errors import some
from fastmlp.engine.data import check_finite
from fastmlp.files import PathLike
from fastmlp.formats.mat import read_matrices


@dataclass
class Dataset:
    """Features, their labels if there are any, and the pictures' layout if they are pictures."""

    X: Any
    y: Any = None
    picture: Picture | None = None


def read_data(path: PathLike, labelled: bool = True) -> Dataset:
    """Read the arrays X and y from a MAT file."""
    matrices = read_matrices(Path(path))
    named = {name.lower(): matrix for name, matrix in matrices.items()}
    if "x" not in named or (labelled and "y" not in named):
        raise ValueError(f"{path} must hold arrays X and y; it has {some(matrices) or 'none'}")
    X, y = np.ascontiguousarray(named["x"]), named["y"].ravel() if labelled else None
    if y is not None:
        if len(y) != len(X):
            raise ValueError(f"{path} has {len(X)} rows in X but {len(y)} labels in y")
        check_finite("y", y, y.dtype)
    return Dataset(X, y, Picture.square(X.shape[1], "F"))
