"""Runs slices on an executor.

A Dask worker keeps a job's parcel as it keeps any result. A process pool cannot address one
worker, so a task names its job by a token. A worker that does not know the token says so, and is
asked again with the parcel, which it then keeps in place of the last.
"""

import math
import time
import uuid
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from tngraph.compiler.executable import Executable
from tngraph.runtime import executors
from tngraph.runtime.inputs import Inputs
from tngraph.runtime.memory import Arenas
from tngraph.runtime.slices import Piece, Slices
from tngraph.support import threads
from tngraph.support.lazy import cached_property

_TASK_SECONDS, _TASK_BYTES = 0.05, 2**24
_QUEUED_EACH = 3  # tasks for each worker
_QUEUED_TO_GROW = 64  # tasks that a Dask cluster must see, to know that more workers would help
_RECOUNT_SECONDS = 1.0
_latest: dict[str, "Parcel"] = {}  # in a pool's worker


class Parcel:
    """A job's body and its inputs. Not a tuple, which Dask would search for tasks.

    A worker's arenas belong to it, so they go when it does.
    """

    def __init__(self, executable: Executable, inputs: Inputs, sharing: int, memory: float) -> None:
        self.flow, self.widths, self.target = executable.body, executable.widths, executable.target
        self.inputs, self.sharing, self.memory = inputs, sharing, memory

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "slices"}

    @cached_property
    def slices(self) -> Slices:
        """For the arrays as they lie here, and this worker's cores."""
        cores = max(threads.count() // self.sharing, 1)
        target = self.inputs.target(self.flow)._replace(tier=self.target.tier, threads=cores)
        executable = Executable(self.flow, target, self.widths)
        if executable.peak_bytes > self.memory and cores > self.target.threads:
            executable = Executable(
                self.flow, target._replace(threads=self.target.threads), self.widths
            )
        return Slices(executable, self.inputs, Arenas(math.inf))


def _same(parcel: Parcel) -> Parcel:
    return parcel


def _run_slices(numbers: range, parcel: Parcel) -> list[Piece]:
    backend = parcel.inputs.backend
    with backend.active():
        pieces = list(parcel.slices.pieces(numbers))
        backend.synchronise()
    return pieces


def _run_by_token(token: str, numbers: range, parcel: Parcel | None) -> list[Piece] | None:
    if (known := _latest.get(token)) is None:
        if parcel is None:
            return None
        _latest.clear()
        known = _latest.setdefault(token, parcel)
    return _run_slices(numbers, known)


def _forget(token: str) -> None:
    if _latest.pop(token, None):
        time.sleep(0.01)  # so that another worker takes the next of these tasks


class _Tasks:
    """Hands a job's tasks to an executor, with the parcel wherever it is needed."""

    def __init__(self, executor: Any, parcel: Parcel) -> None:
        self.executor, self.parcel, self.token = executor, parcel, uuid.uuid4().hex
        self.workers, self.sent = executors.task_count(executor), 0
        self.reference: Any = parcel if isinstance(executor, ThreadPoolExecutor) else None
        if executors.is_dask(executor):
            # Workers fetch it from one another, and the scheduler can make it again if they die.
            self.reference = executor.submit(_same, parcel, pure=False)

    def submit(self, numbers: range) -> Any:
        if self.reference is not None:
            return self.executor.submit(_run_slices, numbers, self.reference)
        self.sent += 1
        parcel = self.parcel if self.sent <= self.workers else None
        return self.executor.submit(_run_by_token, self.token, numbers, parcel)

    def result(self, numbers: range, future: Any) -> list[Piece]:
        if (pieces := future.result()) is None:
            pieces = self.executor.submit(_run_by_token, self.token, numbers, self.parcel).result()
        return pieces  # type: ignore[no-any-return]

    def close(self) -> None:
        if executors.is_dask(self.executor):
            self.reference.release()
        elif self.reference is None:
            with suppress(RuntimeError):  # the pool is broken or shut down, so it holds nothing
                for _ in range(self.workers):
                    self.executor.submit(_forget, self.token)


def remote_pieces(
    executor: Any,
    executable: Executable,
    inputs: Inputs,
    numbers: range,
    seconds: float,
    memory: float,
) -> Iterator[Piece]:
    """The outputs of these slices, in order. `memory` bounds each task."""
    inputs.backend.synchronise()
    tasks = _Tasks(
        executor, Parcel(executable, inputs, executors.tasks_per_process(executor), memory)
    )
    # A worker holds a task's pieces, but not the totals.
    totals = inputs.dtype.itemsize * executable.flow.elements(executable.flow.outputs)
    room = min(memory - executable.peak_bytes + totals, _TASK_BYTES)
    brief_enough = _TASK_SECONDS * executable.slices / seconds
    each = int(
        max(min(brief_enough, len(numbers) / (8 * tasks.workers), room / executable.piece_bytes), 1)
    )
    waiting = (numbers[start : start + each] for start in range(0, len(numbers), each))
    running: deque[tuple[range, Any]] = deque()
    window, counted = 0.0, -math.inf
    try:
        while True:
            if time.monotonic() > counted + _RECOUNT_SECONDS:  # a cluster may have grown
                window = _window(executor, each * executable.piece_bytes, memory)
                counted = time.monotonic()
            while len(running) < window and (batch := next(waiting, None)):
                running.append((batch, tasks.submit(batch)))
            if not running:
                return
            yield from tasks.result(*running.popleft())
    finally:
        for _, future in running:
            future.cancel()
        tasks.close()


def _window(executor: Any, task_bytes: int, memory: float) -> float:
    """How many tasks to keep under way. Their results wait for their turn, in memory."""
    workers = executors.task_count(executor)
    wanted = max(_QUEUED_EACH * workers, _QUEUED_TO_GROW * executors.is_dask(executor))
    return max(min(wanted, workers * memory / (4 * task_bytes)), workers)
