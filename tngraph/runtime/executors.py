"""What an executor has: a `concurrent.futures.Executor`, or a Dask client."""

import socket
from collections import Counter
from typing import Any, NamedTuple

from tngraph.backends import Backend
from tngraph.runtime.memory import usable
from tngraph.support import threads

_BEFORE_SPILLING = 0.5  # Dask starts to spill at six tenths of a worker's limit


def is_dask(executor: Any) -> bool:
    return hasattr(executor, "nthreads") and hasattr(executor, "scatter")


def check(executor: Any) -> None:
    if not hasattr(executor, "submit"):
        raise TypeError(f"executor must be an Executor or a Dask Client, not {executor!r}")


def task_count(executor: Any) -> int:
    """How many tasks it runs at once, now."""
    if is_dask(executor):
        return max(int(sum(executor.nthreads().values())), 1)
    return int(getattr(executor, "_max_workers", threads.count()))


def tasks_per_process(executor: Any) -> int:
    """How many tasks share the cores that one of them sees."""
    return (
        int(max(executor.nthreads().values(), default=1))
        if is_dask(executor)
        else task_count(executor)
    )


class _Worker(NamedTuple):
    host: str
    tasks: int
    limit: float | None
    free_bytes: int


def _describe(backend: Backend, dask_worker: Any) -> _Worker:
    limit = dask_worker.memory_manager.memory_limit
    return _Worker(socket.gethostname(), dask_worker.state.nthreads, limit, backend.free_bytes())


def memory_each(executor: Any, backend: Backend) -> float:
    """The bytes that one task may take, and that this process has free for the rest."""
    here = usable(backend.free_bytes())
    if not is_dask(executor):
        return here / (task_count(executor) + 1)
    while not (workers := list(executor.run(_describe, backend).values())):
        executor.submit(int, pure=False).result()  # an adaptive cluster starts a worker for it
    on_host: Counter[str] = Counter([socket.gethostname()])
    for worker in workers:
        on_host[worker.host] += worker.tasks
    shares = [usable(worker.free_bytes) / on_host[worker.host] for worker in workers]
    shares += [_BEFORE_SPILLING * worker.limit / worker.tasks for worker in workers if worker.limit]
    return min(here, *shares)
