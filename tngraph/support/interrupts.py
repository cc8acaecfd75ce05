"""Holds Ctrl-C back from code that it would leave broken, such as a half-done import."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def deferred() -> Iterator[Callable[[], None]]:
    """Ctrl-C takes effect at the end, or when the function that this gives is called."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield lambda: None
        return
    pending: list[int] = []

    def deliver() -> None:
        if pending:
            pending.clear()
            handler(signal.SIGINT, None)

    signal.signal(signal.SIGINT, lambda number, _: pending.append(number))
    try:
        yield deliver
    finally:
        signal.signal(signal.SIGINT, handler)
        deliver()
