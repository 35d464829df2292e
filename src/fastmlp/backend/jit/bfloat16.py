"""AVX-512's instructions for bfloat16. A vector of 32 such numbers travels as one of 16 float32."""

from llvmlite import ir

from fastmlp.backend.jit.primitives import Emitter, call, primitive
from fastmlp.backend.jit.vector import INT
from fastmlp.backend.jit.views import Builder, Value


class _BFloat(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"


_PAIRS = ir.VectorType(_BFloat(), 32)


def _narrow(b: Builder, x: Value, y: Value) -> Value:
    return call(b, "llvm.x86.avx512bf16.cvtne2ps2bf16.512", _PAIRS, y, x)


@primitive(lambda x, y: x)
def narrow(e: Emitter, x: Value, y: Value) -> Value:
    """The lanes of x and then those of y, rounded to the nearest bfloat16."""
    return e.builder.bitcast(_narrow(e.builder, x, y), x.type)


@primitive(lambda x, y: x)
def interleave(e: Emitter, x: Value, y: Value) -> Value:
    """As `narrow`, but with each lane of x beside that of y."""
    b, order = e.builder, ir.VectorType(INT, 32)([i // 2 + 16 * (i % 2) for i in range(32)])
    both = b.bitcast(_narrow(b, x, y), ir.VectorType(ir.IntType(16), 32))
    return b.bitcast(b.shuffle_vector(both, both, order), x.type)


def multiply_add_pairs(b: Builder, x: Value, y: Value, sums: Value) -> Value:
    """Emit `sums` plus, in each lane, the dot product of x's pair with y's."""
    pairs = (b.bitcast(vector, _PAIRS) for vector in (x, y))
    return call(b, "llvm.x86.avx512bf16.dpbf16ps.512", sums.type, sums, *pairs)
