"""Instructions about the processor itself: ordering memory, waiting, and the floating-point mode."""

import sys

from llvmlite import ir
from numba.core import cgutils, types

from fastmlp.backend.jit import host
from fastmlp.backend.jit.primitives import Emitter, call, primitive
from fastmlp.backend.jit.structs import WORD
from fastmlp.backend.jit.vector import INT
from fastmlp.backend.jit.views import Builder, Value

VOID = ir.VoidType()
L1, L2 = 3, 2  # how LLVM numbers the levels of cache
FLUSH_SUBNORMALS = 0x8040  # x86's flush-to-zero and denormals-are-zero bits


@primitive(types.void)
def atomic_store(e: Emitter, counters: Value, row: Value, value: Value) -> None:
    """Set `counters[row, 0]`. A thread that reads the new value also sees everything written before."""
    e.builder.store_atomic(value, e.element(0, counters, row, WORD(0)), "release", 8)


@primitive(types.int64)
def atomic_load(e: Emitter, counters: Value, row: Value) -> Value:
    """Read what `atomic_store` wrote."""
    return e.builder.load_atomic(e.element(0, counters, row, WORD(0)), "acquire", 8, typ=WORD)


@primitive(types.void)
def pause(e: Emitter) -> None:
    """Tell the core that this loop is only waiting."""
    if host.IS_X86:
        call(e.builder, "llvm.x86.sse2.pause", VOID)


@primitive(types.void)
def yield_core(e: Emitter) -> None:
    """Let another thread have this core, if one wants it."""
    call(e.builder, "SwitchToThread" if sys.platform == "win32" else "sched_yield", INT)


@primitive(types.void)
def sleep(e: Emitter) -> None:
    """Sleep for the shortest time that the system offers."""
    call(e.builder, "Sleep" if sys.platform == "win32" else "usleep", INT, INT(1))


@primitive(types.int64)
def get_float_mode(e: Emitter) -> Value:
    """This thread's floating-point control word. Only x86 needs one: it is slow on subnormals."""
    word = cgutils.alloca_once_value(e.builder, INT(0))
    if host.IS_X86:
        call(e.builder, "llvm.x86.sse.stmxcsr", VOID, word)
    return e.builder.zext(e.builder.load(word), WORD)


@primitive(types.void)
def set_float_mode(e: Emitter, mode: Value) -> None:
    """Set what `get_float_mode` reads."""
    if host.IS_X86:
        word = cgutils.alloca_once_value(e.builder, e.builder.trunc(mode, INT))
        call(e.builder, "llvm.x86.sse.ldmxcsr", VOID, word)


def prefetch_line(builder: Builder, pointer: Value, cache: int) -> None:
    """Emit a request to bring a line into the L1 or the L2 cache."""
    address = builder.bitcast(pointer, cgutils.voidptr_t)
    call(builder, "llvm.prefetch.p0", VOID, address, INT(0), INT(cache), INT(1))


@primitive(types.void)
def prefetch(e: Emitter, matrix: Value, row: Value, column: Value) -> None:
    """Start fetching the cache line that holds `matrix[row, column]`."""
    prefetch_line(e.builder, e.element(0, matrix, row, column), L1)


@primitive(types.int64)
def address_of(e: Emitter, array: Value) -> Value:
    """Where an array's first element is."""
    return e.builder.ptrtoint(e.matrix(0, array)[0], WORD)
