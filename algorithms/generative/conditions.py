"""What users give as `given=`: values, sets and ranges, for all rows or for each."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.symbols import in_order
from tngraph.algorithms.tables import reading
from tngraph.algorithms.tables.categories import Categories
from tngraph.algorithms.tables.columns import MISSING, Column, Range
from tngraph.algorithms.tables.numeric import Numbers
from tngraph.algorithms.tables.schema import Schema

Given = Mapping[Hashable, object] | tg.Array | None


class _Members(NamedTuple):
    """A condition that lists the values which it allows."""

    values: np.ndarray
    cells: np.ndarray
    shares: np.ndarray


class _Limits(NamedTuple):
    """A condition on numbers that allows all between two."""

    start: float
    stop: float


class Conditions:
    """`rows` and `sets` are evidence, as `tg.Distribution` takes it. There is one row, unless
    the conditions differ `by_row`. `index` is that of the Series that they came in."""

    def __init__(self, schema: Schema, given: Given) -> None:
        self.columns = schema.columns
        wishes: dict[Hashable, tg.Array] = {} if given is None else dict(given.items())
        sites = {name: site for site, name in enumerate(schema.names)}
        if unknown := wishes.keys() - sites.keys():
            raise ValueError(f"there is no column {unknown.pop()!r}")
        listed = {name: own for name, own in wishes.items() if _is_by_row(own)}
        lengths = {name: len(own) for name, own in listed.items()}
        if len(set(lengths.values())) > 1 or 0 in lengths.values():
            raise ValueError(f"conditions by row need one length above 0, unlike {lengths}")
        indexes = [own.index for own in listed.values() if reading.is_pandas(own)]
        if not all(index.equals(indexes[0]) for index in indexes):
            raise ValueError("the Series in given have different indexes: align them first")
        self.by_row, self.index = bool(listed), indexes[0] if indexes else None
        self.rows = np.full((max(lengths.values(), default=1), len(sites)), MISSING, np.int32)
        self.sets: dict[int, np.ndarray] = {}
        self._values: dict[int, np.ndarray] = {}
        self._choices: dict[int, list[_Members | _Limits]] = {}
        for name, wish in wishes.items():
            self._add(sites[name], wish if name in listed else [wish])

    def decode(self, site: int, cells: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """A value from each of these drawn cells that meets its row's condition."""
        column = self.columns[site]
        if site not in self._values and site not in self._choices:
            return column.decode(cells, random)
        values, evidence = column.drawn(cells, random), np.resize(self.rows[:, site], len(cells))
        if site in self._values:
            known = evidence != MISSING
            values[known] = np.resize(self._values[site], len(cells))[known]
        for code, choice in enumerate(self._choices.get(site, ()), column.size):
            rows = np.flatnonzero(evidence == code)
            values[rows] = _drawn(column, choice, cells[rows], random)
        return column.shown(values)

    def _add(self, site: int, wishes: tg.Array) -> None:
        column = self.columns[site]
        if not hasattr(wishes, "dtype"):
            wishes = np.fromiter(wishes, object, len(wishes))
        if wishes.dtype.kind == "O":
            choices = [_as_choice(column, wish) for wish in wishes]
            if any(isinstance(choice, frozenset | Range) for choice in choices):
                self._add_choices(site, choices)
                return
        self._values[site] = column.plain(wishes)
        self.rows[:, site] = column.encode(wishes).codes

    def _add_choices(self, site: int, choices: list[Hashable]) -> None:
        column = self.columns[site]
        distinct = reading.labels(column.name, np.fromiter(choices, object, len(choices)))
        self._choices[site] = [_resolved(column, choice) for choice in distinct.distinct]
        masks = np.array([_mask(column, choice) for choice in self._choices[site]])
        if not (largest := masks.max(1, keepdims=True)).all():
            impossible = distinct.distinct[largest.argmin()]
            raise ValueError(f"no value of column {column.name!r} lies in {impossible}")
        self.sets[site] = masks / largest
        self.rows[:, site] = distinct.spread(column.size + np.arange(len(masks)), MISSING)


def _is_by_row(wish: object) -> bool:
    """A tuple may be a category, so it is one value."""
    return isinstance(wish, list) or getattr(wish, "ndim", 0) > 0


def _as_choice(column: Column, wish: tg.Array) -> Hashable:
    """A `Range` or a frozenset, if the wish is more than one value."""
    if isinstance(wish, slice):
        if wish.step is not None:
            raise ValueError(f"the range of column {column.name!r} cannot have a step: give a set")
        is_point = wish.start is not None and wish.start == wish.stop
        return frozenset([wish.start]) if is_point else Range(wish.start, wish.stop)
    is_whole = isinstance(column, Numbers) and column.step == 1
    if isinstance(wish, range) and wish.step == 1 and is_whole:
        return Range(wish.start, wish.stop, holds_stop=False)
    is_category = isinstance(column, Categories) and isinstance(wish, Hashable) and wish in column
    if hasattr(wish, "closed_left") and not is_category:
        return Range(wish.left, wish.right, wish.closed_left, wish.closed_right)
    if isinstance(wish, set | range):
        return frozenset(wish)
    return Range(wish, wish) if isinstance(wish, frozenset) and is_category else wish


def _resolved(column: Column, choice: Hashable) -> _Members | _Limits:
    if isinstance(choice, Range) and isinstance(column, Numbers):
        return _Limits(*column.limits(choice))
    if isinstance(choice, Range) and isinstance(column, Categories):
        listed = column.within(choice)
    else:
        listed = in_order(choice) if isinstance(choice, frozenset) else [choice]
    if not listed:
        raise ValueError(f"no value of column {column.name!r} lies in {choice}")
    members = np.fromiter(listed, object, len(listed))
    cells, missing, log_shares = column.encode(members, shares=True)
    if missing is not None:
        raise ValueError(f"the set for column {column.name!r} holds a missing value")
    return _Members(column.plain(members), cells, np.exp(log_shares - np.max(log_shares)))


def _mask(column: Column, choice: _Members | _Limits) -> np.ndarray:
    """How much of each cell a condition allows."""
    if isinstance(choice, _Members):
        return np.bincount(choice.cells, choice.shares, column.size)
    assert isinstance(column, Numbers)
    return column.overlaps(*choice)


def _drawn(
    column: Column, choice: _Members | _Limits, cells: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    if isinstance(choice, _Limits):
        assert isinstance(column, Numbers)
        return column.drawn(cells, random, *choice)
    places = np.empty(len(cells), int)
    for cell in np.unique(cells):
        members, rows = np.flatnonzero(choice.cells == cell), cells == cell
        shares = choice.shares[members]
        places[rows] = random.choice(members, rows.sum(), p=shares / shares.sum())
    return np.asarray(choice.values[places])
