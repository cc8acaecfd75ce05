"""Users' tables as integer codes, and back. A missing value is the code -1."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from tngraph.algorithms.symbols import in_order, number_or_text_key

MOST_CATEGORIES = 1000
CELLS = 128
"""A continuous column is cut into this many cells. The outer two are tails that fall off."""
_MOST_FRACTIONS = 32  # a column with more values that are not whole numbers is continuous


class Column(NamedTuple):
    name: Any
    values: np.ndarray
    """The categories, or if it is continuous, the cells' edges."""
    continuous: bool = False

    @property
    def size(self) -> int:
        return len(self.values) - self.continuous

    def encode(self, values: np.ndarray) -> np.ndarray:
        if self.continuous:
            numbers = _numbers(self.name, values)
            cells = np.searchsorted(self.values[1:-1], numbers)
            return np.where(np.isnan(numbers), -1, cells)
        whole = values.dtype.kind in "biu" and np.array_equal(self.values, np.arange(self.size))
        if whole and 0 <= values.min(initial=0) <= values.max(initial=0) < self.size:
            return values
        distinct, places = _distinct(self.name, values)
        number = {value: code for code, value in enumerate(self.values.tolist())}
        for value in distinct:
            if value not in number and not _is_missing(value):
                raise ValueError(
                    f"column {self.name!r} has the unknown category {value!r}; "
                    "if it can occur, list it in categories= before fitting"
                )
        return np.take(np.array([number.get(value, -1) for value in distinct], np.int16), places)

    def decode(self, codes: np.ndarray, random: np.random.Generator | None = None) -> np.ndarray:
        """A continuous value is drawn within its cell, or without `random` is the cell's middle."""
        if not self.continuous:
            return self.values[codes]  # type: ignore[no-any-return]
        within = np.full(len(codes), 0.5) if random is None else 1 - random.random(len(codes))
        within = np.select(
            [codes == 0, codes == CELLS - 1], [1 + np.log(within), -np.log(within)], within
        )
        return self.values[0] + (codes + within) * (self.values[1] - self.values[0])  # type: ignore[no-any-return]

    def log_density(self, values: np.ndarray) -> np.ndarray:
        """Of continuous values within their cells."""
        numbers, width = _numbers(self.name, values), self.values[1] - self.values[0]
        beyond = abs(numbers - numbers.clip(self.values[1], self.values[-2]))
        return np.nan_to_num(-np.log(width) - beyond / width)  # type: ignore[no-any-return]


def split(table: Any) -> tuple[list[Any], list[np.ndarray]]:
    """The columns' names and values, from a DataFrame or a checked array."""
    if hasattr(table, "iloc"):
        if len(set(names := list(table.columns))) < len(names):
            raise ValueError(f"column {max(names, key=names.count)!r} occurs twice")
        return names, [table.iloc[:, at].to_numpy() for at in range(len(names))]
    small = table.dtype.kind in "iu" and table.size and table.min() >= 0 and table.max() < 128
    columns = np.empty(table.shape[::-1], np.int8 if small else table.dtype)
    for start in range(0, len(table), 1024):  # in pieces that stay in cache
        columns[:, start : start + 1024] = table[start : start + 1024].T
    return list(range(len(columns))), list(columns)


def learn(table: Any, declared: Any, continuous: bool) -> list[Column]:
    """`declared` gives categories by column. With `continuous`, columns of fractions may be."""
    names, columns = split(table)
    if declared is not None and not isinstance(declared, Mapping):
        if len(declared) != len(names):
            raise ValueError(f"categories has {len(declared)} lists, for {len(names)} columns")
        declared = dict(zip(names, declared, strict=True))
    if unknown := set(declared or ()) - set(names):
        raise ValueError(f"categories names the column {unknown.pop()!r}, which the table lacks")
    found = []
    for at, (name, values) in enumerate(zip(names, columns, strict=True)):
        dtype = table.dtypes.iloc[at] if hasattr(table, "iloc") else table.dtype
        listed = (declared or {}).get(name, getattr(dtype, "categories", None))
        if listed is not None:
            found.append(Column(name, _array(list(dict.fromkeys(in_order(listed))))))
        else:
            found.append(
                _inferred(name, values, dtype if isinstance(dtype, np.dtype) else None, continuous)
            )
    return found


def _inferred(name: Any, values: np.ndarray, dtype: Any, continuous: bool) -> Column:
    seen = [value for value in _distinct(name, values)[0] if not _is_missing(value)]
    fractions = sum(isinstance(value, float) and not value.is_integer() for value in seen)
    if fractions > min(_MOST_FRACTIONS, max(len(values) // 2, 4)):
        if not continuous:
            raise ValueError(
                f"column {name!r} is continuous, with {len(seen):,} values: cut it into "
                "categories, or use SketchedDensity with basis="
            )
        return Column(name, np.linspace(min(seen), max(seen), CELLS + 1), True)
    if len(seen) > MOST_CATEGORIES:
        raise ValueError(
            f"column {name!r} has {len(seen):,} categories; at most {MOST_CATEGORIES:,}"
        )
    if len(seen) == 1 and isinstance(seen[0], Real) and seen[0] in (0, 1):
        seen = np.array([0, 1], type(seen[0])).tolist()  # a bit that happened to be constant
    return Column(
        name, _array(seen) if dtype is None or dtype.kind == "O" else np.array(seen, dtype)
    )


def _array(values: Sequence[Any]) -> np.ndarray:
    kinds = set(map(type, values))
    if len(kinds) == 1 and issubclass(kinds.pop(), Real | np.generic):
        return np.array(values)
    return np.fromiter(values, object, len(values))


def _distinct(name: Any, values: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """The values that occur, sorted where they can be, and each row's place among them."""
    if values.dtype == np.int8 and values.min(initial=0) >= 0:
        occurs = np.bincount(values) > 0
        places = values if occurs.all() else occurs.cumsum()[values] - 1
        return np.flatnonzero(occurs).tolist(), places
    if values.dtype.kind != "O":
        unique, places = np.unique(values, return_inverse=True)
        distinct = unique.tolist()
    else:
        listed = [None if _is_missing(value) else value for value in values]
        distinct = sorted(dict.fromkeys(listed), key=number_or_text_key)
        number = {value: at for at, value in enumerate(distinct)}
        places = np.array([number[value] for value in listed], int)
    if np.inf in distinct or -np.inf in distinct:
        raise ValueError(f"column {name!r} holds infinity")
    return distinct, places


def _is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def _numbers(name: Any, values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "O":
        values = np.array([np.nan if _is_missing(value) else value for value in values])
    if np.isinf(numbers := values.astype(float)).any():
        raise ValueError(f"column {name!r} holds infinity")
    return numbers
