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
from typing import Any, cast

import numba
import numpy as np
from llvmlite import binding
from numba.core import event
from numba.extending import register_jitable

from fastmlp.backend.jit import host
from fastmlp.backend.jit.cache import KernelCache
from fastmlp.backend.jit.primitives import external, symbol
from fastmlp.backend.jit.structs import numba_type

type Function = Callable[..., Any]
type Precision = np.dtype[np.floating]

# Kernels allocate nothing, so reference counting is off: threads would fight over the counters.
# There is no fastmath either, since NaN must propagate and sums must keep their order.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_BACKEND = Path(__file__).parents[1]
_linked: list[Function] = []
_in_use: list[object] = []  # keeps machine code alive while kernels hold its address


def kernel[F: Function](function: F) -> F:
    """Make a function callable from compiled code."""
    return register_jitable(**_OPTIONS)(function)


def inline[F: Function](function: F) -> F:
    """A kernel that is always merged into its caller."""
    _fingerprint(_folder_of(function))  # now, while the files are those that were imported
    return register_jitable(**_OPTIONS, forceinline=True)(function)


def inline_ir[F: Function](function: F) -> F:
    """A large kernel with one caller. Inlined in Numba's IR, it is optimised only once."""
    return cast(F, numba.njit(**_OPTIONS, inline="always")(function))


def linked[F: Function](function: F) -> F:
    """A large kernel with many callers. It is compiled and cached once, and called by its name.

    Numba would otherwise optimise it again inside every kernel above it. Its arguments' types come
    from its annotations, and the first must be a struct, which carries the precision. Define it
    before its callers.
    """
    _linked.append(function)
    return cast(F, external(function, functools.partial(_signature, function)))


class Entry:
    """A kernel that Python calls: `entry[dtype](...)`, compiled or loaded on first use.

    The argument types come from the annotations. The call checks nothing, so only the backend
    makes it, with arrays that it has validated.
    """

    def __init__(self, function: Function) -> None:
        self._function, self._linked = function, list(_linked)
        self._compiled: dict[Precision, Function] = {}

    def __getitem__(self, dtype: Precision) -> Function:
        if dtype not in self._compiled:
            self._compiled[dtype] = _compile(self._function, dtype, self._linked).entry_point
        return self._compiled[dtype]


@functools.cache
def kernel_address(dtype: Precision, function: Function) -> int:
    """Compile or load a function, and give its address for `call_address`.

    Layers, activations and losses reach the backend this way, so only those in use are compiled.
    """
    callees = _linked[: _linked.index(function)] if function in _linked else _linked
    compiled = _compile(function, dtype, callees, no_cpython_wrapper=True)
    _in_use.append(compiled)
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def _signature(function: Function, precision: Any) -> Any:
    *arguments, result = (numba_type(a, precision) for a in function.__annotations__.values())
    return result(*arguments)


def _compile(function: Function, dtype: Precision, callees: list[Function], **options: Any) -> Any:
    precision = numba.from_dtype(dtype)
    for callee in callees:
        binding.add_symbol(symbol(callee, precision), kernel_address(dtype, callee))
    # Numba names cache files after the function, and notices edits only in that function's file.
    # A name that holds every kernel's hash cannot be stale, and gives each file a single writer.
    closure = function.__closure__
    parts = [function, *(cell.cell_contents for cell in closure or ())]
    sources = [_fingerprint(folder) for folder in (_BACKEND, *map(_folder_of, parts))]
    code = [(part.__code__.co_code, part.__code__.co_consts) for part in parts[1:]]  # if reloaded
    digest = hashlib.sha256(repr((sources, code)).encode()).hexdigest()[:16]
    named = types.FunctionType(function.__code__, function.__globals__, None, None, closure)
    named.__qualname__ = "_".join([*(part.__name__ for part in parts), dtype.name, digest])
    dispatcher = numba.njit(nogil=True, **_OPTIONS, **options)(named)
    with contextlib.suppress(RuntimeError, OSError):  # nowhere to write: compile in every process
        dispatcher._cache = KernelCache(named)
    signature = _signature(function, precision)
    with event.install_listener("numba:compile", _NOTICE), _without_collection():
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


def _folder_of(function: Function) -> Path:
    folder = Path(function.__code__.co_filename).parent
    return _BACKEND if folder.is_relative_to(_BACKEND) else folder


@functools.cache
def _fingerprint(folder: Path) -> str:
    """A hash of the CPU and of the source files in a folder, or for the backend, under it."""
    digest = hashlib.sha256(f"{host.NAME} {host.FEATURES}".encode())
    for path in sorted(folder.glob("**/*.py" if folder == _BACKEND else "*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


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
