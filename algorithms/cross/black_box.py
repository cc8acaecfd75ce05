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
from tngraph.algorithms.cross.lattice import Lattice

Function = Callable[[np.ndarray], Any]
_MOST_ENTRIES = 2**21  # in the points of one call
_SHARES = 32  # into which an executor's batch is cut
_ABSENT = -1  # the row of a value that is not held
# What NumPy and Python say when code that was written for one point meets an array.
_SCALAR_CODE = (
    "to Python scalars",
    "truth value of an array",
    "to a scalar",
    "many values to unpack",
)


class BudgetSpent(Exception):
    """The next batch would pass the budget, so it was not evaluated."""


class BlackBox(tg.io.Result):
    """`f` takes (n, sites) integers to (n,) values. Give this object in place of `f` to use again
    all the values that it holds. `executor` is a `concurrent.futures.Executor` or a Dask client.
    `describe` turns a point into what messages should show. With `vectors`, `f` may give (n, k)
    values, which only `tci` takes.

    A file holds its values but not its function: after loading, set its attribute `f`."""

    def __init__(
        self,
        f: Function,
        dims: Sequence[int],
        executor: Any = None,
        describe: Function = list,
        *,
        vectors: bool = False,
    ) -> None:
        if not len(dims) or not all(isinstance(size, Integral) and size >= 1 for size in dims):
            raise ValueError(f"dims must list each site's size, an integer >= 1, not {dims!r}")
        self.f, self.dims, self.executor = f, list(map(int, dims)), executor
        self.describe, self.size = describe, math.prod(self.dims)
        # A point's key is its exact position in the grid, so the keys of its parts add up to it.
        strides = list(accumulate(self.dims[:-1], mul, initial=1))
        self._strides = np.array(strides, np.int64 if self.size < 2**63 else object)
        self._rows: dict[int, int] = {}  # of each key's value, in the order of evaluation
        self._values = np.empty(0)  # with room to grow
        self._takes_vectors = vectors
        self._vectorized = 'numpy.vectorize(f, [float], signature="(n)->()")'
        self.lattice = Lattice(self.dims)
        """It says which points are neighbours."""
        self.budget = math.inf
        self.barred = math.nan
        """An infinite value that this run takes to mean "not allowed"."""
        self.largest = 0.0
        """Of the magnitudes seen."""

    def __len__(self) -> int:
        """The number of points evaluated."""
        return len(self._rows)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._values.dtype

    @property
    def values(self) -> np.ndarray:
        """All that are held, in the order of their evaluation."""
        return self._values[: len(self)]

    def points(self) -> np.ndarray:
        """Those of `values`."""
        keys = np.fromiter(self._rows, self._strides.dtype, len(self))
        points = np.empty((len(self), len(self.dims)), self.lattice.dtype)
        for site, size in enumerate(self.dims):
            keys, points[:, site] = keys // size, keys % size
        return points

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
        rows = self.rows(keys, points)
        return np.asarray(self._values[rows])

    def rows(self, keys: np.ndarray, points: Function) -> np.ndarray:
        """The same, as rows of `values`."""
        rows = np.fromiter(map(self._rows.get, keys.tolist(), repeat(_ABSENT)), np.intp, len(keys))
        missing = np.flatnonzero(rows == _ABSENT)
        if len(missing) + len(self) > self.budget:
            raise BudgetSpent
        step = max(_MOST_ENTRIES // len(self.dims), 1)
        if self.executor is not None:
            step = min(step, len(missing) // _SHARES + 1)
        parts = [missing[start : start + step] for start in range(0, len(missing), step)]
        keep = partial(self._kept, keys, points)
        try:
            if self.executor is None:
                results = [keep(part, self.f(points(part))) for part in parts]
            else:
                results = self._shared(parts, points, keep)
        except (TypeError, ValueError) as error:
            if not self._rows:
                explain_scalar_code(error, self._hint())
            raise
        for part, result in zip(parts, results, strict=True):
            rows[part] = result
        return rows

    def _hint(self) -> str:
        return f"The function gets many points at once: if it takes one, pass {self._vectorized}"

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
        """Returns the values' rows."""
        values = np.asarray(result)
        if advice := self._wrong_shape(values, len(part)):
            raise ValueError(
                f"the function must give {len(part)} numbers for {len(part)} points, the first of "
                f"which is {self.describe(points(part[:1])[0].tolist())}; it gave {values.dtype} "
                f"of shape {values.shape}. {advice}"
            )
        values = values.astype(complex if values.dtype.kind == "c" else float, copy=False)
        largest = float(abs(values).max())
        if math.isfinite(largest):
            self.largest = max(largest, self.largest)
            return self._append(keys[part], values)
        finite = np.isfinite(values)
        self.largest = float(abs(values[finite]).max(initial=self.largest))
        valid = (finite | (values == self.barred)).reshape(len(part), -1).all(1)
        if valid.all():
            return self._append(keys[part], values)
        self._append(keys[part[valid]], values[valid])
        point = self.describe(points(part[~valid][:1])[0].tolist())
        raise ValueError(f"the function gave {values[~valid][0]} at the point {point}")

    def _wrong_shape(self, values: np.ndarray, count: int) -> str:
        """What to do about it, or nothing if these values will do."""
        if values.dtype.kind not in "biufc":
            return "Those are not numbers"
        if values.ndim < 2 and values.shape != (count,):
            return self._hint()
        if values.ndim > 1 and not self._takes_vectors:
            return "Only tci and Quantics.interpolate take vectors, or a BlackBox with vectors=True"
        if values.ndim > 2 or len(values) != count or not values.size:
            return "Give vectors as (points, components), as numpy.stack(..., axis=-1) does"
        if self._rows and values.shape[1:] != self._values.shape[1:]:
            return f"Each earlier value had the shape {self._values.shape[1:]}"
        return ""

    def _append(self, keys: np.ndarray, values: np.ndarray) -> np.ndarray:
        begin, end = len(self), len(self) + len(keys)
        dtype = np.promote_types(self.dtype, values.dtype)
        if not begin or end > len(self._values) or dtype != self.dtype:
            grown = np.empty((2 * end, *values.shape[1:]), dtype)
            if begin:
                grown[:begin] = self.values
            self._values = grown
        self._values[begin:end] = values
        self._rows.update(zip(keys.tolist(), range(begin, end), strict=True))
        return np.arange(begin, end)

    def _record(self) -> dict[str, Any]:
        """A key may be too long for any dtype, so each is a row of bytes, the lowest first."""
        width = self._key_bytes()
        keys = b"".join([key.to_bytes(width, "little") for key in self._rows])
        rows = np.frombuffer(keys, np.uint8).reshape(-1, width)
        return {"dims": self.dims, "keys": rows, "values": self.values}

    @classmethod
    def _from_record(cls, fields: dict[str, Any]) -> Self:
        box, rows, values = cls(_not_saved, fields["dims"]), fields["keys"], fields["values"]
        width = box._key_bytes()
        if rows.dtype != np.uint8 or rows.shape != (len(values), width) or values.ndim > 2:
            raise ValueError("a black box needs a key for each of its values")
        if values.dtype.char not in "dD" or np.isnan(values).any():
            raise ValueError("a black box's values must be numbers")
        data = rows.tobytes()
        keys = [
            int.from_bytes(data[at : at + width], "little") for at in range(0, len(data), width)
        ]
        box._append(np.array(keys, object), values)
        if len(box) < len(keys) or max(keys, default=0) >= box.size:
            raise ValueError("a black box's points must be distinct, and on its grid")
        box._takes_vectors = values.ndim == 2
        box.largest = float(abs(values[np.isfinite(values)]).max(initial=0))
        return box

    def _key_bytes(self) -> int:
        return (self.size.bit_length() + 7) // 8


def explain_scalar_code(error: Exception, hint: str) -> None:
    """Raises the error again with the hint, if it looks like code for one point given many."""
    is_plain = type(error) in (TypeError, ValueError)
    if is_plain and any(sign in str(error) for sign in _SCALAR_CODE):
        raise type(error)(f"{str(error).rstrip('.')}. {hint}") from error


def _not_saved(points: np.ndarray) -> Any:
    raise ValueError("a file holds no function: set this black box's f, to evaluate new points")


def _cancel(futures: list[Any]) -> None:
    for future in futures:
        if not future.done():  # Dask would drop a result too
            future.cancel()


@contextmanager
def opened(
    f: Any, dims: Sequence[int], executor: Any, budget: float, vectors: bool = False
) -> Iterator[BlackBox]:
    """The box for one run, which may evaluate `budget` more points. An exception holds it."""
    box = f if isinstance(f, BlackBox) else BlackBox(f, dims, vectors=vectors)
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
    f: Callable[..., Any], coordinates: Callable[[Any], Any], dims: list[int], vectors: bool = False
) -> BlackBox:
    """The box of `f(x, y, ...)`, for a map from points to (variables, n) coordinates."""
    if isinstance(f, BlackBox):
        return f
    describe = partial(_place, coordinates)
    box = BlackBox(partial(_spread, f, coordinates), dims, describe=describe, vectors=vectors)
    box._vectorized = "numpy.vectorize(f, [float])"
    return box


# Functions of the module, unlike closures, can be sent to other processes.


def _spread(f: Callable[..., Any], coordinates: Callable[[Any], Any], points: Any) -> Any:
    return f(*coordinates(points))


def _place(coordinates: Callable[[Any], Any], point: Any) -> Any:
    return coordinates(point).ravel().tolist()
