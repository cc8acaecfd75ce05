"""Shares numbered tasks among threads, through a board that they all watch.

The caller takes tasks too, and waits only for those that have begun. So it finishes alone if no
helper is awake. A task writes only its own part of a result, so who takes it changes nothing.
"""

from typing import Any

import numpy as np

from tngraph.backends.cpu.pointers import atomic_add, atomic_read, yield_core
from tngraph.sectors.kernels.calls import atomic_write, call, start_of
from tngraph.sectors.records import ARGUMENTS, COUNT, DONE, ENTRY, LEFT, WORKERS
from tngraph.support.jit import general_helper as helper

Array = Any
_WORTH_SHARING = 60_000  # multiplications, or as much other work
_SPINS, _IDLE_YIELDS = 2000, 2000  # a helper leaves after a few idle milliseconds


def example(_function: str, _dtype: np.dtype[Any]) -> tuple[Any, ...]:
    return np.empty(1, np.int64), 0


@helper
def share(board: Array, entry: int, arguments: int, count: int, work: float) -> None:
    """Run `entry(arguments, task, worker)` for each of so many tasks, the first ones first."""
    if count < 2 or board[WORKERS] < 2 or work < _WORTH_SHARING:
        for task in range(count):
            call(entry, (arguments, task, 0))
        return
    board[ENTRY], board[ARGUMENTS], board[COUNT], board[DONE] = entry, arguments, count, 0
    atomic_write(start_of(board) + 8 * LEFT, count)
    _take_tasks(board, 0)
    spins = 0
    while atomic_read(start_of(board) + 8 * DONE) < count:
        spins += 1
        if spins > _SPINS:
            yield_core()


@helper
def _take_tasks(board: Array, worker: int) -> None:
    # Once it has a task, the job on the board cannot change until that is done.
    while True:
        left = atomic_add(start_of(board) + 8 * LEFT, -1)
        if left <= 0:
            return
        call(board[ENTRY], (board[ARGUMENTS], board[COUNT] - left, worker))
        atomic_add(start_of(board) + 8 * DONE, 1)


def watch(board: Array, worker: int) -> None:
    """A helper's life."""
    idle = 0
    while idle < _SPINS * _IDLE_YIELDS:
        idle += 1
        if atomic_read(start_of(board) + 8 * LEFT) > 0:
            _take_tasks(board, worker)
            idle = 0
        elif idle % _SPINS == 0:
            yield_core()
