"""Keeps BLAS to one thread where its own threads would cost more than they give."""

import sys
import threading
from contextlib import ContextDecorator
from functools import cache
from typing import Any

from tngraph.support import forks

THREADED_WORK, WORTH_THREADS = 2**15, 2**25
"""The multiplications from which BLAS wakes its threads, and from which that is sure to pay."""
_lock = forks.lock()


@cache
def _libraries(_with_scipy: bool) -> list[Any]:
    """SciPy brings a BLAS of its own, so they are looked for again once it is loaded."""
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _is_per_thread(library: Any) -> bool:
    """Whether a limit binds only the thread that set it."""
    return library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp"


def _set_threads(library: Any, count: int) -> None:
    """From 3.8 on, threadpoolctl heeds only the first thread that set OpenBLAS's limit. But here
    the last one lifts it."""
    getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.depth = 0
        self.limited: set[str] = set()


class _SerialBlas(ContextDecorator):
    """Keeps BLAS to one thread. Its idle threads spin, which halves the speed of our own; and one
    that wakes on the caller's core holds up a product of microseconds for milliseconds.
    """

    def __init__(self) -> None:
        self._thread, self._holders = _Thread(), 0
        self._before: dict[str, tuple[Any, int]] = {}  # each library, and its own thread count

    @property
    def held(self) -> bool:
        """By the calling thread."""
        return self._thread.depth > 0

    def __enter__(self) -> None:
        thread = self._thread
        with _lock:
            for library in _libraries("scipy.linalg" in sys.modules):
                if library.filepath not in thread.limited:
                    self._before.setdefault(library.filepath, (library, library.get_num_threads()))
                    thread.limited.add(library.filepath)
                    _set_threads(library, 1)
            self._holders += not thread.depth
            thread.depth += 1

    def __exit__(self, *_: object) -> None:
        thread = self._thread
        if not thread.depth:  # a fork has lifted the limit already
            return
        thread.depth -= 1
        if not thread.depth:
            with _lock:
                self._holders -= 1
                self._lift()

    def _lift(self) -> None:
        """Each thread lifts its own limits, and the last one those of the whole process."""
        for library, count in self._before.values():
            if not self._holders or _is_per_thread(library):
                _set_threads(library, count)
        self._thread.limited.clear()
        if not self._holders:
            self._before.clear()

    def _lift_in_child(self) -> None:
        """A pool's worker never returns to the code that held the limit when it was forked."""
        self._holders = self._thread.depth = 0
        self._lift()


serial_blas = _SerialBlas()
forks.in_child(serial_blas._lift_in_child)
