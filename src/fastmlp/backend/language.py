"""What layers, activations and losses are written in: functions on vectors, compiled by Numba."""

from fastmlp.backend.jit.compiler import inline
from fastmlp.backend.jit.elementary import clip, exp, expm1, log, log1p, normal_cdf
from fastmlp.backend.jit.structs import Matrix
from fastmlp.backend.jit.vector import (
    Elementwise,
    Vector,
    columns,
    filled,
    first_lanes,
    lanes,
    largest,
    load,
    store,
    total,
    where,
)
from fastmlp.backend.kernels.panels import Ops
from fastmlp.backend.kernels.passes import row_sum
