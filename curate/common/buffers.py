"""Per-thread scratch arrays that are reused between batches.

Allocating fresh memory for each batch would cost more in page faults than the work that is done in it.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

lazy import numpy as np

type _Buffers = dict[str, np.ndarray[Any, Any]]

# A larger buffer, which only a very long record needs, is freed after use.
_MAX_RETAINED_BYTES = 96 * 2**20
_MAX_RELEASED_SETS = 8


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.buffers: _Buffers = {}


_thread_state = _ThreadState()
# The buffers of threads that have exited.
_released_buffers: deque[_Buffers] = deque(maxlen=_MAX_RELEASED_SETS)


def get_buffer(name: str, length: int, dtype: type[np.generic]) -> np.ndarray[Any, Any]:
    """Return an uninitialised (length,) array, valid until this thread requests `name` again."""
    buffer = _thread_state.buffers.get(name)
    if buffer is None or len(buffer) < length:
        buffer = np.empty(length + length // 4, dtype)
        if buffer.nbytes <= _MAX_RETAINED_BYTES:
            _thread_state.buffers[name] = buffer
    return buffer[:length]


@contextmanager
def reuse_buffers() -> Iterator[Callable[[], None]]:
    """Yield a thread initializer that acquires the buffers of an exited thread.

    On exit, the buffers of all initialised threads are released, so those threads must have finished.
    """
    acquired: list[_Buffers] = []

    def acquire_buffers() -> None:
        with suppress(IndexError):
            _thread_state.buffers = _released_buffers.pop()
        acquired.append(_thread_state.buffers)

    try:
        yield acquire_buffers
    finally:
        _released_buffers.extend(acquired)
