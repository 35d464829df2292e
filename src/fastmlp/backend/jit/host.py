"""The vector registers of the CPU that Numba compiles for."""

import platform

from llvmlite import binding
from numba.core import config

# NUMBA_CPU_NAME and NUMBA_CPU_FEATURES override the real CPU, for Numba and so for us.
_settings = vars(config)
NAME: str = _settings["CPU_NAME"] or binding.get_host_cpu_name()
FEATURES: str = _settings["CPU_FEATURES"]
if FEATURES is None:
    FEATURES = binding.get_host_cpu_features().flatten()

IS_X86 = platform.machine().lower() in {"x86_64", "amd64"}
HAS_MASKS = "+avx512f" in FEATURES.split(",")
HAS_BFLOAT16 = HAS_MASKS and "+avx512bf16" in FEATURES.split(",")
_has_avx = not {"+avx", "+avx2"}.isdisjoint(FEATURES.split(","))

VECTOR_BYTES = 64 if HAS_MASKS else 32 if _has_avx else 16
REGISTERS = 16 if IS_X86 and not HAS_MASKS else 32
CACHE_LINE = 64
