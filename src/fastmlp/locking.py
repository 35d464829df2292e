"""One fit at a time on each estimator. Locks are kept apart from it, so that it still pickles."""

import os
import sys
import threading
import weakref
from typing import Any

_locks: weakref.WeakKeyDictionary[Any, threading.RLock] = weakref.WeakKeyDictionary()

if sys.platform != "win32":
    os.register_at_fork(after_in_child=_locks.clear)  # their holders do not survive a fork


def lock_of(estimator: Any) -> threading.RLock:
    """The lock to hold while changing an estimator."""
    return _locks.setdefault(estimator, threading.RLock())
