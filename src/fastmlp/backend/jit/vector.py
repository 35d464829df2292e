"""A number type as wide as the CPU's vector registers, so that kernels read like scalar maths.

Vectors support + - * / with each other and with numbers, negation, `abs`, < and >. They are
loaded from and stored to matrices with contiguous rows, and never touch memory past a row's end.
"""

import contextlib
import operator
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model, type_callable

from fastmlp.backend.jit import host
from fastmlp.backend.jit.primitives import Emitter, call, primitive
from fastmlp.backend.jit.structs import WORD
from fastmlp.backend.jit.views import Builder, Context, Signature, Value, Values, View, index_view

type Vector = Any
type Elementwise = Callable[..., Any]  # a function of vectors
INT = ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lanes = 8 * host.VECTOR_BYTES // dtype.bitwidth
        element = ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType()
        self.llvm = ir.VectorType(element, self.lanes)
        super().__init__(f"vector_{dtype}")


class _MaskType(types.Type):
    def __init__(self, vector: VectorType) -> None:
        self.vector, self.llvm = vector, ir.VectorType(ir.IntType(1), vector.lanes)
        super().__init__(f"mask_{vector.dtype}")


class _ColumnType(types.Type):
    """The column at which a vector starts, and the columns from there to the row's end."""

    llvm = ir.ArrayType(WORD, 2)


class _ColumnsType(types.SimpleIteratorType):
    """Points to the next column, the matrix's width, and the lanes in a vector."""

    llvm = WORD.as_pointer()


_COLUMN = _ColumnType("vector_column")


@register_model(_ColumnType)
@register_model(_ColumnsType)
@register_model(VectorType)
@register_model(_MaskType)
class _Register(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, kind.llvm)


def suffix(vector: ir.Type) -> str:
    """How LLVM spells a vector type in the names of its intrinsics."""
    return f"v{vector.count}{vector.element.intrinsic_name}"


def splat(builder: Builder, value: Value, lanes: int) -> Value:
    """`value` in every lane."""
    single = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, INT(0))
    return builder.shuffle_vector(single, single, ir.VectorType(INT, lanes)(None))


def _lanes_below(builder: Builder, count: Value, lanes: int) -> Value:
    numbers = ir.VectorType(INT, lanes)(list(range(lanes)))
    return builder.icmp_signed("<", numbers, splat(builder, builder.trunc(count, INT), lanes))


def load_some(b: Builder, pointer: Value, vector: ir.Type, count: Value) -> Value:
    """Load at most `count` lanes; the others are zero."""
    pointer, loaded = b.bitcast(pointer, vector.as_pointer()), cgutils.alloca_once(b, vector)
    with _masked(b, count, vector, lambda: b.store(b.load(pointer, align=1), loaded)) as mask:
        name = f"llvm.masked.load.{suffix(vector)}.p0"
        b.store(call(b, name, vector, pointer, INT(1), mask, vector(None)), loaded)
    return b.load(loaded)


def store_some(b: Builder, pointer: Value, value: Value, count: Value) -> None:
    """Store at most `count` lanes."""
    pointer = b.bitcast(pointer, value.type.as_pointer())
    with _masked(b, count, value.type, lambda: b.store(value, pointer, align=1)) as mask:
        name = f"llvm.masked.store.{suffix(value.type)}.p0"
        call(b, name, ir.VoidType(), value, pointer, INT(1), mask)


@contextlib.contextmanager
def _masked(
    b: Builder, count: Value, vector: ir.Type, unmasked: Callable[[], object]
) -> Iterator[Value]:
    """Masks are free with AVX-512. Elsewhere they are slow, and only a row's last vector needs one."""
    if host.HAS_MASKS:
        yield _lanes_below(b, count, vector.count)
        return
    with b.if_else(b.icmp_signed(">=", count, WORD(vector.count)), likely=True) as (whole, partial):
        with whole:
            unmasked()
        with partial:
            yield _lanes_below(b, count, vector.count)


def _vector_among(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, VectorType)), None)


