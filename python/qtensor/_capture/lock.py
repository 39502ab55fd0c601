"""PyTorch keeps the state of a trace or an export in globals, so captures take turns."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.RLock()


def _renew() -> None:
    """The thread that holds the lock does not exist in a forked child."""
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_renew)


@contextmanager
def exclusive_capture() -> Iterator[None]:
    with _lock:
        yield
