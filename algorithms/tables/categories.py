"""Columns whose values have no distances: strings, booleans, pandas' categories and intervals."""

import re
import reprlib
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Self

import numpy as np

import tngraph as tg
from tngraph.algorithms.symbols import in_order, number_or_text_key
from tngraph.algorithms.tables import reading
from tngraph.algorithms.tables.columns import MISSING, Column, Encoded, Range, code_dtype, novelty

MOST_CELLS = 1000
"""Past that, the rarest categories share the last cell."""
_MOST_RESERVED = 0.5
_UNSEEN = -2
_DIGITS = re.compile(r"\s*[+-]?\d+(\.\d*)?\s*")


@dataclass(eq=False)
class Categories(Column):
    values: list[Hashable]
    cells: np.ndarray = field(repr=False)
    """Of each value."""
    shares: np.ndarray = field(repr=False)
    """Of each value within its cell."""
    reserved: float
    """The probability of a category that is not among the values. With 0, such is an error."""
    ordered: bool = False

    @classmethod
    def learn(
        cls,
        name: Hashable,
        column: tg.Array,
        weights: np.ndarray | None,
        declared: Iterable[Hashable] | None = None,
    ) -> Self:
        """`declared` are all the values that can occur."""
        found = reading.labels(name, column)
        if declared is not None:
            values = list(dict.fromkeys(in_order(declared)))
        elif hasattr(column.dtype, "categories"):
            values = column.dtype.categories.tolist()
        elif found.distinct and all(isinstance(value, bool | np.bool_) for value in found.distinct):
            values = [False, True]
            declared = values
        else:
            values = sorted(found.distinct, key=_sort_key)
        place = {value: at for at, value in enumerate(values)}
        seen = np.bincount(found.places + 1, weights, len(found.distinct) + 1)[1:]
        counts = np.zeros(len(values))
        for value, count in zip(found.distinct, seen, strict=True):
            if value not in place:
                raise _unknown(name, value, values)
            counts[place[value]] += count
        cells = _commonest_apart(counts, MOST_CELLS)
        shares = (counts + 0.5) / np.bincount(cells, counts + 0.5)[cells]
        reserved = min(novelty(seen).sum() / (seen.sum() + 1), _MOST_RESERVED) or _MOST_RESERVED
        return cls(
            name,
            str(column.dtype),
            np.bincount(cells, counts, 1),
            values,
            cells,
            shares,
            float(reserved) if declared is None else 0.0,
            bool(getattr(column.dtype, "ordered", False)),
        )

    @property
    def reserved_share(self) -> float:
        return self.reserved if self.values else 0.0

    def novel(self, column: tg.Array) -> int:
        found = reading.labels(self.name, column)
        unseen = np.array([self.place(value) == _UNSEEN for value in found.distinct], bool)
        return int(found.spread(unseen, False).sum())

    def encode(self, column: tg.Array, shares: bool = False) -> Encoded:
        found = reading.labels(self.name, column)
        places = np.array([self.place(value) for value in found.distinct], int)
        seen = places != _UNSEEN
        cells = np.full(len(places), MISSING, code_dtype(self.size))
        cells[seen] = self.cells[places[seen]]
        missing = found.places < 0
        log_shares: np.ndarray | float = 0.0
        if shares:
            each = np.full(len(places), self.reserved)
            each[seen] = self.shares[places[seen]] * (1 - self.reserved)
            log_shares = found.spread(np.log(each), 0.0)
        return Encoded(found.spread(cells, MISSING), missing if missing.any() else None, log_shares)

    def place(self, value: Hashable) -> int:
        """Among the values; negative if it is not one of them."""
        if value in self._places:
            return self._places[value]
        # `read_csv` gives numbers for a part of a file in which such a column has only digits.
        if value in self._places_of_digits:
            return self._places_of_digits[value]
        if not self.reserved:
            raise _unknown(self.name, value, self.values)
        return _UNSEEN

    def __contains__(self, value: object) -> bool:
        return value in self._places

    def plain(self, column: tg.Array) -> np.ndarray:
        found = reading.labels(self.name, column)
        places = np.array([self.place(value) for value in found.distinct], int)
        if (places == _UNSEEN).any():
            raise _unknown(self.name, found.distinct[places.argmin()], self.values)
        return found.spread(places, MISSING)

    def shown(self, plain: np.ndarray) -> np.ndarray:
        return self.array.take(plain) if self.values else np.full(len(plain), None)

    def drawn(self, codes: np.ndarray, random: np.random.Generator | None = None) -> np.ndarray:
        if len(self.values) <= self.size:
            return codes.astype(np.intp)
        by_share = np.argsort(self.shares, kind="stable")
        commonest = np.empty(self.size, int)
        commonest[self.cells[by_share]] = by_share
        places = commonest[codes]
        if random is not None:
            pooled, rows = np.flatnonzero(self.cells == self.size - 1), codes == self.size - 1
            places[rows] = random.choice(pooled, rows.sum(), p=self.shares[pooled])
        return np.asarray(places)

    def groups(self, most: int) -> np.ndarray:
        return _commonest_apart(self.counts, most)

    def within(self, span: Range) -> Sequence[Hashable]:
        """The values from one to another, in the column's order."""
        for end in (span.start, span.stop):
            if end is not None and end not in self._places:
                raise ValueError(f"column {self.name!r} has no category {end!r} to end a range")
        start = 0 if span.start is None else self._places[span.start] + (not span.holds_start)
        stop = None if span.stop is None else self._places[span.stop] + span.holds_stop
        return self.values[start:stop]

    @cached_property
    def array(self) -> np.ndarray:
        """The values, as numbers if they are all numbers of one type."""
        kinds = set(map(type, self.values))
        if len(kinds) == 1 and issubclass(kinds.pop(), Real | np.bool_):
            return np.array(self.values)
        return np.fromiter(self.values, object, len(self.values))

    @cached_property
    def _places_of_digits(self) -> dict[object, int]:
        """By the number that each text would be read as, unless two would be the same."""
        texts = [
            value for value in self.values if isinstance(value, str) and _DIGITS.fullmatch(value)
        ]
        numbers = Counter(map(float, texts))
        return {float(text): self._places[text] for text in texts if numbers[float(text)] == 1}

    @cached_property
    def _places(self) -> dict[object, int]:
        return {value: at for at, value in enumerate(self.values)}


def _sort_key(value: object) -> tuple[int, object]:
    """Intervals go by their ends, not by their text."""
    if hasattr(value, "left") and hasattr(value, "right"):
        return 2, (number_or_text_key(value.left), number_or_text_key(value.right))
    return number_or_text_key(value)


def _commonest_apart(counts: np.ndarray, most: int) -> np.ndarray:
    """Numbers under `most`, in order. If there are too many counts, the least share the last."""
    if len(counts) <= most:
        return np.arange(len(counts))
    numbers = np.full(len(counts), most - 1)
    numbers[np.sort(np.argsort(-counts, kind="stable")[: most - 1])] = np.arange(most - 1)
    return numbers


def _unknown(name: Hashable, value: object, values: list[Hashable]) -> ValueError:
    return ValueError(
        f"column {name!r} has the unknown category {value!r}, beside {reprlib.repr(values)}"
    )