def _as_vectors(emitter: Emitter, vector: VectorType, values: Values, kinds: Any) -> Values:
    builder = emitter.builder
    return [
        value
        if kind == vector
        else splat(builder, emitter.context.cast(builder, value, kind, vector.dtype), vector.lanes)
        for value, kind in zip(values, kinds, strict=True)
    ]


def _binary(functions: Any, emit: Any, compares: bool = False) -> None:
    def result(left: Any, right: Any) -> Any:
        vector = _vector_among(left, right)
        return _MaskType(vector) if vector and compares else vector

    def lower(context: Context, builder: Builder, signature: Signature, values: Values) -> Value:
        e = Emitter(context, builder, signature)
        return emit(builder, *_as_vectors(e, _vector_among(*e.types), values, e.types))

    for function in functions:
        type_callable(function)(lambda context: result)
        for other in VectorType, types.Number:
            lower_builtin(function, VectorType, other)(lower)
        lower_builtin(function, types.Number, VectorType)(lower)


def _unary(function: Any, emit: Any) -> None:
    type_callable(function)(lambda context: lambda x: _vector_among(x))
    lower_builtin(function, VectorType)(lambda context, builder, _, values: emit(builder, *values))


_FUSE = ("contract",)  # a multiplication and an addition may become one instruction
_binary([operator.add, operator.iadd], lambda b, x, y: b.fadd(x, y, flags=_FUSE))
_binary([operator.sub, operator.isub], lambda b, x, y: b.fsub(x, y, flags=_FUSE))
_binary([operator.mul, operator.imul], lambda b, x, y: b.fmul(x, y, flags=_FUSE))
_binary([operator.truediv], lambda b, x, y: b.fdiv(x, y))
_binary([operator.lt], lambda b, x, y: b.fcmp_ordered("<", x, y), compares=True)
_binary([operator.gt], lambda b, x, y: b.fcmp_ordered(">", x, y), compares=True)
_unary(operator.neg, lambda b, x: b.fneg(x))
_unary(abs, lambda b, x: call(b, f"llvm.fabs.{suffix(x.type)}", x.type, x))


def _vector_of(like: Any, *_: Any) -> VectorType:
    return VectorType(like.dtype)


@primitive(types.int64)
def lanes(e: Emitter, like: Value) -> Value:
    """How many numbers of a matrix's or vector's precision fit in a vector."""
    return WORD(_vector_of(e.types[0]).lanes)


@primitive(types.boolean)
def is_double(e: Emitter, like: Value) -> Value:
    """Whether a matrix or vector holds float64."""
    return cgutils.bool_t(e.types[0].dtype == types.float64)


@primitive(_vector_of)
def filled(e: Emitter, like: Value, value: Value) -> Value:
    """A vector of `value`, with the precision of a matrix or vector."""
    number = e.context.cast(e.builder, value, e.types[1], e.result.dtype)
    return splat(e.builder, number, e.result.lanes)


@primitive(_vector_of)
def load(e: Emitter, matrix: Value, row: Value, column: Value) -> Value:
    """The vector that starts at `matrix[row, column]`, with zeros past the row's end."""
    left = e.builder.sub(e.matrix(0, matrix)[1][1], column)
    return load_some(e.builder, e.element(0, matrix, row, column), e.result.llvm, left)


@primitive(_vector_of)
def load_bytes(e: Emitter, like: Value, matrix: Value, row: Value, column: Value) -> Value:
    """As `load`, from a matrix of bytes, at the precision of `like`."""
    left = e.builder.sub(e.matrix(1, matrix)[1][1], column)
    narrow = ir.VectorType(ir.IntType(8), e.result.lanes)
    loaded = load_some(e.builder, e.element(1, matrix, row, column), narrow, left)
    return e.builder.uitofp(loaded, e.result.llvm)


@primitive(types.void)
def store(e: Emitter, matrix: Value, row: Value, column: Value, value: Value) -> None:
    """Write a vector from `matrix[row, column]` on, up to the row's end."""
    left = e.builder.sub(e.matrix(0, matrix)[1][1], column)
    store_some(e.builder, e.element(0, matrix, row, column), value, left)


