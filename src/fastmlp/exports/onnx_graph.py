"""A model as an ONNX graph: the encoding, every network, and the decoding. See docs/export.md."""

import itertools
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import DTypeLike
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from fastmlp.arrays import Array
from fastmlp.backend import MISSING_KEY, PAIR_FACTOR
from fastmlp.data.schema import Categorical, FreeText, Schema
from fastmlp.data.text import MISSING, Text
from fastmlp.encoding.columns import PIECE, SQUASH, DateEncoder, NumberEncoder, OneHotEncoder
from fastmlp.encoding.encoders import MatrixEncoder, TableEncoder
from fastmlp.encoding.lookups import KeyLookup, NumberLookup
from fastmlp.encoding.targets import Classes, Multilabel, Numbers, OneHotClasses
from fastmlp.model.model import Model
from fastmlp.nn.activations import ACTIVATIONS
from fastmlp.nn.losses import OUTPUTS
from fastmlp.nn.network import Network

DOUBLE = np.dtype(np.float64)


class _Graph:
    """`graph("Add", a, b)` adds a node and gives its result's name. Arrays become constants."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: list[ValueInfoProto] = []
        self.outputs: list[ValueInfoProto] = []
        self._names = (f"fastmlp/{number}" for number in itertools.count())

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self.constant(np.asarray(x)) for x in operands]
        self.nodes.append(helper.make_node(operator, names, [next(self._names)], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, array: Array) -> str:
        self.constants.append(numpy_helper.from_array(array, next(self._names)))
        return self.constants[-1].name

    def cast(self, x: str, dtype: DTypeLike) -> str:
        return self("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def input(self, name: str, dtype: DTypeLike, width: int) -> str:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, kind, ["rows", width]))
        return name

    def output(self, name: str, x: str, dtype: DTypeLike, *shape: int) -> None:
        name += "_" * any(name == given.name for given in self.inputs)
        self.nodes.append(helper.make_node("Identity", [x], [name]))
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.outputs.append(helper.make_tensor_value_info(name, kind, ["rows", *shape]))


def _matrix(g: _Graph, schema: Schema, encoder: MatrixEncoder, dtype: DTypeLike) -> str:
    x = g.input("X", dtype, schema.width)
    x = g("Gather", x, encoder.used, axis=1) if encoder.used else x
    if encoder.scaling is None:
        return x
    centre, scale = encoder.scaling.astype(dtype)
    return g("Mul", g("Sub", g("Where", g("IsNaN", x), centre, x), centre), scale)


def _number(g: _Graph, part: NumberEncoder, x: str) -> list[str]:
    is_missing = g("IsNaN", x)
    x = g("Where", is_missing, part.centre, x)
    z = g("Div", g("Sub", x, part.centre), part.spread)
    pieces = [g("Div", z, g("Sqrt", g("Add", g("Div", g("Mul", z, z), SQUASH**2), 1.0)))]
    if len(part.edges):
        bins = g("Clip", g("Div", g("Sub", x, part.edges[:-1]), np.diff(part.edges)), 0.0, 1.0)
        pieces.append(g("Sub", g("Mul", bins, 2 * PIECE), PIECE))
    return [*pieces, g.cast(is_missing, DOUBLE)] if part.has_missing else pieces


def _date(g: _Graph, part: DateEncoder, days: str) -> list[str]:
    pieces = _number(g, part.time, days)
    if part.periods:
        turns = g("Div", g("Where", g("IsNaN", days), part.time.centre, days), part.periods)
        turns = g("Sub", turns, g("Floor", turns))
        angles = g("Mul", g("Concat", turns, g("Add", turns, turns), axis=1), 2 * np.pi)
        pieces += [g("Sin", angles), g("Sin", g("Add", angles, np.pi / 2))]
    return pieces


def _codes(g: _Graph, kind: Categorical, text: str) -> str:
    # ONNX cannot fold case portably, so the table lists the likely spellings.
    known = [*kind.values, *MISSING, "NaN", "<NA>"]
    cases = str, str.lower, str.upper, str.title, str.capitalize
    keys = sorted({case(key) for key in known for case in cases})
    codes = kind.parse(Text(keys, np.arange(len(keys)))).astype(int).tolist()
    table = {"keys_strings": keys, "values_int64s": codes, "default_int64": -1}
    return g.cast(g("LabelEncoder", text, domain="ai.onnx.ml", **table), DOUBLE)


def _columns(g: _Graph, schema: Schema) -> dict[int, str]:
    """The graph's inputs, as each feature's column of `Schema.transform`."""
    if schema.is_numeric:
        whole = g.input("X", DOUBLE, schema.width)
        return {at: g("Gather", whole, [at], axis=1) for at in schema.features}
    columns = {}
    for at in schema.features:
        name, kind = (schema.names and schema.names[at]) or f"column_{at}", schema[at]
        if isinstance(kind, FreeText):
            raise ValueError(
                f"ONNX export cannot read the words of the text column {schema.name(at)!r}; "
                "train without that column"
            )
        is_text = isinstance(kind, Categorical)
        x = g.input(name, object if is_text else DOUBLE, 1)
        columns[at] = _codes(g, kind, x) if isinstance(kind, Categorical) else x
    return columns


def _table(g: _Graph, columns: dict[int, str], encoder: TableEncoder) -> list[str]:
    pieces = []
    for part in encoder.parts:
        x = columns[part.position]
        if isinstance(part, OneHotEncoder):
            pieces.append(g.cast(g("Equal", x, np.array(part.codes, DOUBLE)), DOUBLE))
        else:
            pieces += _number(g, part, x) if isinstance(part, NumberEncoder) else _date(g, part, x)
    return pieces


def _search(g: _Graph, keys: Array, x: str) -> str:
    """The last key that is not above each value, or the first: a binary search, written out."""
    table, count = g.constant(keys), len(keys)
    place = g.cast(g("Less", x, x), np.int64)  # zeros
    while count > 1:
        ahead = g("Add", place, np.int64(count // 2))
        place = g("Where", g("LessOrEqual", g("Gather", table, ahead), x), ahead, place)
        count -= count // 2
    return place


def _lookup(g: _Graph, columns: dict[int, str], part: NumberLookup | KeyLookup) -> str:
    x = columns[part.position]
    if isinstance(part, NumberLookup):
        if part.period:
            x = g("Mod", x, part.period, fmod=1)
            x = g("Where", g("Less", x, 0.0), g("Add", x, part.period), x)
        place = _search(g, part.knots[:-1], x)
        left, width = (g("Gather", table, place) for table in (part.knots, np.diff(part.knots)))
        fraction = g("Clip", g("Div", g("Sub", x, left), width), 0.0, 1.0)
        row = g("Add", g("Add", g.cast(place, DOUBLE), float(part.start)), fraction)
        return g("Where", g("IsNaN", x), float(part.missing), row)
    x = g("Where", g("IsNaN", x), MISSING_KEY, x)
    if part.other is not None:
        other = g("Where", g("IsNaN", columns[part.other]), MISSING_KEY, columns[part.other])
        x = g("Add", g("Mul", x, PAIR_FACTOR), other)
    place = _search(g, part.keys, x)
    place = g(
        "Where", g("Equal", g("Gather", part.keys, place), x), place, np.int64(len(part.keys))
    )
    return g.cast(g("Flatten", g("Gather", part.rows, place)), DOUBLE)


def _network(g: _Graph, net: Network, x: str, as_logits: bool = False) -> str:
    activations = [(layer.activation, ACTIVATIONS[layer.activation]) for layer in net.layers[:-1]]
    last = ACTIVATIONS["identity"] if as_logits else OUTPUTS[net.output].activation
    for layer, W, (name, activation) in zip(
        net.layers, net.weights, [*activations, (net.output, last)], strict=True
    ):
        if activation.onnx is None:
            raise ValueError(f"ONNX export does not know the activation of {name} units")
        x = activation.onnx(g, layer.to_onnx(g, x, W))
    return x


def _decode(g: _Graph, model: Model, H: str) -> None:
    target, outputs = model.target, model.networks[0].sizes[-1]
    if isinstance(target, Numbers):
        g.output("prediction", g("Add", g("Mul", H, target.scale), target.centre), DOUBLE, outputs)
        return
    if target.threshold is not None:
        raise ValueError("ONNX export cannot hold a threshold; apply it to the probabilities")
    labels = target.answers if isinstance(target, Multilabel | OneHotClasses) else target.labels
    labels = np.array(labels.tolist())
    labels = labels.astype(object) if labels.dtype.kind == "U" else labels
    if isinstance(target, Classes):
        H = g("Concat", g("Sub", 1.0, H), H, axis=1) if outputs == 1 else H
        labels = labels[np.eye(outputs, dtype=int)] if isinstance(target, OneHotClasses) else labels
        best = g("Gather", labels, g("ArgMax", H, axis=1, keepdims=0))
        g.output("prediction", best, labels.dtype, *labels.shape[1:])
        H = g("Max", H, 1e-30)
        H, outputs = g("Div", H, g("ReduceSum", H, [1])), len(labels)
    else:
        answers = g("Gather", labels, g.cast(g("Greater", H, 0.5), np.int64))
        g.output("prediction", answers, labels.dtype, outputs)
    g.output("probabilities", H, DOUBLE, outputs)


def write_onnx(model: Model, file: BinaryIO) -> None:
    """Write the whole model."""
    if sum(net.parameters.nbytes for net in model.networks) > 2 * 10**9:
        raise ValueError("an ONNX file cannot hold more than 2 GB of weights")
    g, encoder, dtype = _Graph(), model.encoder, model.networks[0].dtype
    if isinstance(encoder, MatrixEncoder):
        x = _matrix(g, model.schema, encoder, dtype)
    else:
        columns = _columns(g, model.schema)
        if isinstance(encoder, TableEncoder):
            pieces = _table(g, columns, encoder)
        else:
            pieces = [_lookup(g, columns, part) for part in encoder.parts]
        x = g.cast(g.cast(g("Concat", *pieces, axis=1), np.float32), dtype)
    outputs = [_network(g, net, x, as_logits=bool(model.blend)) for net in model.networks]
    if model.blend:
        outputs = [_network(g, model.blend, g("Concat", *outputs, axis=1))]
    total = g("Sum", *(g.cast(output, DOUBLE) for output in outputs))
    _decode(g, model, g("Div", total, float(len(outputs))))
    graph = helper.make_graph(g.nodes, "fastmlp", g.inputs, g.outputs, g.constants)
    versions = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
    proto = helper.make_model(graph, opset_imports=versions, ir_version=8, producer_name="fastmlp")
    file.write(proto.SerializeToString())
