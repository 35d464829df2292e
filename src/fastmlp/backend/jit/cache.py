"""Numba's disk cache, made so that a damaged, full or unwritable one costs only a compilation."""

import contextlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import xxhash
from numba.core.caching import FunctionCache, IndexDataCacheFile


class _CheckedFiles(IndexDataCacheFile):
    """Machine code with a checksum, since running damaged code would crash or give wrong numbers."""

    def _load_index(self) -> dict[Any, str]:
        try:
            return dict(super()._load_index())
        except Exception:  # unpickling damaged bytes can raise anything
            return {}

    def _load_data(self, name: str) -> Any:
        content = Path(self._data_path(name)).read_bytes()
        is_whole = content[:8] == xxhash.xxh3_64_digest(content[8:])
        try:
            return pickle.loads(content[8:]) if is_whole else None
        except ImportError:  # a user's activation or loss, from code that is in no module
            return None

    def _save_data(self, name: str, data: Any) -> None:
        content = self._dump(data)
        with self._open_for_write(self._data_path(name)) as file:
            file.write(xxhash.xxh3_64_digest(content) + content)


class KernelCache(FunctionCache):
    """The cache of one function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self._cache_path, self._impl.filename_base, stamp)

    def save_overload(self, signature: Any, data: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(signature, data)
