"""The named matrices in a MAT file: MATLAB's versions 4 to 7.3, and Octave's text."""

import io
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fastmlp import memory
from fastmlp.io.source import read_bytes


def read_matrices(path: Path) -> dict[str, Any]:
    """The file's arrays of numbers or of text, by name. A struct's fields have names such as s.X."""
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
    return dict(pair for name, value in variables.items() for pair in _flattened(name, value))


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if not hasattr(value, "dtype"):
        return
    if value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _flattened(f"{name}.{field}", value[field].item())
    elif value.dtype.kind in "buifU":
        yield name, np.char.rstrip(value) if value.dtype.kind == "U" else value
    elif value.dtype == object and all(np.size(cell) <= 1 for cell in value.flat):  # a cell array
        cells = [np.asarray(cell).item() if np.size(cell) else None for cell in value.flat]
        if all(isinstance(cell, str | float | int | None) for cell in cells):
            yield name, np.array(cells, object).reshape(value.shape)


def _from_hdf5(path: Path) -> dict[str, Any]:
    import h5py

    def read(item: Any) -> Any:
        # Links and external storage would read other files, and `visititems` follows no links.
        if isinstance(item, h5py.Group):
            if "MATLAB_sparse" not in item.attrs or "data" not in item:
                return None
            from scipy.sparse import csc_array

            data, rows, starts = (np.asarray(item[part]) for part in ("data", "ir", "jc"))
            shape = int(item.attrs["MATLAB_sparse"]), len(starts) - 1
            matrix = csc_array((data, rows, starts), shape)
            matrix.check_format()
            return matrix
        if item.external or item.is_virtual or "MATLAB_empty" in item.attrs:
            return None
        memory.check_fits(f"Reading {item.name}", 2 * item.nbytes)
        array, kind = np.asarray(item).T, item.attrs.get("MATLAB_class")  # it stores columns first
        if kind == b"char":
            rows = array.reshape(len(array), -1)
            return np.array(["".join(map(chr, row)).rstrip() for row in rows])
        if kind == b"cell" and not item.name.startswith("/#"):
            cells = [read(item.file[reference]) for reference in array.flat]
            if all(cell is None or cell.size == 1 for cell in cells):
                items = [None if cell is None else cell.item() for cell in cells]
                return np.array(items, object).reshape(array.shape)
        return array if array.dtype.kind in "buif" else None

    def visit(name: str, item: Any) -> None:
        is_part = name.startswith("#") or "MATLAB_sparse" in item.parent.attrs
        if not is_part and (matrix := read(item)) is not None:
            matrices[name.replace("/", ".")] = matrix

    matrices: dict[str, Any] = {}
    with h5py.File(path, "r") as file:
        file.visititems(visit)
    return matrices


def _from_octave(text: str) -> dict[str, Any]:
    blocks = iter(text.replace("\r", "").split("# name: ")[1:])
    return dict(pair for block in blocks for pair in _octave_variable(block, blocks))


def _octave_variable(block: str, following: Iterator[str]) -> list[tuple[str, Any]]:
    """One variable's arrays. The fields of a struct and the elements of a cell array follow it."""
    name, _, rest = block.partition("\n")
    head = re.match(r"(#.*\n)*", rest)[0]  # type: ignore[index]
    fields, body = dict(re.findall(r"# (\w+): (.*)", head)), rest[len(head) :]
    kind = fields.get("type", "").removeprefix("global ")
    try:
        if kind.endswith("struct"):
            count = int(re.findall(r"# length: (\d+)", rest)[0])
            parts = [_octave_variable(next(following), following) for _ in range(count)]
            return [(f"{name}.{field}", array) for part in parts for field, array in part]
        if kind == "cell":
            sizes = body.split()[: int(fields["ndims"])] if "ndims" in fields else None
            shape = list(map(int, sizes or (fields["rows"], fields["columns"])))
            parts = [_octave_variable(next(following), following) for _ in range(math.prod(shape))]
            if any(len(part) != 1 or part[0][1].size != 1 for part in parts):
                return []
            cells = np.array([part[0][1].item() for part in parts], object)
            return [(name, cells.reshape(shape, order="F"))]
        if kind.endswith("string"):
            rows = re.findall(r"# length: \d+\n(.*)", rest)
            return [(name, np.array([row.rstrip() for row in rows]))]
        if re.fullmatch(r"(float |bool |u?int\d+ |sparse )?(matrix|scalar)", kind) and body.strip():
            return [(name, _octave_matrix(kind, fields, body.replace("NA", "nan")))]
    except (ValueError, LookupError, StopIteration) as error:
        raise ValueError(f"the variable {name} is damaged or cut short ({error})") from None
    return []


def _octave_matrix(kind: str, fields: dict[str, str], body: str) -> Any:
    if "ndims" in fields:  # the shape, then a value on each line, columns first
        shape, _, values = body.partition("\n")
        dtype = "u1" if kind.startswith("uint8") else "f8"
        numbers = np.loadtxt(io.StringIO(values), dtype)
        return numbers.reshape(tuple(map(int, shape.split())), order="F")
    numbers = np.loadtxt(io.StringIO(body), ndmin=2)
    size = int(fields.get("rows", 1)), int(fields.get("columns", 1))
    if kind.startswith("sparse"):
        from scipy.sparse import csr_array

        return csr_array((numbers[:, 2], tuple(numbers[:, :2].T.astype(int) - 1)), size)
    return numbers.reshape(size)
