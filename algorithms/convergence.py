"""The one warning of a result that has not converged."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_ASKED_FOR = "converged", "callback", "interrupted"
_is_inner_run = ContextVar("is_inner_run", default=False)


class ConvergenceWarning(UserWarning):
    """A result has not converged. The message gives the reason, and what to change."""


def warn_unless_converged(algorithm: str, reason: str, advice: str) -> None:
    """A run that its caller has stopped needs no warning."""
    if reason not in _ASKED_FOR and not _is_inner_run.get():
        message = f"{algorithm} has not converged ({reason}): {advice}"
        warnings.warn(message, ConvergenceWarning, stacklevel=_callers_level())


@contextmanager
def inner_runs() -> Iterator[None]:
    """Around the runs of which another algorithm is made, since that one warns for them all."""
    token = _is_inner_run.set(True)
    try:
        yield
    finally:
        _is_inner_run.reset(token)


def _callers_level() -> int:
    """Of the user's own line, however many of our calls and decorators lie between."""
    level, frame = 0, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").split(".")[0] in ("tngraph", "contextlib"):
        level, frame = level + 1, frame.f_back
    return level
