"""Vector operations for resampling images of bytes, in float32."""

from llvmlite import ir
from numba.core import types

from fastmlp.backend.jit.primitives import Emitter, primitive
from fastmlp.backend.jit.structs import WORD
from fastmlp.backend.jit.vector import INT, store_some
from fastmlp.backend.jit.views import Value


def _integers(e: Emitter, x: Value) -> Value:
    return e.builder.fptosi(x, ir.VectorType(INT, x.type.count))


@primitive(lambda x: x)
def floor(e: Emitter, x: Value) -> Value:
    """The whole part of numbers that are not negative."""
    return e.builder.sitofp(_integers(e, x), x.type)


@primitive(lambda image, places: types.UniTuple(places, 2))
def gather_pairs(e: Emitter, image: Value, places: Value) -> Value:
    """The byte at each place in a matrix's first row, and the byte after it."""
    b, data, indices = e.builder, e.matrix(0, image)[0], _integers(e, places)
    pairs = ir.VectorType(ir.IntType(16), places.type.count)(None)
    for lane in map(INT, range(places.type.count)):
        pointer = b.gep(data, [b.zext(b.extract_element(indices, lane), WORD)])
        pair = b.load(b.bitcast(pointer, pairs.type.element.as_pointer()), align=1)
        pairs = b.insert_element(pairs, pair, lane)
    halves = b.and_(pairs, pairs.type(255)), b.lshr(pairs, pairs.type(8))
    return e.context.make_tuple(b, e.result, [b.uitofp(half, places.type) for half in halves])


@primitive(types.void)
def store_bytes(e: Emitter, matrix: Value, column: Value, x: Value) -> None:
    """Round numbers from 0 to 255, and write them to a matrix's first row, up to its end."""
    b, narrow = e.builder, ir.VectorType(ir.IntType(8), x.type.count)
    rounded = b.trunc(_integers(e, b.fadd(x, x.type(0.5))), narrow)
    left = b.sub(e.matrix(0, matrix)[1][1], column)
    store_some(b, e.element(0, matrix, WORD(0), column), rounded, left)
