"""Plain records that Python fills in and kernels read, passed as one pointer.

Numba's own `jitclass` misses the disk cache, and `structref` counts references on every access.
A `Struct` is a block of 8-byte words; an array field holds an address, a shape and strides, while
the Python object keeps the array alive.
"""

import ctypes
import inspect
import operator
from array import array
from struct import pack_into
from typing import Annotated, Any, ClassVar, NamedTuple, get_args, get_origin

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
    unbox,
)
from numpy.typing import NDArray

from fastmlp.arrays import Array
from fastmlp.backend.jit.views import (
    Builder,
    Context,
    Signature,
    Value,
    Values,
    View,
    make_view,
    open_view,
)

WORD = ir.IntType(64)
_SPARE = 64  # bytes


def data_address(array: Array) -> int:
    """`array.ctypes.data`, in a tenth of the time. It is the first field of NumPy's C structure."""
    return ctypes.c_size_t.from_address(id(array) + object.__basicsize__).value


class _Array(NamedTuple):
    dimensions: int
    element: Any = None  # None stands for the network's own precision


Matrix = Annotated[Array, _Array(2)]
ByteMatrix = Annotated[NDArray[np.uint8], _Array(2, types.uint8)]
DoubleMatrix = Annotated[NDArray[np.float64], _Array(2, types.float64)]
IntegerMatrix = Annotated[NDArray[np.int64], _Array(2, types.int64)]
Floats = Annotated[Array, _Array(1)]
Doubles = Annotated[NDArray[np.float64], _Array(1, types.float64)]
Integers = Annotated[NDArray[np.int64], _Array(1, types.int64)]
ShortIntegers = Annotated[NDArray[np.int32], _Array(1, types.int32)]


class Struct:
    """Annotate fields as int, bool, float, slice, an array type above, a Struct or a list of Structs.

    Fields that are not set are zero or empty. Kernels may assign to numbers and arrays, but Python
    sees only its own assignments: results come back through the arrays' contents.
    """

    layout: ClassVar[dict[str, tuple[int, Any]]]
    _size: ClassVar[int]
    address: int

    def __init_subclass__(cls) -> None:
        cls.layout, cls._size = {}, 0
        for name, annotation in inspect.get_annotations(cls).items():
            cls.layout[name] = cls._size, annotation
            is_array = hasattr(annotation, "__metadata__")
            cls._size += 1 + (annotation is slice)
            cls._size += 2 * annotation.__metadata__[0].dimensions if is_array else 0

    def __init__(self, **fields: Any) -> None:
        # The spare cache lines keep a neighbouring allocation's writes away from these words.
        memory = bytearray(8 * self._size + 2 * _SPARE)
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory)) + _SPARE
        vars(self).update(_memory=memory, address=address)
        for name, value in fields.items():
            setattr(self, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        (at, annotation), held = self.layout[name], vars(self)
        words: tuple[float, ...]
        if isinstance(value, np.ndarray):
            words = data_address(value), *value.shape, *value.strides
        elif isinstance(value, list):
            table = held[f"_{name}_table"] = array("q", [len(value), *(s.address for s in value)])
            words = table.buffer_info()[:1]
        elif annotation is slice:
            words = value.start, value.stop
        else:
            words = (getattr(value, "address", value),)
        form = "d" if annotation is float else "q" * len(words)
        pack_into(form, held["_memory"], _SPARE + 8 * at, *words)
        held[name] = value


class _StructType(types.Type):
    def __init__(self, struct: type[Struct], precision: types.Type) -> None:
        self.struct, self.precision = struct, precision
        super().__init__(f"{struct.__name__}_{precision}")


class _ListType(types.Type):
    def __init__(self, item: types.Type) -> None:
        self.item = item
        super().__init__(f"list_of_{item}")


def numba_type(annotation: Any, precision: types.Type) -> Any:
    """Numba's type for an annotation, in a kernel that works at the given precision."""
    if hasattr(annotation, "__metadata__"):
        dimensions, element = annotation.__metadata__[0]
        return View(element or precision, dimensions)
    if get_origin(annotation) is list:
        return _ListType(numba_type(get_args(annotation)[0], precision))
    plain = {
        None: types.void,
        float: types.float64,
        int: types.int64,
        bool: types.int64,
        slice: types.slice2_type,
    }
    return plain.get(annotation) or _StructType(annotation, precision)


@register_model(_StructType)
@register_model(_ListType)
class _Pointer(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: types.Type) -> None:
        super().__init__(manager, kind, WORD.as_pointer())


@unbox(_StructType)
def _unbox(kind: _StructType, value: Any, c: Any) -> NativeValue:
    address = c.pyapi.object_getattr_string(value, "address")
    pointer = c.pyapi.long_as_voidptr(address)
    c.pyapi.decref(address)
    return NativeValue(c.builder.bitcast(pointer, WORD.as_pointer()))


@infer_getattr
class _Fields(AttributeTemplate):
    key = _StructType

    def generic_resolve(self, kind: _StructType, name: str) -> Value:  # type: ignore[override]
        return numba_type(kind.struct.layout[name][1], kind.precision)


def _word(builder: Builder, pointer: Value, at: int, llvm_type: ir.Type = WORD) -> Value:
    return builder.bitcast(builder.gep(pointer, [WORD(at)]), llvm_type.as_pointer())


@lower_getattr_generic(_StructType)
def _get(context: Context, builder: Builder, kind: _StructType, pointer: Value, name: str) -> Value:
    at, annotation = kind.struct.layout[name]
    field = numba_type(annotation, kind.precision)
    if annotation is slice:
        bounds = context.make_helper(builder, field)
        bounds.start, bounds.stop = (builder.load(_word(builder, pointer, at + i)) for i in (0, 1))
        bounds.step = WORD(1)
        return bounds._getvalue()
    if not isinstance(field, View):
        return builder.load(_word(builder, pointer, at, context.get_value_type(field)))
    data = builder.load(_word(builder, pointer, at, cgutils.voidptr_t))
    sizes = [builder.load(_word(builder, pointer, at + 1 + i)) for i in range(2 * field.ndim)]
    return make_view(context, builder, field, data, sizes[: field.ndim], sizes[field.ndim :])


@lower_setattr_generic(_StructType)
def _set(
    context: Context, builder: Builder, signature: Signature, arguments: Values, name: str
) -> None:
    (kind, given), (pointer, value) = signature.args, arguments
    at, annotation = kind.struct.layout[name]
    field = numba_type(annotation, kind.precision)
    values = [context.cast(builder, value, given, field)]
    if isinstance(field, View):
        data, shape, strides = open_view(context, builder, field, values[0])
        values = [data, *shape, *strides]
    for i, word in enumerate(values):
        builder.store(word, _word(builder, pointer, at + i, word.type))


@type_callable(len)
def _type_length(context: Context) -> Any:
    return lambda items: types.int64 if isinstance(items, _ListType) else None


@lower_builtin(len, _ListType)
def _length(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
    return builder.load(arguments[0])


@type_callable(operator.getitem)
def _type_item(context: Context) -> Any:
    return lambda items, index: items.item if isinstance(items, _ListType) else None


@lower_builtin(operator.getitem, _ListType, types.Integer)
def _item(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
    table, index = arguments
    address = builder.load(builder.gep(table, [builder.add(index, WORD(1))]))
    return builder.inttoptr(address, WORD.as_pointer())
