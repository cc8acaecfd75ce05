"""Runs slices on a `concurrent.futures.Executor` or a Dask client.

An executor cannot address one worker, so a task names its job by a token. A worker that does not
know the token says so, and is asked again with the inputs, which it then keeps.
"""

import math
import threading
import uuid
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from tngraph.backends import Array
from tngraph.compiler.buffers import Spare
from tngraph.compiler.schedule import Job, Schedule, layouts_of
from tngraph.support import threads

_TASK_SECONDS, _TASK_BYTES = 0.05, 2**24
_held: dict[str, tuple[Schedule, Sequence[Array], Spare]] = {}  # a worker's latest jobs
_lock = threading.Lock()


class Parcel:
    """A job and its inputs. Not a tuple, which Dask would search for tasks."""

    def __init__(self, job: Job, values: Sequence[Array]) -> None:
        self.job, self.values = job, values


def _is_dask(executor: Any) -> bool:
    return hasattr(executor, "nthreads") and hasattr(executor, "scatter")


def worker_count(executor: Any) -> int:
    if not hasattr(executor, "submit"):
        raise TypeError(f"executor must be an Executor or a Dask Client, not {executor!r}")
    if _is_dask(executor):
        return max(int(sum(executor.nthreads().values())), 1)
    return int(getattr(executor, "_max_workers", threads.count()))


def memory_each(executor: Any, free: float) -> float:
    """A worker's share: of a Dask worker's own limit, or else of what is free here."""
    share = free / (worker_count(executor) + 1)
    if not _is_dask(executor):
        return share
    workers = executor.scheduler_info()["workers"].values()
    # Dask starts to spill at six tenths of the limit.
    return float(
        min((0.5 * w["memory_limit"] / w["nthreads"] or share for w in workers), default=share)
    )


def _same(parcel: Parcel) -> Parcel:
    return parcel


def _run_slices(token: str, numbers: range, parcel: Parcel | None) -> list[list[Array]] | None:
    with _lock:
        if token not in _held and parcel is not None:
            job, values = parcel.job, parcel.values
            while len(_held) > 1:
                del _held[next(iter(_held))]
            job = job._replace(layouts=layouts_of(job.flow.inputs, values, job.backend))
            _held[token] = Schedule(job), values, Spare(math.inf)
        found = _held.get(token)
    return found and list(found[0].pieces(found[1], numbers, found[2]))


def remote_pieces(
    executor: Any, schedule: Schedule, values: Sequence[Array], first: int, seconds: float
) -> Iterator[list[Array]]:
    """The outputs of each slice from `first` on, in order."""
    token, workers = uuid.uuid4().hex, worker_count(executor)
    parcel: Any = Parcel(schedule.job._replace(flow=schedule.body, chunked=False), values)
    dask = _is_dask(executor)
    if dask:  # workers fetch it from one another, and the scheduler can make it again if they die
        parcel = executor.submit(_same, parcel, pure=False)
    each = max(
        1,
        int(
            min(
                _TASK_SECONDS * schedule.slices / seconds,
                schedule.slices / (8 * workers),
                _TASK_BYTES / schedule.piece_bytes,
            )
        ),
    )
    waiting = (
        range(start, min(start + each, schedule.slices))
        for start in range(first, schedule.slices, each)
    )
    running: deque[tuple[range, Any]] = deque()
    sent = 0
    try:
        while True:
            while len(running) < 3 * workers and (numbers := next(waiting, None)):
                sent += 1
                task = _run_slices, token, numbers, parcel if dask or sent <= workers else None
                running.append((numbers, executor.submit(*task)))
            if not running:
                return
            numbers, future = running.popleft()
            yield from (
                future.result() or executor.submit(_run_slices, token, numbers, parcel).result()
            )
    finally:
        for _, future in running:
            future.cancel()
        _held.pop(token, None)  # where the workers are threads of this process
