"""A column, of pandas or NumPy, as the strings or trees that it holds."""

import re
from collections.abc import Iterable, Sized
from numbers import Number
from typing import Any

import numpy as np

_PRINTED_TREE = re.compile(r"\s*[(\[].*[\s,].*[)\]]\s*", re.DOTALL)
_AS_TEXT = "read_csv(path, dtype=str, keep_default_na=False, skip_blank_lines=False)"


def strings_in(data: Iterable[Any]) -> Iterable[Any]:
    """The cells of one column, or the rows of a table of symbols. Other data is left as it is."""
    if (columns := _columns(data)) is None:
        return data
    if len(columns) != 1:
        return _rows_of_symbols(columns)
    if isinstance(data, np.ndarray) and not any(map(_is_string, columns[0])):
        return data  # each row is a string of one symbol
    for row, cell in enumerate(columns[0]):
        if isinstance(cell, Number):
            raise TypeError(
                f"row {row} is the number {cell!r}, not a string. pandas reads digits as numbers, "
                f"which drops their leading zeros: use {_AS_TEXT}"
            )
    return columns[0]


def trees_in(data: Iterable[Any]) -> Iterable[Any]:
    """The cells of one column. Other data is left as it is."""
    if (columns := _columns(data)) is None:
        return data
    if len(columns) != 1:
        raise ValueError(f"the table has {len(columns)} columns: give the one of trees, as X[name]")
    for row, cell in enumerate(columns[0]):
        if isinstance(cell, str) and _PRINTED_TREE.fullmatch(cell):
            raise TypeError(
                f"row {row} is the text {cell[:40]!r}, which would be one leaf. Parse it with "
                "X.map(ast.literal_eval), or read Penn brackets with read_brackets"
            )
    return columns[0]


def _columns(data: Any) -> list[list[Any]] | None:
    """The cells of each column of a Series, a DataFrame or an (n, 1) array, and otherwise None."""
    if isinstance(data, np.ndarray) and data.shape[1:] == (1,):
        return [data[:, 0].tolist()]
    if not hasattr(data, "iloc"):
        return None
    table = data.to_frame() if data.ndim == 1 else data
    if (missing := table.isna().to_numpy().any(1)).any():
        raise ValueError(
            f"row {missing.argmax()} has a missing value. pandas reads empty strings, and words "
            f"such as 'null' and 'nan', as missing: use {_AS_TEXT}, or drop them with dropna()"
        )
    return [column.tolist() for _, column in table.items()]


def _is_string(cell: Any) -> bool:
    """Rather than one symbol."""
    return len(cell) != 1 if isinstance(cell, str) else isinstance(cell, Sized)


def _rows_of_symbols(columns: list[list[Any]]) -> list[Any]:
    """Words, or a mix of kinds, are more likely strings beside their labels or counts."""
    cells = [cell for column in columns for cell in column]
    integers = all(isinstance(cell, int) for cell in cells)
    if not (integers or all(isinstance(cell, str) and len(cell) == 1 for cell in cells)):
        raise ValueError(
            f"the table has {len(columns)} columns, which are not all integers or all single "
            "characters. Give the column of strings, as X[name]; or, if each row is a string of "
            "tokens, X.to_numpy().tolist()"
        )
    return list(zip(*columns, strict=True))
