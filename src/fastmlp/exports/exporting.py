"""Writing a model for other programs."""

from pathlib import Path

from fastmlp.errors import check_choice
from fastmlp.exports.thetas import write_thetas
from fastmlp.files import PathLike, atomic_write
from fastmlp.model.adapters import ModelLike, as_model


def export(model: ModelLike, path: PathLike) -> None:
    """Write a model as `.onnx`, or as a `.mat` of Thetas."""
    suffix, write = Path(path).suffix.lower(), write_thetas
    check_choice("the exported file's ending", suffix, (".onnx", ".mat"))
    if suffix == ".onnx":
        try:
            from fastmlp.exports.onnx_graph import write_onnx
        except ImportError:
            raise ValueError(
                'ONNX export needs onnx: install fastmlp with its extra, ".[onnx]"'
            ) from None
        write = write_onnx
    with atomic_write(path) as file:
        write(as_model(model), file)
