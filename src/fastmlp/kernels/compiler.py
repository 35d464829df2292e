"""How kernels are compiled, and how the machine code is kept between processes."""

import contextlib
import functools
import gc
import hashlib
import sys
import threading
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import binding
from numba.core import event
from numba.extending import register_jitable

from fastmlp.kernels import host
from fastmlp.kernels.cache import KernelCache
from fastmlp.kernels.llvm.primitives import external, symbol
from fastmlp.kernels.llvm.structs import numba_type

F = TypeVar("F", bound=Callable[..., Any])

# Kernels allocate nothing, so reference counting is off: threads would fight over the counters.
# There is no fastmath either, since NaN must propagate and sums must keep their order.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_routines: list[Callable[..., Any]] = []


def kernel(function: F) -> F:
    """Make a function callable from compiled code."""
    return register_jitable(**_OPTIONS)(function)


def inline(function: F) -> F:
    """A kernel that is always merged into its caller."""
    return register_jitable(**_OPTIONS, forceinline=True)(function)


def paragraph(function: F) -> F:
    """A large part of one caller, merged before compilation so that it is optimised only once."""
    return cast(F, numba.njit(**_OPTIONS, inline="always")(function))


def routine(function: F) -> F:
    """A large kernel with many callers. It is compiled and cached once, and called by its name.

    Numba would otherwise optimise it again inside every kernel above it. Its arguments' types come
    from its annotations, and the first of them must be a struct. Define it before its callers.
    """
    _routines.append(function)
    return cast(F, external(function, functools.partial(_signature, function)))


class Entry:
    """A kernel that Python calls: `entry[dtype](...)`, compiled or loaded on first use.

    The argument types come from the annotations. The call checks nothing, so only `fastmlp.engine`
    makes it, with arrays that it has validated.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._routines = function, list(_routines)
        self._compiled: dict[np.dtype[Any], Callable[..., Any]] = {}

    def __getitem__(self, dtype: np.dtype[Any]) -> Callable[..., Any]:
        if dtype not in self._compiled:
            with event.install_listener("numba:compile", _NOTICE), _without_collection():
                for function in self._routines:
                    _link(function, dtype)
                self._compiled[dtype] = _compile(self._function, dtype).entry_point
        return self._compiled[dtype]


def _signature(function: Callable[..., Any], precision: Any) -> Any:
    *arguments, result = (numba_type(a, precision) for a in function.__annotations__.values())
    return result(*arguments)


@functools.cache
def _link(function: Callable[..., Any], dtype: np.dtype[Any]) -> Any:
    compiled = _compile(function, dtype, no_cpython_wrapper=True)
    address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    binding.add_symbol(symbol(function, numba.from_dtype(dtype)), address)
    return compiled  # the cache keeps its code alive


def _compile(function: Callable[..., Any], dtype: np.dtype[Any], **options: Any) -> Any:
    # Numba names cache files after the function, and notices edits only in that function's file.
    # A name that holds every kernel's hash cannot be stale, and gives each file a single writer.
    named = types.FunctionType(function.__code__, function.__globals__)
    named.__qualname__ = f"{function.__name__}_{dtype.name}_{_fingerprint()}"
    dispatcher = numba.njit(nogil=True, **_OPTIONS, **options)(named)
    with contextlib.suppress(RuntimeError, OSError):  # nowhere to write: compile in every process
        dispatcher._cache = KernelCache(named)
    signature = _signature(function, numba.from_dtype(dtype))
    dispatcher.compile(signature)
    return dispatcher.overloads[signature.args]


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """Numba makes millions of objects, and searching them for garbage takes a fifth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@functools.cache
def _fingerprint() -> str:
    digest = hashlib.sha256(f"{host.NAME} {host.FEATURES}".encode())
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


class _Notice(event.Listener):
    """Explains the pause, once in a process. Loading from the cache does not trigger it."""

    def __init__(self) -> None:
        self._first = threading.Lock()

    def on_start(self, event: event.Event) -> None:
        if self._first.acquire(blocking=False):
            print("fastmlp: compiling for this CPU, a few seconds on first use", file=sys.stderr)

    def on_end(self, event: event.Event) -> None:
        pass


_NOTICE = _Notice()
