"""The named matrices in a MAT file."""

from pathlib import Path
from typing import Any


def read_matrices(path: Path) -> dict[str, Any]:
    """The file's numeric variables, by name."""
    from scipy.io import loadmat

    with path.open("rb") as file:
        try:
            variables = loadmat(file)
        except Exception as error:  # SciPy raises a dozen types on damaged files
            raise ValueError(f"{path} is not a readable MAT file ({error})") from None
    return {
        name: value
        for name, value in variables.items()
        if hasattr(value, "dtype") and value.dtype.kind in "buif"
    }
