"""Loading a model: the classes that a model file may hold."""

from pathlib import Path

from fastmlp.data.images import ImageShape
from fastmlp.data.schema import (
    Categorical,
    Dropped,
    FileLayout,
    FreeText,
    Numeric,
    Schema,
    Temporal,
)
from fastmlp.data.sketch import Sketch
from fastmlp.encoding.columns import DateEncoder, NumberEncoder, OneHotEncoder
from fastmlp.encoding.encoders import MatrixEncoder, TableEncoder
from fastmlp.encoding.lookups import KeyLookup, LookupEncoder, NumberLookup
from fastmlp.encoding.targets import Classes, Multilabel, Numbers, OneHotClasses
from fastmlp.encoding.words import WordScores
from fastmlp.exports.migrations import BUILDERS
from fastmlp.files import PathLike
from fastmlp.model.history import History
from fastmlp.model.intervals import Intervals
from fastmlp.model.metadata import HeldOut, Quality, Training
from fastmlp.model.model import Model
from fastmlp.model.recipe import Recipe
from fastmlp.model.serialization import read_document

_CLASSES = {
    cls.__name__: cls
    for group in (
        (Model, ImageShape, Training, Recipe, History, Quality, HeldOut, Sketch, Intervals),
        (Schema, FileLayout, Numeric, Temporal, Categorical, FreeText, Dropped),
        (MatrixEncoder, TableEncoder, NumberEncoder, OneHotEncoder, DateEncoder),
        (LookupEncoder, NumberLookup, KeyLookup, WordScores),
        (Classes, OneHotClasses, Multilabel, Numbers),
    )
    for cls in group
}


def load(path: PathLike) -> Model:
    """Read a saved model, or a MAT file of Theta1, Theta2 and so on."""
    path = Path(path)
    with path.open("rb") as file:
        start = file.read(9)
    is_mat = start.startswith((b"MATLAB", b"# ")) or path.suffix.lower() == ".mat"
    if is_mat and start[8:] != b"{":  # where a safetensors file's header begins
        from fastmlp.exports.thetas import read_thetas

        return read_thetas(path)
    model = read_document(path, "model", lambda version: _CLASSES | BUILDERS.get(version, {}))
    if not isinstance(model, Model):
        raise ValueError(f"{path} is a damaged fastmlp model")
    return model
