"""Objects as a safetensors file, with their structure as JSON in its metadata. See docs/model-file.md.

Reading builds only the classes that the caller lists, from numbers and strings. It never runs code.
"""

import dataclasses
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
import xxhash

from fastmlp.arrays import Array
from fastmlp.files import PathLike, atomic_write
from fastmlp.nn.blend import Blend
from fastmlp.nn.embedding import Embedding, EmbeddingSum
from fastmlp.nn.layers import Dense
from fastmlp.nn.network import Network

VERSION = 2
_KEY, _CHECKSUM = "fastmlp", "xxh3_64"
_LAYERS = {layer.__name__: layer for layer in (Dense, Embedding, EmbeddingSum, Blend)}
type Builders = Mapping[str, Callable[..., object]]  # by the name of the kind that they build


def write_document(path: PathLike, kind: str, value: object) -> None:
    """Write a "model" or a "checkpoint"."""
    tensors: dict[str, Array] = {}
    text = json.dumps({"version": VERSION, kind: _pack(value, kind, tensors)}, default=str)
    content = safetensors.numpy.save(tensors, {_KEY: text, _CHECKSUM: _checksum(text, tensors)})
    with atomic_write(path) as file:
        file.write(content)


def read_document(path: Path, kind: str, builders: Callable[[int], Builders]) -> Any:
    """Read what `write_document` wrote, given the builders for each format version."""
    try:
        with safetensors.safe_open(path, "numpy") as opened:
            text, checksum = map((opened.metadata() or {}).get, (_KEY, _CHECKSUM))
            tensors = {name: opened.get_tensor(name) for name in (opened.keys() if text else ())}
    except (safetensors.SafetensorError, TypeError) as error:
        raise ValueError(f"{path} is not a fastmlp {kind}, or is cut short ({error})") from None
    if not text:
        raise ValueError(f"{path} is a safetensors file from another program, not a fastmlp {kind}")
    if checksum and checksum != _checksum(text, tensors):
        raise ValueError(f"{path} is a damaged fastmlp {kind}: its checksum does not match")
    try:
        document = json.loads(text)
        if document["version"] == VERSION and not checksum:
            raise LookupError("no checksum")
        if document["version"] <= VERSION and kind in document:
            return _unpack(document[kind], tensors, builders(document["version"]))
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise ValueError(f"{path} is a damaged fastmlp {kind} ({error!r})") from None
    if document["version"] <= VERSION:
        raise ValueError(f"{path} is a fastmlp file, but not a {kind}")
    raise ValueError(
        f"{path} has format version {document['version']}, and this fastmlp reads up to "
        f"{VERSION}; upgrade fastmlp"
    )


def _checksum(text: str, tensors: dict[str, Array]) -> str:
    hasher = xxhash.xxh3_64(text.encode())
    for name in sorted(tensors):
        hasher.update(tensors[name].tobytes())
    return hasher.hexdigest()


def _pack(value: Any, name: str, tensors: dict[str, Array]) -> Any:
    """`value` as JSON data. Arrays of numbers move to `tensors`, named by where they were."""

    def fields(kind: str, items: Mapping[str, object]) -> dict[str, Any]:
        return {kind: {key: _pack(item, f"{name}.{key}", tensors) for key, item in items.items()}}

    if isinstance(value, Network):
        kinds = set(map(type, value.layers))
        if others := sorted(kind.__name__ for kind in kinds - set(_LAYERS.values())):
            raise ValueError(f"a model file cannot hold {' or '.join(others)} layers")
        own = ("activation", "thetas") if kinds == {Dense} else ("layers", "parameters")
        names = own[0], "output", "loss_setting", own[1]
        return fields("Network", {name: getattr(value, name) for name in names})
    if dataclasses.is_dataclass(value):
        stored = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
        return fields(type(value).__name__, stored)
    if isinstance(value, dict):
        return fields("dict", value)
    if isinstance(value, list | tuple):
        return [_pack(item, f"{name}.{i}", tensors) for i, item in enumerate(value)]
    if isinstance(value, np.ndarray) and value.dtype.kind not in "buif":
        kind = "strings" if value.dtype.kind == "U" else "objects"
        return fields(kind, {"items": value.tolist()})
    if isinstance(value, np.ndarray):
        tensors[name] = np.ascontiguousarray(value)
        return {"tensor": {"name": name}}
    return value.item() if isinstance(value, np.generic) else value


def _unpack(data: Any, tensors: dict[str, Array], classes: Builders) -> Any:
    if isinstance(data, list):
        return [_unpack(item, tensors, classes) for item in data]
    if not isinstance(data, dict):
        return data
    ((kind, items),) = data.items()
    fields = {key: _unpack(item, tensors, classes) for key, item in items.items()}
    match kind:
        case "dict":
            return fields
        case "tensor":
            return tensors[fields["name"]]
        case "strings" | "objects":
            return np.array(fields["items"], str if kind == "strings" else object)
        case "Network" if "layers" in fields:
            return Network.restore(**fields)
        case "Network":
            return Network.from_thetas(**fields, dtype=fields["thetas"][0].dtype)
    return (_LAYERS.get(kind) or classes[kind])(**fields)
