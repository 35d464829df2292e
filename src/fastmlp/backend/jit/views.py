"""The arrays that kernels see: NumPy's, without negative indices or steps.

Numba's general indexing handles those at run time, which slows both the kernels and their
compilation. Here a slice only clamps to the array's end.
"""

import operator
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model

# What code generators pass around. Numba's own classes for the last two are barely annotated.
type Builder = ir.IRBuilder
type Value = ir.Value
type Values = Sequence[Value]
type Context = Any
type Signature = Any


class View(types.Array):
    def __init__(self, dtype: Any, ndim: int) -> None:
        super().__init__(dtype, ndim, "A", name=f"view_{dtype}_{ndim}")

    def copy(self, dtype: Any = None, ndim: Any = None, *_: Any, **__: Any) -> Any:
        return View(dtype or self.dtype, self.ndim if ndim is None else ndim)


register_model(View)(models.ArrayModel)


def advance(builder: Builder, pointer: Value, offset: Value) -> Value:
    """`pointer` moved by a number of bytes."""
    moved = builder.gep(builder.bitcast(pointer, cgutils.voidptr_t), [offset])
    return builder.bitcast(moved, pointer.type)


def make_view(
    context: Context, builder: Builder, kind: View, data: Value, shape: Values, strides: Values
) -> Value:
    """An array that borrows the memory at `data`."""
    members = context.data_model_manager[kind]
    view = context.get_value_type(kind)(None)

    def put(name: str, value: Any, *index: int) -> Any:
        return builder.insert_value(view, value, [members.get_field_position(name), *index])

    view = put("data", builder.bitcast(data, context.get_value_type(kind.dtype).as_pointer()))
    view = put("itemsize", cgutils.intp_t(kind.dtype.bitwidth // 8))  # type: ignore[attr-defined]
    for axis in range(kind.ndim):
        view = put("shape", shape[axis], axis)
        view = put("strides", strides[axis], axis)
    return view


def open_view(
    context: Context, builder: Builder, kind: View, view: Value
) -> tuple[Value, list[Value], list[Value]]:
    """An array's data pointer, shape and byte strides."""
    place = context.data_model_manager[kind].get_field_position
    shape, strides = (
        [builder.extract_value(view, [place(name), axis]) for axis in range(kind.ndim)]
        for name in ("shape", "strides")
    )
    return builder.extract_value(view, place("data")), shape, strides


@lower_builtin(operator.getitem, View, types.Integer)
@lower_builtin(operator.getitem, View, types.SliceType)
@lower_builtin(operator.getitem, View, types.BaseTuple)
def index_view(
    context: Context, builder: Builder, signature: Signature, arguments: Values
) -> Value:
    """An element of a view, or a part of it."""
    (kind, index_kind), (view, index) = signature.args, arguments
    data, shape, strides = open_view(context, builder, kind, view)
    indices = [(index_kind, index)]
    if isinstance(index_kind, types.BaseTuple):
        indices = list(zip(signature.args[1], cgutils.unpack_tuple(builder, index), strict=True))

    def smaller(a: Value, b: Value) -> Value:
        return builder.select(builder.icmp_signed("<", a, b), a, b)

    for axis, (part_kind, part) in reversed(list(enumerate(indices))):
        stride = strides[axis]
        if isinstance(part_kind, types.SliceType):
            stop = smaller(builder.extract_value(part, 1), shape[axis])
            start = smaller(builder.extract_value(part, 0), stop)
            shape[axis] = builder.sub(stop, start)
        else:
            start = context.cast(builder, part, part_kind, types.intp)
            del shape[axis], strides[axis]
        data = advance(builder, data, builder.mul(start, stride))
    if not shape:
        return builder.load(data)
    return make_view(context, builder, signature.return_type, data, shape, strides)
