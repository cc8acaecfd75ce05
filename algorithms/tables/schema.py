"""What each column of a table is, and whole tables as codes."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

import tngraph as tg
from tngraph.algorithms.saving import Saved
from tngraph.algorithms.tables import reading, writing
from tngraph.algorithms.tables.categories import Categories
from tngraph.algorithms.tables.cells import MOST_ATOMS
from tngraph.algorithms.tables.columns import Column, code_dtype
from tngraph.algorithms.tables.forms import Form
from tngraph.algorithms.tables.numeric import Numbers

Declared = Mapping[Hashable, Iterable[Hashable]] | Sequence[Iterable[Hashable]] | None
"""All the categories that columns can have: by name, or a list for each column."""
_MOST_NOVEL = 0.002  # of a later table's values, beyond what chance explains
_EXACT = 2**53  # floats cannot tell larger integers apart


class Codes(NamedTuple):
    cells: np.ndarray
    """Of (rows, columns). A missing value, or a category that training never had, is -1."""
    missing: dict[int, np.ndarray]
    """For the columns that have missing values, by number: in which rows."""
    log_shares: np.ndarray
    """Each row's log-probability or log-density within its cells, if it was asked for."""


@dataclass(eq=False)
class Schema(Saved):
    """The tables here are those that `reading.checked` gives."""

    columns: list[Column]
    is_frame: bool

    @classmethod
    def learn(
        cls, table: tg.Array, weights: np.ndarray | None = None, declared: Declared = None
    ) -> Self:
        """`weights` are in numbers of rows. A row of weight zero leaves no trace."""
        if weights is not None and not weights.all():
            table, weights = table[weights > 0], weights[weights > 0]
        given = reading.split(table)
        if declared is None:
            declared = {}
        if not isinstance(declared, Mapping):
            if len(declared) != len(given):
                raise ValueError(f"categories has {len(declared)} lists, for {len(given)} columns")
            declared = dict(zip(given, declared, strict=True))
        if unknown := declared.keys() - given.keys():
            raise ValueError(
                f"categories names the column {unknown.pop()!r}, which the table lacks"
            )
        columns = [_learned(name, own, weights, declared.get(name)) for name, own in given.items()]
        return cls(columns, reading.is_pandas(table))

    @property
    def names(self) -> list[Hashable]:
        return [column.name for column in self.columns]

    @property
    def sizes(self) -> list[int]:
        return [column.size for column in self.columns]

    @property
    def continuous(self) -> dict[int, Numbers]:
        """Those columns, by their numbers."""
        columns = enumerate(self.columns)
        return {at: own for at, own in columns if isinstance(own, Numbers) and own.continuous}

    def reserving(self, factor: float) -> Self:
        """With each column's reserved share multiplied by this."""
        columns = [column.reserving(factor) for column in self.columns]
        return replace(self, columns=columns)

    def split(self, table: tg.Array) -> list[tg.Array]:
        """The table's values for each of `columns`."""
        given = reading.split(table, narrow=True)
        if self.is_frame and reading.is_pandas(table) and list(given) != self.names:
            raise ValueError(f"the columns must be {self.names}, as in fit, not {list(given)}")
        return list(given.values())

    def require_alike(self, table: tg.Array) -> None:
        """For more training on the same cells, which would lose the values that have none."""
        for column, values in zip(self.columns, self.split(table), strict=True):
            novel, expected = column.novel(values), column.reserved_share * len(table)
            if novel > _MOST_NOVEL * len(table) + 5 * (expected + 1):
                raise ValueError(
                    f"{novel:,} values of column {column.name!r} are unlike those that the model "
                    "first saw: fit it anew on shuffled rows, or list its values in categories="
                )

    def encode(self, table: tg.Array, shares: bool = False) -> Codes:
        cells = np.empty(table.shape, code_dtype(max(self.sizes)), "F")
        codes = Codes(cells, {}, np.zeros(len(table)))
        for at, (column, own) in enumerate(zip(self.columns, self.split(table), strict=True)):
            cells[:, at], missing, log_shares = column.encode(own, shares)
            if missing is not None:
                codes.missing[at] = missing
            if shares:
                np.add(codes.log_shares, log_shares, codes.log_shares)
        return codes

    def table(self, values: Sequence[np.ndarray], index: object = None) -> tg.Array:
        """A table like the one that was learned, from each column's decoded values."""
        if self.is_frame:
            return writing.frame(self.columns, values, index)
        return writing.array(self.columns, values)


def _learned(
    name: Hashable,
    column: tg.Array,
    weights: np.ndarray | None,
    declared: Iterable[Hashable] | None,
) -> Column:
    is_listed = declared is not None or hasattr(column.dtype, "categories")
    form = None if is_listed or column.dtype.kind == "b" else Form.of(name, column)
    if form is not None and _has_distances(form.numbers(name, column), column.dtype.kind):
        return Numbers.learn(name, column, weights, form)
    return Categories.learn(name, column, weights, declared)


def _has_distances(values: np.ndarray, kind: str) -> bool:
    """Not if all are missing, or if they are a few keys that floats would round."""
    if np.isnan(values).all():
        return False
    is_rounded = kind in "iuO" and max(-float(np.nanmin(values)), np.nanmax(values)) > _EXACT
    return not is_rounded or len(np.unique(values)) > MOST_ATOMS
