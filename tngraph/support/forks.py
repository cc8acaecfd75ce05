"""What a forked child must not inherit: it has its parent's memory, but only one of its threads."""

import logging  # noqa: F401  (first, so that a fork takes its lock after ours)
import os
import threading
from collections.abc import Callable


def in_child(reset: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset)


def lock() -> "threading.RLock":
    """A module's lock. A fork waits for it, so no child finds it held or its data half changed."""
    made = threading.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=made.acquire,
            after_in_parent=made.release,
            after_in_child=made._at_fork_reinit,  # type: ignore[attr-defined]
        )
    return made
