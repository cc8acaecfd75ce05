"""Users' strings as integers. A string is text, or a sequence of any hashable tokens."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tngraph.algorithms.spectral.columns import strings_in
from tngraph.algorithms.symbols import in_order, text_key

_MOST_DIGITS = 18


class Strings(NamedTuple):
    symbols: np.ndarray
    """Of all the strings, one after another."""
    lengths: np.ndarray

    @property
    def starts(self) -> np.ndarray:
        return np.asarray(self.lengths.cumsum() - self.lengths)

    def take(self, chosen: Any) -> "Strings":
        lengths = self.lengths[chosen]
        shifts = np.repeat(self.starts[chosen] - (lengths.cumsum() - lengths), lengths)
        return Strings(self.symbols[shifts + np.arange(len(shifts))], lengths)

    def codes(self) -> np.ndarray:
        """Each one's place among the distinct strings, in an order of their own."""
        text = self.symbols.tobytes()
        ends = np.r_[0, self.lengths.cumsum()] * self.symbols.itemsize
        keys = [text[start:end] for start, end in pairwise(ends.tolist())]
        places = {key: at for at, key in enumerate(sorted(set(keys)))}
        return np.fromiter(map(places.__getitem__, keys), int)

    def parts(self, tokens: int) -> Iterator[tuple[slice, "Strings"]]:
        """Runs of strings with about so many tokens in each."""
        ends = np.r_[0, self.lengths.cumsum()]
        cuts = np.flatnonzero(np.diff((ends[:-1] + np.arange(len(self.lengths))) // tokens)) + 1
        for a, b in pairwise([0, *cuts.tolist(), len(self.lengths)]):
            yield slice(a, b), Strings(self.symbols[ends[a] : ends[b]], self.lengths[a:b])


def distinct(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The codes that occur, and each one's place among them; without a sort if they are dense."""
    if codes.max(initial=0) > 4 * len(codes) + 1000:
        return np.unique(codes, return_inverse=True)
    occurs = np.bincount(codes) > 0
    return occurs.nonzero()[0], (occurs.cumsum() - 1)[codes]


def listed(strings: Iterable[Any]) -> list[Any]:
    if isinstance(strings, str | bytes):
        raise TypeError("give a list of strings, not one string")
    found = [s.tolist() if isinstance(s, np.ndarray) else s for s in strings_in(strings)]
    for at, string in enumerate(found):
        if not hasattr(string, "__len__"):
            raise TypeError(f"string {at} is {string!r}, not text or a sequence of tokens")
    return found


def alphabet_of(tokens: Iterable[Any]) -> list[Any]:
    """In an order that does not depend on the data's."""
    found = dict.fromkeys(tokens)
    return sorted(found, key=lambda t: (0, t) if isinstance(t, int) else (1, text_key(t)))


def named(alphabet: Iterable[Any] | None, symbols: int) -> list[Any]:
    names = in_order(range(symbols) if alphabet is None else alphabet)
    if not len(names) == len(set(names)) == symbols:
        raise ValueError(f"the alphabet must have {symbols} distinct symbols, as the weights have")
    return names


def numbered(tokens: Iterable[Any], alphabet: Sequence[Any]) -> np.ndarray:
    number = {token: at for at, token in enumerate(alphabet)}
    try:
        return np.fromiter(map(number.__getitem__, tokens), np.int32)
    except KeyError as error:
        raise ValueError(f"the symbol {error} is not in the model's alphabet") from None


def encode(strings: Iterable[Any], alphabet: Sequence[Any]) -> Strings:
    strings = listed(strings)
    return Strings(
        numbered(chain.from_iterable(strings), alphabet), np.fromiter(map(len, strings), int)
    )


def is_text(alphabet: Sequence[Any]) -> bool:
    return all(isinstance(token, str) and len(token) == 1 for token in alphabet)


def decode(strings: Iterable[Iterable[int]], alphabet: Sequence[Any]) -> list[Any]:
    """As text, if every symbol is a character."""
    make: Any = "".join if is_text(alphabet) else list
    return [make(map(alphabet.__getitem__, string)) for string in strings]


def read_pautomac(path: str | os.PathLike[str]) -> list[list[int]]:
    """A line "count alphabet_size", then a line "length symbol symbol ..." for each string."""
    rows = []
    for number, line in enumerate(Path(path).read_text("utf-8-sig").split("\n"), 1):
        words = line.split()
        if not all(word.isdecimal() and len(word) <= _MOST_DIGITS for word in words):
            raise ValueError(f"{path}, line {number}: {line[:40]!r} is not integers >= 0")
        if words:
            rows.append((number, list(map(int, words))))
    if not rows or len(rows[0][1]) != 2:
        raise ValueError(f"{path} must begin with the number of strings and the alphabet's size")
    count, size = rows.pop(0)[1]
    if len(rows) != count:
        raise ValueError(f"{path} has {len(rows)} strings, but its first line says {count}")
    for number, (length, *symbols) in rows:
        if length != len(symbols) or max(symbols, default=-1) >= size:
            raise ValueError(f"{path}, line {number}: it must hold {length} symbols under {size}")
    return [row[1:] for _, row in rows]
