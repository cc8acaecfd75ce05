"""The one convention of every iterative algorithm: progress, a callback, a history and Ctrl-C."""

import math
import operator
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any, Generic, Self, TypeVar

from tngraph.runtime.history import current, repeatable
from tngraph.support.blas_threads import serial_blas
from tngraph.support.progress import progress

M = TypeVar("M")
Record = dict[str, Any]
Callback = Callable[[Record], Any]
"""Called with each record of the history. A true value stops the run."""


class Iterations:
    """
    with Iterations("name", most, callback) as run:
        run.result = lambda: ...
        for number in run:
            ...
            run.record(converged=..., loss=...)

    Ctrl-C leaves the block as a KeyboardInterrupt, whose `result` is what `run.result()` gives.
    """

    def __init__(self, title: str, most: int, callback: Callback | None = None) -> None:
        if not hasattr(most, "__index__") or most < 0:
            raise ValueError(f"the most sweeps must be an integer >= 0, not {most!r}")
        self.title, self.callback = title, callback
        self.most = operator.index(most)
        self.history: list[Record] = []
        self.reason = "limit"
        """Why it ended: "converged", "limit", "callback" or "interrupted"."""
        self.result: Callable[[], Any] = lambda: None
        """Gives the result so far. Ctrl-C calls it, at any point of a sweep."""

    def __enter__(self) -> Self:
        self._start = time.perf_counter()
        import_module("scipy.linalg")  # now, so that its BLAS is limited too
        with ExitStack() as contexts:
            self._tick = contexts.enter_context(progress(self.title))
            contexts.enter_context(serial_blas)
            if not current().history.repeatable:
                contexts.enter_context(repeatable())
            self._contexts = contexts.pop_all()
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        with self._contexts:
            if isinstance(error, KeyboardInterrupt):
                self.reason = "interrupted"
                _attach(error, self.result)

    @staticmethod
    @contextmanager
    def interruptible(convert: Callable[[Any], Any] = lambda result: result) -> Iterator[None]:
        """A context or decorator for the code around a run, so that Ctrl-C has a `result` there.

        `convert` takes the result of the run that was interrupted, or None, to the caller's own.
        """
        try:
            yield
        except KeyboardInterrupt as interrupt:
            inner = getattr(interrupt, "result", None)
            _attach(interrupt, lambda: convert(inner))
            raise

    def __iter__(self) -> Iterator[int]:
        while len(self.history) < self.most and self.reason == "limit":
            yield len(self.history)

    @property
    def converged(self) -> bool:
        return self.reason == "converged"

    def record(self, converged: bool = False, share: float | None = None, **figures: Any) -> None:
        """End an iteration. Its record also gets `sweep` and `seconds`.

        `share` is its part of the whole run, for the progress line, if their number is open."""
        seconds = time.perf_counter() - self._start
        self.history.append({"sweep": len(self.history) + 1, **figures, "seconds": seconds})
        share = 1 / self.most if share is None else share
        self._tick(share, ", ".join(map(_shown, figures, figures.values())))
        if self.callback is not None and self.callback(self.history[-1]):
            self.reason = "callback"
        if converged:
            self.reason = "converged"


def _shown(name: str, value: Any) -> str:
    return value if isinstance(value, str) else f"{name} {value:.10g}"


def _attach(interrupt: KeyboardInterrupt, result: Callable[[], Any]) -> None:
    """As an attribute, not by a subclass: only the plain exception makes Python end by SIGINT,
    which is what stops a shell's loop."""
    vars(interrupt)["result"] = None
    try:
        vars(interrupt)["result"] = result()
    except Exception as error:  # a caller that passes over errors must still stop
        interrupt.add_note(f"There is no result so far: {error!r}")


class Plateau(Generic[M]):
    """The model of least loss so far, and how many sweeps in a row have not lowered that loss by
    the share `tol`. A loss under `floor` counts as that much, so that a perfect fit ends too.
    """

    def __init__(self, model: M, tol: float, floor: float = 0.0) -> None:
        self.model, self.tol, self.floor = model, tol, floor
        self.loss, self.stalls = math.inf, 0.0

    def see(self, loss: float, model: M, tie: float = 0.0, weight: float = 1.0) -> float:
        """Returns the stalls, to which one adds `weight`. Within `tie`, the later model is kept."""
        paid = loss <= self.loss - self.tol * max(abs(loss), self.floor)
        self.stalls = 0.0 if paid else self.stalls + weight
        if loss < self.loss + tie:
            self.model, self.loss = model, min(loss, self.loss)
        return self.stalls
