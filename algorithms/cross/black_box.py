"""A function on a grid that is called in batches, and never twice at a point."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, repeat
from numbers import Integral
from operator import mul
from typing import Any, Self

import numpy as np

import tngraph as tg

Function = Callable[[np.ndarray], Any]
_MOST_ENTRIES = 2**21  # in the points of one call
_SHARES = 32  # into which an executor's batch is cut


class BudgetSpent(Exception):
    """The next batch would pass the budget, so it was not evaluated."""


class BlackBox(tg.io.Result):
    """`f` takes (n, sites) integers to (n,) values. Give this object in place of `f` to use again
    all the values that it holds. `executor` is a `concurrent.futures.Executor` or a Dask client.
    `describe` turns a point into what messages should show.

    A file holds its values but not its function: after loading, set its attribute `f`."""

    def __init__(
        self, f: Function, dims: Sequence[int], executor: Any = None, describe: Function = list
    ) -> None:
        if not len(dims) or not all(isinstance(size, Integral) and size >= 1 for size in dims):
            raise ValueError(f"dims must list each site's size, an integer >= 1, not {dims!r}")
        self.f, self.dims, self.executor = f, list(map(int, dims)), executor
        self.describe, self.size = describe, math.prod(self.dims)
        # A point's key is its exact position in the grid, so the keys of its parts add up to it.
        strides = list(accumulate(self.dims[:-1], mul, initial=1))
        self._strides = np.array(strides, np.int64 if self.size < 2**63 else object)
        self._known: dict[int, Any] = {}
        self.dtype: np.dtype[Any] = np.dtype(float)
        self.budget = math.inf
        self.barred = math.nan
        """An infinite value that this run takes to mean "not allowed"."""
        self.largest = 0.0
        """Of the magnitudes seen."""

    def __len__(self) -> int:
        """The number of points evaluated."""
        return len(self._known)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        keys, first, places = np.unique(self.keys(points), return_index=True, return_inverse=True)
        return self.at(keys, lambda missing: points[first[missing]])[places]

    def keys(self, points: np.ndarray) -> np.ndarray:
        used = points.any(axis=0) if self._strides.dtype == object else slice(None)
        return np.asarray(points[:, used] @ self._strides[used], self._strides.dtype)

    def random(self, count: int, generator: np.random.Generator) -> np.ndarray:
        return generator.integers(self.dims, size=(count, len(self.dims)))

    def at(self, keys: np.ndarray, points: Function) -> np.ndarray:
        """The values at distinct keys. `points` makes those at the positions that it is given."""
        found = map(self._known.get, keys.tolist(), repeat(math.nan))
        values = np.fromiter(found, self.dtype, len(keys))
        if len(missing := np.flatnonzero(np.isnan(values))) + len(self) > self.budget:
            raise BudgetSpent
        step = max(_MOST_ENTRIES // len(self.dims), 1)
        if self.executor is not None:
            step = min(step, len(missing) // _SHARES + 1)
        parts = [missing[start : start + step] for start in range(0, len(missing), step)]
        keep = partial(self._kept, keys, points)
        if self.executor is None:
            results = [keep(part, self.f(points(part))) for part in parts]
        else:
            results = self._shared(parts, points, keep)
        values = values.astype(self.dtype, copy=False)
        for part, result in zip(parts, results, strict=True):
            values[part] = result
        return values

    def _shared(self, parts: list[np.ndarray], points: Function, keep: Any) -> list[np.ndarray]:
        """After a batch fails, no other is begun, but what those under way give is still kept."""
        futures = [self.executor.submit(self.f, points(part)) for part in parts]
        results, failures = [], []
        try:
            for part, future in zip(parts, futures, strict=True):
                try:
                    results.append(keep(part, future.result()))
                except Exception as error:
                    failures.append(error)
                    _cancel(futures)
        finally:
            _cancel(futures)
        if failures:
            raise failures[0]
        return results

    def _kept(self, keys: np.ndarray, points: Function, part: np.ndarray, result: Any) -> Any:
        values = np.asarray(result)
        if values.shape != part.shape or values.dtype.kind not in "biufc":
            raise ValueError(
                f"the function must give {len(part)} numbers for {len(part)} points, the first of "
                f"which is {self.describe(points(part[:1])[0].tolist())}; it gave {values.dtype} "
                f"of shape {values.shape}"
            )
        self.dtype = np.dtype(complex) if values.dtype.kind == "c" else self.dtype
        values = values.astype(self.dtype, copy=False)
        finite = np.isfinite(values)
        valid = finite | (values == self.barred)
        self._known.update(zip(keys[part[valid]].tolist(), values[valid].tolist(), strict=True))
        self.largest = float(abs(values[finite]).max(initial=self.largest))
        if not valid.all():
            point = self.describe(points(part[~valid][:1])[0].tolist())
            raise ValueError(f"the function gave {values[~valid][0]} at the point {point}")
        return values

    def _record(self) -> dict[str, Any]:
        """A key may be too long for any dtype, so each is a row of bytes, the lowest first."""
        width = self._key_bytes()
        keys = b"".join([key.to_bytes(width, "little") for key in self._known])
        values = np.fromiter(self._known.values(), self.dtype, len(self))
        rows = np.frombuffer(keys, np.uint8).reshape(-1, width)
        return {"dims": self.dims, "keys": rows, "values": values}

    @classmethod
    def _from_record(cls, fields: dict[str, Any]) -> Self:
        box, rows, values = cls(_not_saved, fields["dims"]), fields["keys"], fields["values"]
        width = box._key_bytes()
        if rows.dtype != np.uint8 or rows.shape != (len(values), width) or values.ndim != 1:
            raise ValueError("a black box needs a key for each of its values")
        if values.dtype.char not in "dD" or not np.isfinite(values).all():
            raise ValueError("a black box's values must be finite numbers")
        data = rows.tobytes()
        keys = [
            int.from_bytes(data[at : at + width], "little") for at in range(0, len(data), width)
        ]
        box._known = dict(zip(keys, values.tolist(), strict=True))
        if len(box) < len(keys) or max(keys, default=0) >= box.size:
            raise ValueError("a black box's points must be distinct, and on its grid")
        box.dtype, box.largest = np.dtype(values.dtype.char), float(abs(values).max(initial=0))
        return box

    def _key_bytes(self) -> int:
        return (self.size.bit_length() + 7) // 8


def _not_saved(points: np.ndarray) -> Any:
    raise ValueError("a file holds no function: set this black box's f, to evaluate new points")


def _cancel(futures: list[Any]) -> None:
    for future in futures:
        if not future.done():  # Dask would drop a result too
            future.cancel()


@contextmanager
def opened(f: Any, dims: Sequence[int], executor: Any, budget: float) -> Iterator[BlackBox]:
    """The box for one run, which may evaluate `budget` more points. An exception holds it."""
    box = f if isinstance(f, BlackBox) else BlackBox(f, dims)
    if box.dims != list(dims):
        raise ValueError(f"the black box has the dims {box.dims}, not {list(dims)}")
    if not budget >= 1:
        raise ValueError(f"max_evaluations must be at least 1, not {budget!r}")
    box.executor, box.budget = box.executor if executor is None else executor, len(box) + budget
    try:
        yield box
    except Exception as error:
        error.__dict__["black_box"] = box
        error.add_note(f"To use the {len(box):,} values so far, give this error's black_box as f.")
        raise
    except KeyboardInterrupt as interrupt:
        interrupt.__dict__["black_box"] = box
        raise
    finally:
        box.budget, box.barred = math.inf, math.nan


def on_coordinates(
    f: Callable[..., Any], coordinates: Callable[[Any], Any], dims: list[int]
) -> BlackBox:
    """The box of `f(x, y, ...)`, for a map from points to (variables, n) coordinates."""
    if isinstance(f, BlackBox):
        return f
    return BlackBox(partial(_spread, f, coordinates), dims, describe=partial(_place, coordinates))


# Functions of the module, unlike closures, can be sent to other processes.


def _spread(f: Callable[..., Any], coordinates: Callable[[Any], Any], points: Any) -> Any:
    return f(*coordinates(points))


def _place(coordinates: Callable[[Any], Any], point: Any) -> Any:
    return coordinates(point).ravel().tolist()
