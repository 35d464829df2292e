"""Mixed precision: which layers multiply in bfloat16."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

import numpy as np

from fastmlp.backend.architecture import Architecture
from fastmlp.backend.jit import host
from fastmlp.backend.threads import setting

_enabled = ContextVar[bool | None]("autocast", default=None)
_LEAST_UNITS, _LEAST_ROWS = 64, 24  # with fewer, rounding the operands costs what the product gains


@contextlib.contextmanager
def autocast(enabled: bool | None = True) -> Iterator[None]:
    """Multiply in bfloat16 in this block, where that is faster. Sums and parameters stay float32.

    It applies to the wide layers of float32 networks, on CPUs with AVX-512 BF16, and changes
    nothing elsewhere. True and False overrule a recipe's `autocast`, and None leaves it to that.
    """
    with setting(_enabled, enabled):
        yield


is_autocast_enabled = _enabled.get  # None outside any block


def bfloat16_layers(net: Architecture, rows: int) -> list[bool]:
    """Which layers would gain on so many rows. This depends on the shapes alone, not on the threads."""
    can = host.HAS_BFLOAT16 and net.dtype == np.float32 and rows >= _LEAST_ROWS
    return [can and min(layer.inputs, layer.outputs) >= _LEAST_UNITS for layer in net.layers]