@primitive(_ColumnsType("vector_columns", _COLUMN))
def columns(e: Emitter, matrix: Value) -> Value:
    """A matrix's columns, a vector at a time: in `for j in columns(A)`, `A[i, j]` is a vector.

    So is `B[i, j]`, of any matrix that is at least as wide.
    """
    words = WORD(0), e.matrix(0, matrix)[1][1], WORD(_vector_of(e.types[0]).lanes)
    state = cgutils.alloca_once_value(e.builder, cgutils.pack_array(e.builder, words))
    return e.builder.bitcast(state, WORD.as_pointer())


@lower_builtin("iternext", _ColumnsType)
@iternext_impl(RefType.UNTRACKED)
def _next_column(
    context: Context, b: Builder, signature: Signature, values: Values, result: Any
) -> None:
    column, width, step = (b.load(b.gep(values[0], [WORD(i)])) for i in range(3))
    result.set_valid(b.icmp_signed("<", column, width))
    result.yield_(cgutils.pack_array(b, [column, b.sub(width, column)]))
    b.store(b.add(column, step), values[0])


def _is_vector(index: Any) -> bool:
    return isinstance(index, types.Tuple) and _COLUMN in index.types


type_callable(operator.getitem)(lambda _: lambda A, at: _vector_of(A) if _is_vector(at) else None)
type_callable(operator.setitem)(lambda _: lambda A, at, x: types.void if _is_vector(at) else None)


@lower_builtin(operator.getitem, View, types.Tuple)
@lower_builtin(operator.setitem, View, types.Tuple, VectorType)
def _load_or_store(context: Context, b: Builder, signature: Signature, values: Values) -> Value:
    if not _is_vector(signature.args[1]):
        return index_view(context, b, signature, values)
    e, (row, at) = Emitter(context, b, signature), cgutils.unpack_tuple(b, values[1])
    column, left = cgutils.unpack_tuple(b, at)
    pointer = e.element(0, values[0], row, column)
    if len(values) == 2:
        return load_some(b, pointer, e.result.llvm, left)
    return store_some(b, pointer, values[2], left)


@primitive(lambda like, count: _MaskType(_vector_of(like)))
def first_lanes(e: Emitter, like: Value, count: Value) -> Value:
    """A condition for `where` that holds in the first `count` lanes."""
    return _lanes_below(e.builder, count, e.result.llvm.count)


@primitive(lambda condition, yes, no: condition.vector)
def where(e: Emitter, condition: Value, yes: Value, no: Value) -> Value:
    """As `numpy.where`."""
    return e.builder.select(condition, *_as_vectors(e, e.result, (yes, no), e.types[1:]))


@primitive(_vector_of)
def sqrt(e: Emitter, x: Value) -> Value:
    """The square root of each lane."""
    return call(e.builder, f"llvm.sqrt.{suffix(x.type)}", x.type, x)


def emit_multiply_add(b: Builder, x: Value, y: Value, z: Value) -> Value:
    """Emit x * y + z, as one instruction where the CPU has it."""
    return call(b, f"llvm.fmuladd.{suffix(x.type)}", x.type, x, y, z)


@primitive(_vector_of)
def multiply_add(e: Emitter, x: Value, y: Value, z: Value) -> Value:
    """x * y + z, rounded exactly as a tile rounds it."""
    return emit_multiply_add(e.builder, x, y, z)


