"""The innermost loops of matrix multiplication, generated for the host's registers.

A tile is a block of the product, some rows high and some vectors wide, that stays in registers
while the whole depth is summed. Every element is summed in the same order whatever tile it falls
in, so the way that a product is cut up cannot change it.
"""

import contextlib
from collections.abc import Callable, Iterator

from llvmlite import ir
from numba.core import cgutils, types

from fastmlp.backend.jit import host
from fastmlp.backend.jit.bfloat16 import multiply_add_pairs
from fastmlp.backend.jit.cpu import L2, prefetch_line
from fastmlp.backend.jit.primitives import Emitter, call, primitive
from fastmlp.backend.jit.structs import WORD
from fastmlp.backend.jit.vector import INT, VectorType, emit_multiply_add, splat, store_some
from fastmlp.backend.jit.views import Builder, Value, View, advance, make_view

MAX_WIDTH = 4 if host.REGISTERS == 32 else 3
MAX_HEIGHT = 8  # each row of the left operand takes an address register
# By width: the sums, one row of the right operand and one broadcast number must fit in registers.
HEIGHTS = (0, *(min(MAX_HEIGHT, (host.REGISTERS - 1) // w - 1) for w in range(1, MAX_WIDTH + 1)))

# In place of a height: the tiles of one row, which sum only where a word of bits says so.
SKIPPING, SKIPPING_WIDTH = 0, 8 if host.HAS_MASKS else 12

_LINES_PER_ROW = 8  # that a skipping tile prefetches
_Shapes = list[tuple[int, int]]  # widths and heights
_DENSE = [(w, h) for w in range(1, MAX_WIDTH + 1) for h in range(1, HEIGHTS[w] + 1)]
_TILE = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * 5 + [WORD] * 8)


def _newest_request(b: Builder, queue: Value) -> tuple[Value, Value, list[Value]]:
    """A pointer to the prefetch queue's length, whether it has a request, and pointers into the newest."""
    length = b.bitcast(queue, WORD.as_pointer())
    row = b.gep(length, [b.mul(b.load(length), WORD(3))])
    return (
        length,
        b.icmp_signed(">", b.load(length), WORD(0)),
        [b.gep(row, [WORD(i)]) for i in range(3)],
    )


def _dequeue(b: Builder, queue: Value) -> tuple[Value, Value, Value]:
    """Pop a whole request. An empty queue gives its own address, with a stride of 0."""
    length, has_any, request = _newest_request(b, queue)
    address, stride, lines = map(b.load, request)
    b.store(b.sub(b.load(length), b.zext(has_any, WORD)), length)
    return b.select(has_any, b.inttoptr(address, cgutils.voidptr_t), queue), stride, lines


def _prefetch_some(b: Builder, queue: Value) -> None:
    """Prefetch the first few lines of the newest request, and leave the rest in the queue."""
    length, has_any, request = _newest_request(b, queue)
    with b.if_then(has_any):
        address, stride, lines = map(b.load, request)
        for _ in range(_LINES_PER_ROW):
            prefetch_line(b, b.inttoptr(address, cgutils.voidptr_t), L2)
            address = b.add(address, stride)
        b.store(address, request[0])
        b.store(b.sub(lines, WORD(_LINES_PER_ROW)), request[2])
        is_done = b.icmp_signed("<=", lines, WORD(_LINES_PER_ROW))
        b.store(b.sub(b.load(length), b.zext(is_done, WORD)), length)


@contextlib.contextmanager
def _counting(b: Builder, count: Value) -> Iterator[Value]:
    with cgutils.for_range(b, count) as loop:
        yield loop.index


@contextlib.contextmanager
def _set_bits(b: Builder, word: Value) -> Iterator[Value]:
    """A loop over the places of a word's bits that are set."""
    bits = cgutils.alloca_once_value(b, word)
    test, body, done = (b.append_basic_block() for _ in range(3))
    b.branch(test)
    b.position_at_end(test)
    left = b.load(bits)
    b.cbranch(b.icmp_unsigned("!=", left, WORD(0)), body, done)
    b.position_at_end(body)
    b.store(b.and_(left, b.sub(left, WORD(1))), bits)
    yield b.cttz(left, cgutils.true_bit)
    b.branch(test)
    b.position_at_end(done)


def _define_tile(
    module: ir.Module, kind: VectorType, height: int, width: int, multiply_add: Callable[..., Value]
) -> ir.Function:
    function = ir.Function(module, _TILE, f"tile_{kind.dtype}_{height}x{width}")
    function.linkage = "internal"
    A, B, C, queue, nonzero_bits = function.args[:5]
    rows, columns, depth, a_row, a_step, b_step, c_row, accumulate = function.args[5:]
    b_step = WORD(width * host.VECTOR_BYTES) if height == SKIPPING else b_step  # always packed
    skips, height = height == SKIPPING, height or 1
    b, vector = ir.IRBuilder(function.append_basic_block()), kind.llvm
    sums = {(i, j): b.alloca(vector) for i in range(height) for j in range(width)}

    def at(row: Value, j: int) -> Value:
        return b.bitcast(advance(b, row, WORD(j * host.VECTOR_BYTES)), vector.as_pointer())

    per_step = b.zext(b.udiv(INT(2**16), b.trunc(depth, INT)), WORD)
    with cgutils.for_range_slice(b, WORD(0), rows, WORD(height)) as (top, _):
        left = [advance(b, A, b.mul(b.add(top, WORD(i)), a_row)) for i in range(height)]
        out = [advance(b, C, b.mul(b.add(top, WORD(i)), c_row)) for i in range(height)]
        for slot in sums.values():
            b.store(vector(None), slot)
        with b.if_then(b.trunc(accumulate, cgutils.bool_t)):
            for (i, j), slot in sums.items():
                b.store(b.load(at(out[i], j), align=1), slot)
        if skips:
            _prefetch_some(b, queue)
        elif multiply_add is multiply_add_pairs:  # it is fast enough to wait for the next of C
            for i, j in sums:
                prefetch_line(b, at(advance(b, out[i], b.mul(c_row, WORD(height))), j), L2)
        wanted, stride, lines = _dequeue(b, queue) if width > 1 and not skips else (None,) * 3
        word = b.gep(b.bitcast(nonzero_bits, WORD.as_pointer()), [top])
        with _set_bits(b, b.load(word)) if skips else _counting(b, depth) as k:
            if wanted:
                line = b.lshr(b.mul(k, b.mul(lines, per_step)), WORD(16))
                prefetch_line(b, advance(b, wanted, b.mul(line, stride)), L2)
            right = [b.load(at(advance(b, B, b.mul(k, b_step)), j), align=1) for j in range(width)]
            for i in range(height):
                number = advance(b, left[i], b.mul(k, a_step))
                a = splat(b, b.load(b.bitcast(number, vector.element.as_pointer())), kind.lanes)
                for j in range(width):
                    b.store(multiply_add(b, a, right[j], b.load(sums[i, j])), sums[i, j])
        for (i, j), slot in sums.items():
            count = b.sub(columns, WORD(j * kind.lanes)) if j == width - 1 else WORD(kind.lanes)
            store_some(b, at(out[i], j), b.load(slot), count)
    b.ret_void()
    return function


def _define_all(
    e: Emitter, table: Value, shapes: _Shapes, multiply_add: Callable[..., Value]
) -> None:
    for width, height in shapes:
        tile = _define_tile(
            e.builder.module, VectorType(e.types[1].dtype), height, width, multiply_add
        )
        entry = e.element(0, table, WORD(width), WORD(height))
        e.builder.store(e.builder.ptrtoint(tile, WORD), entry)


@primitive(types.void)
def define_tiles(e: Emitter, table: Value, like: Value) -> None:
    """Generate every tile at the precision of `like`, and put its address in `table[width, height]`.

    Calling tiles by address keeps them out of the kernels above, which Numba would otherwise
    optimise again at each level of calls.
    """
    skipping = [(width, SKIPPING) for width in range(1, SKIPPING_WIDTH + 1)]
    _define_all(e, table, _DENSE + skipping, emit_multiply_add)


@primitive(types.void)
def define_bfloat16_tiles(e: Emitter, table: Value, like: Value) -> None:
    """The same, for operands whose elements are pairs of bfloat16."""
    _define_all(e, table, _DENSE, multiply_add_pairs)


@primitive(types.void)
def run_tiles(
    e: Emitter,
    tile: Value,
    A: Value,
    B: Value,
    C: Value,
    accumulate: Value,
    queue: Value,
    bits: Value,
) -> None:
    """`C = A @ B` or `C += A @ B`, where C is one tile wide and a whole number of tiles high.

    Rows of B and C are read in whole vectors, so their memory must extend a vector past the end.
    """
    b = e.builder
    (a, (_, depth), a_strides), (right, _, b_strides), (c, shape, c_strides) = (
        e.matrix(position, value) for position, value in enumerate((A, B, C), 1)
    )
    arrays = a, right, c, e.matrix(5, queue)[0], e.matrix(6, bits)[0]
    pointers = [b.bitcast(array, cgutils.voidptr_t) for array in arrays]
    sizes = [*shape, depth, *a_strides, b_strides[0], c_strides[0], b.zext(accumulate, WORD)]
    b.call(b.inttoptr(tile, _TILE.as_pointer()), pointers + sizes)


@primitive(types.void)
def transpose_square(e: Emitter, source: Value, row: Value, column: Value, target: Value) -> None:
    """Copy the vector-sized square at `source[row, column]` to `target[column, row]`, transposed.

    At the edges it repeats the last row and reads past the last column; `target` needs the space.
    """
    b, kind = e.builder, VectorType(e.types[0].dtype)
    n, pointer = kind.lanes, kind.llvm.as_pointer()
    last = b.sub(e.matrix(0, source)[1][0], WORD(1))
    rows = [call(b, "llvm.smin.i64", WORD, b.add(row, WORD(i)), last) for i in range(n)]
    vectors = [b.load(b.bitcast(e.element(0, source, i, column), pointer), align=1) for i in rows]
    # Exchange the off-diagonal blocks of size 1, 2, 4 and so on.
    for size in (2**level for level in range(n.bit_length() - 1)):
        upper = ir.VectorType(INT, n)([n + j - size if j & size else j for j in range(n)])
        lower = ir.VectorType(INT, n)([n + j if j & size else j + size for j in range(n)])
        vectors = [
            b.shuffle_vector(vectors[i & ~size], vectors[i | size], lower if i & size else upper)
            for i in range(n)
        ]
    for i, vector in enumerate(vectors):
        place = e.element(3, target, b.add(column, WORD(i)), row)
        b.store(vector, b.bitcast(place, pointer), align=1)


@primitive(lambda flat, *_: View(flat.dtype, 2))
def as_matrix(e: Emitter, flat: Value, start: Value, rows: Value, columns: Value) -> Value:
    """`flat[start : start + rows * columns].reshape(rows, columns)`, for a contiguous `flat`."""
    size = WORD(e.result.dtype.bitwidth // 8)
    data = e.builder.gep(e.matrix(0, flat)[0], [start])
    strides = [e.builder.mul(columns, size), size]
    return make_view(e.context, e.builder, e.result, data, [rows, columns], strides)
