"""The named matrices in a MAT file: MATLAB's versions 4 to 7.3, and Octave's text."""

import io
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from fastmlp.engine import memory
from fastmlp.formats.raw import read_bytes


def read_matrices(path: Path, text: Collection[str] = ()) -> dict[str, Any]:
    """The file's numeric variables by name, and the character arrays named in `text`."""
    head = read_bytes(path, 128)
    if head.startswith(b"#"):
        return _from_octave(read_bytes(path).decode("latin-1"))
    if head.startswith(b"MATLAB 7.3"):
        return _from_hdf5(path)
    from scipy.io import loadmat

    memory.check_fits(f"Reading {path}", 3 * path.stat().st_size)
    try:
        variables = loadmat(path, appendmat=False, spmatrix=False)
    except MemoryError:
        raise
    except Exception as error:  # SciPy raises a dozen types on damaged files
        raise ValueError(f"it is not a readable MAT file ({error})") from None
    return {
        name: value
        for name, value in variables.items()
        if hasattr(value, "dtype") and value.dtype.kind in "buif" + "U" * (name in text)
    }


def _from_hdf5(path: Path) -> dict[str, Any]:
    import h5py

    matrices = {}
    with h5py.File(path, "r") as file:
        for name in file:
            # Links and external storage would read other files.
            item = file[name] if isinstance(file.get(name, getlink=True), h5py.HardLink) else None
            if (
                isinstance(item, h5py.Dataset)
                and item.dtype.kind in "buif"
                and not (item.external or item.is_virtual)
            ):
                memory.check_fits(f"Reading {name}", 2 * item.nbytes)
                if item.attrs.get("MATLAB_class") != b"char" and "MATLAB_empty" not in item.attrs:
                    matrices[name] = np.asarray(item).T  # MATLAB stores columns first
            elif item is not None and "MATLAB_sparse" in item.attrs and "data" in item:
                from scipy.sparse import csc_array

                data, rows, starts = (np.asarray(item[part]) for part in ("data", "ir", "jc"))
                matrix = csc_array(
                    (data, rows, starts), (int(item.attrs["MATLAB_sparse"]), len(starts) - 1)
                )
                matrix.check_format()
                matrices[name] = matrix
    return matrices


def _from_octave(text: str) -> dict[str, Any]:
    matrices = {}
    for block in text.replace("\r", "").split("# name: ")[1:]:
        name, _, rest = block.partition("\n")
        head = re.match(r"(#.*\n)*", rest)
        assert head is not None
        fields, body = (
            dict(re.findall(r"# (\w+): (.*)", head[0])),
            rest[head.end() :].replace("NA", "nan"),
        )
        kind = fields.get("type", "").removeprefix("global ")
        if (
            not re.fullmatch(r"(float |bool |u?int\d+ |sparse )?(matrix|scalar)", kind)
            or not body.strip()
        ):
            continue
        try:
            matrices[name] = _octave_matrix(kind, fields, body)
        except (ValueError, KeyError) as error:
            raise ValueError(f"the variable {name} is damaged or cut short ({error})") from None
    return matrices


def _octave_matrix(kind: str, fields: dict[str, str], body: str) -> Any:
    if "ndims" in fields:  # the shape, then a value on each line, columns first
        shape, _, values = body.partition("\n")
        dtype = "u1" if kind.startswith("uint8") else "f8"
        return np.loadtxt(io.StringIO(values), dtype).reshape(
            tuple(map(int, shape.split())), order="F"
        )
    numbers = np.loadtxt(io.StringIO(body), ndmin=2)
    size = int(fields.get("rows", 1)), int(fields.get("columns", 1))
    if kind.startswith("sparse"):
        from scipy.sparse import csr_array

        return csr_array((numbers[:, 2], tuple(numbers[:, :2].T.astype(int) - 1)), size)
    return numbers.reshape(size)
