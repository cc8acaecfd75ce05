"""Loads the compiled loops on first use, and wakes the threads that help with them."""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from tngraph.backends import DType
from tngraph.sectors.records import BOARD, WORKERS, Routines
from tngraph.support import forks, threads
from tngraph.support.compiled import Compiled, jit_disabled

DOUBLE = np.dtype(float)
_USES = tuple(
    f"tngraph.{name}"
    for name in (
        *("backends.cpu.pointers", "backends.cpu.registers"),
        *("sectors.records", "sectors.sandwich_records", "sectors.symmetry"),
    )
)
_WORTH_WAKING = 2**10  # entries of a tensor
_LAPACK = {
    "d": ("dsyevd", "dgesdd", "dgesvd", "dgeqrf", "dorgqr"),
    "D": ("zheevd", "zgesdd", "zgesvd", "zgeqrf", "zungqr"),
}


@cache
def kernel(module: str, function: str, dtype: DType = DOUBLE) -> Callable[..., Any]:
    """It checks no types: its arrays must be contiguous, and those of numbers of this dtype."""
    if jit_disabled():
        raise RuntimeError("tensors with charges need Numba's compiler: unset NUMBA_DISABLE_JIT")
    title, path = f"{dtype.name} kernels for charges", f"tngraph.sectors.kernels.{module}"
    dispatcher: Any = Compiled(title, path, function, function, dtype, uses=_USES).load()
    (code,) = dispatcher.overloads.values()
    entry_point = code.entry_point

    def call(*arguments: Any) -> Any:
        try:
            return entry_point(*arguments)
        except SystemError as error:
            # Numba runs Python to return an array, and does not expect Ctrl-C there.
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__:
                cause = cause.__cause__
            raise cause from None

    return call


@cache
def gemm(dtype: DType) -> int:
    """The address of the product of two matrices."""
    return int(kernel("gemm", "address", dtype)(np.ones(1, dtype)))


@cache
def routines(dtype: DType) -> Routines:
    """Of double precision."""
    from numba.extending import get_cython_function_address as address

    lapack = [address("scipy.linalg.cython_lapack", name) for name in _LAPACK[dtype.char]]
    return Routines(gemm(dtype), *lapack)


class _Team(threading.local):
    """Each thread that calls has a board of its own."""

    board: np.ndarray | None = None
    asleep: list[int]


_team = _Team()
forks.in_child(lambda: setattr(_team, "board", None))


def board(entries: int) -> np.ndarray:
    """For a job on a tensor of this size. If that is worth it, helpers are woken to watch it."""
    if (own := _team.board) is None:
        own = np.zeros(BOARD, np.int64)
        own[WORKERS] = threads.count()
        _team.asleep, _team.board = list(range(1, threads.count())), own
    if entries >= _WORTH_WAKING and (asleep := _team.asleep):
        watch = kernel("board", "watch")
        for _ in range(len(asleep)):
            threads.submit(_help, (watch, own, asleep.pop(), asleep))
    return own


def _help(duty: tuple[Callable[..., None], np.ndarray, int, list[int]]) -> None:
    watch, board, worker, asleep = duty
    watch(board, worker)
    asleep.append(worker)