def _fold(builder: Builder, x: Value, combine: Any) -> Value:
    while (half := x.type.count // 2) >= 1:
        parts = (ir.VectorType(INT, half)(list(range(at, at + half))) for at in (0, half))
        x = combine(*(builder.shuffle_vector(x, x, part) for part in parts))
    return builder.extract_element(x, INT(0))


@primitive(lambda x: x.dtype)
def total(e: Emitter, x: Value) -> Value:
    """The sum of the lanes, added in a fixed order."""
    return _fold(e.builder, x, e.builder.fadd)


@primitive(lambda x: x.dtype)
def largest(e: Emitter, x: Value) -> Value:
    """The largest lane."""
    b = e.builder
    return _fold(b, x, lambda p, q: b.select(b.fcmp_ordered(">", p, q), p, q))


def _layout(kind: VectorType) -> tuple[int, int]:
    """The bits in a float's fraction, and its exponent's bias."""
    return (52, 1023) if kind.dtype == types.float64 else (23, 127)


def _integers(kind: VectorType, value: int) -> Value:
    return ir.VectorType(ir.IntType(kind.dtype.bitwidth), kind.lanes)(value)


@primitive(lambda x: types.UniTuple(x, 2))
def nearest_power_of_two(e: Emitter, x: Value) -> Value:
    """`(k, 2**k)` with k the integer nearest x. The extreme exponents give 0 and infinity."""
    b, kind = e.builder, e.types[0]
    fraction, bias = _layout(kind)
    # Adding 1.5 * 2**fraction rounds x and leaves k + bias in the low bits, on every CPU.
    magic = kind.llvm(1.5 * 2**fraction + bias)
    shifted = b.fadd(x, magic)
    power = b.shl(b.bitcast(shifted, _integers(kind, 0).type), _integers(kind, fraction))
    return e.context.make_tuple(b, e.result, [b.fsub(shifted, magic), b.bitcast(power, kind.llvm)])


@primitive(lambda x: types.UniTuple(x, 2))
def split_exponent(e: Emitter, x: Value) -> Value:
    """`(k, f)` with x = 2**k * f and f from 1 to 2, for positive x."""
    b, kind = e.builder, e.types[0]
    fraction, bias = _layout(kind)
    bits = b.bitcast(x, _integers(kind, 0).type)
    k = b.sub(b.lshr(bits, _integers(kind, fraction)), _integers(kind, bias))
    f = b.or_(b.and_(bits, _integers(kind, 2**fraction - 1)), _integers(kind, bias << fraction))
    return e.context.make_tuple(b, e.result, [b.sitofp(k, kind.llvm), b.bitcast(f, kind.llvm)])


@primitive(_vector_of)
def uniform_lanes(e: Emitter, like: Value, counter: Value) -> Value:
    """Numbers from 0 to 1: hashes of counter, counter + 1 and so on, by MurmurHash3's finaliser."""
    b, n = e.builder, e.result.lanes
    integers = ir.VectorType(INT, n)
    x = b.add(splat(b, b.trunc(counter, INT), n), integers(list(range(n))))
    for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35):
        x = b.mul(b.xor(x, b.lshr(x, integers(shift))), integers(factor))
    top = b.sitofp(b.lshr(x, integers(8)), e.result.llvm)
    return b.fmul(top, e.result.llvm(2.0**-24))


@primitive(types.int64)
def nonzero_lanes(e: Emitter, x: Value) -> Value:
    """A number whose bit i says that lane i is not zero."""
    bits = e.builder.fcmp_unordered("!=", x, x.type(None))
    return e.builder.zext(e.builder.bitcast(bits, ir.IntType(x.type.count)), WORD)


@primitive(types.void)
def nonzero_rows(e: Emitter, matrix: Value, column: Value, words: Value) -> None:
    """For a vector of columns, set bit i of `words[column]` where `matrix[i, column]` is not zero."""
    b, kind, rows = e.builder, _vector_of(e.types[0]), e.matrix(0, matrix)[1][0]
    wide = ir.VectorType(WORD, kind.lanes)
    bits = cgutils.alloca_once_value(b, wide(None))
    with cgutils.for_range(b, rows) as loop:
        pointer = e.element(0, matrix, b.sub(b.sub(rows, WORD(1)), loop.index), column)
        x = b.load(b.bitcast(pointer, kind.llvm.as_pointer()), align=1)
        is_set = b.zext(b.fcmp_unordered("!=", x, kind.llvm(None)), wide)
        b.store(b.or_(b.shl(b.load(bits), wide(1)), is_set), bits)
    b.store(
        b.load(bits), b.bitcast(b.gep(e.matrix(2, words)[0], [column]), wide.as_pointer()), align=1
    )


@primitive(types.int64)
def count_bits(e: Emitter, word: Value) -> Value:
    """How many are set."""
    return e.builder.ctpop(word)
