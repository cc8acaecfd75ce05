"""Graphical models in the format of the UAI inference competitions."""

import math
import re
from bisect import bisect_right
from collections.abc import Hashable, Mapping
from numbers import Integral
from pathlib import Path

import numpy as np

from tngraph.graph.network import Network
from tngraph.graph.tensor import Tensor
from tngraph.support.archive import File

_MOST_STATES = 2**26  # of all variables together, since one in no factor has no table to bound it
_MOST_DIGITS = 18
_MOST_AXES = 64  # NumPy's limit
_NONZERO = re.compile(r"[^eE]*[1-9]")


class _Words:
    """A file's words, in order, without comments: lines that start with `c`, and all after `#`."""

    def __init__(self, path: File) -> None:
        try:
            text = Path(path).read_text("utf-8-sig")
        except UnicodeDecodeError as error:
            raise ValueError(f"{path} is not UTF-8 text: {error}") from error
        self.path, self.at = path, 0
        self.words: list[str] = []
        self.line_starts: list[int] = []
        """For each line, how many words come before it."""
        for line in text.split("\n"):
            self.line_starts.append(len(self.words))
            words = line.partition("#")[0].split()
            if words and words[0] not in ("c", "C"):
                self.words += words

    def error(self, at: int, cause: str) -> ValueError:
        """About the word at this position."""
        return ValueError(f"{self.path}, line {bisect_right(self.line_starts, at)}: {cause}")

    def take(self, count: int, what: str) -> list[str]:
        if self.at + count > len(self.words):
            raise ValueError(f"{self.path} ends too early, in {what}")
        self.at += count
        return self.words[self.at - count : self.at]

    def integers(self, count: int, what: str) -> list[int]:
        words = self.take(count, what)
        for at, word in enumerate(words, self.at - count):
            if not _is_count(word):
                raise self.error(at, f"{what} must be whole numbers >= 0, not {word[:40]!r}")
        return list(map(int, words))

    def counted(self, what: str, each: int = 1) -> list[int]:
        return self.integers(each * self.integers(1, what)[0], what)

    def end(self) -> None:
        if self.at < len(self.words):
            word = self.words[self.at][:40]
            raise self.error(self.at, f"the file goes on after its end, with {word!r}")


def _is_count(word: str) -> bool:
    return word.isascii() and word.isdigit() and len(word) <= _MOST_DIGITS


def read_uai(path: File, evidence: File | Mapping[int, int] | None = None) -> Network:
    """A MARKOV or BAYES model as a network whose value is Z, given the evidence.

    The indices are the variables' numbers, and the tensors' names the factors'. The evidence is
    a file, or a mapping from variables to their states.
    """
    words = _Words(path)
    if (kind := words.take(1, "its header")[0]).upper() not in ("MARKOV", "BAYES"):
        raise ValueError(f"{path} is not a UAI model: it starts {kind[:40]!r}, not MARKOV or BAYES")
    sizes = words.counted("the variables' sizes")
    if 0 in sizes or sum(sizes) > _MOST_STATES:
        raise ValueError(f"{path}: a variable needs a state, and all may have {_MOST_STATES:,}")
    factors = range(words.integers(1, "the number of factors")[0])
    scopes = [words.counted(f"the scope of factor {factor}") for factor in factors]
    tables = [_table(words, factor, scope, sizes) for factor, scope in enumerate(scopes)]
    words.end()

    observed = {} if evidence is None else _evidence(evidence, sizes)
    tensors: dict[Hashable, Tensor] = {
        at: table.select(observed) for at, table in enumerate(tables)
    }
    held = {variable for tensor in tensors.values() for variable in tensor.indices}
    for variable, size in enumerate(sizes):
        if variable not in held:  # it keeps its index, so that it has a marginal
            weights = (
                np.arange(size) == observed[variable] if variable in observed else np.ones(size)
            )
            tensors["variable", variable] = Tensor(weights.astype(float), [variable])
    return Network(tensors, ())


def _table(words: _Words, factor: int, scope: list[int], sizes: list[int]) -> Tensor:
    what = f"the table of factor {factor}"
    if scope and max(scope) >= len(sizes):
        raise ValueError(
            f"{words.path}: factor {factor} has variable {max(scope)}, of {len(sizes)}"
        )
    if len(scope) > _MOST_AXES:
        raise ValueError(f"{words.path}: factor {factor} has over {_MOST_AXES} variables")
    shape = [sizes[variable] for variable in scope]
    (count,) = words.integers(1, what)
    if count != math.prod(shape):
        raise words.error(words.at - 1, f"{what} has {count} entries, not {math.prod(shape)}")
    return Tensor(_entries(words, count, what).reshape(shape), scope)


def _entries(words: _Words, count: int, what: str) -> np.ndarray:
    entries = []
    for at, word in enumerate(words.take(count, what), words.at - count):
        try:
            entry = float(word)
        except ValueError:
            entry = math.nan
        if not math.isfinite(entry) or "_" in word:  # Python reads 1_0 as 10
            raise words.error(at, f"{what} holds {word[:40]!r}, not a finite number like 0.25")
        if entry == 0 and word.strip("0.") and _NONZERO.match(word):  # the pattern is slow
            raise words.error(at, f"{what} holds {word[:40]}, which double precision rounds to 0")
        entries.append(entry)
    return np.array(entries)


def _read_evidence(path: File) -> list[tuple[int, int]]:
    """A count, then pairs of a variable and its state. An older form has several such samples,
    after their number."""
    words = _Words(path)
    if not words.words:
        raise ValueError(f"{path} is empty: evidence of no variables is written 0")
    numbers = words.integers(len(words.words), "the evidence")
    if numbers[0] > 1 and _lists_samples(numbers, set(words.line_starts)):
        raise ValueError(
            f"{path} holds {numbers[0]} samples of evidence: give one, as a file or a mapping"
        )
    if len(numbers) % 2 == 0 and numbers[0] == 1:
        del numbers[0]
    count, *pairs = numbers
    if len(pairs) != 2 * count:
        raise ValueError(
            f"{path} must hold one set of evidence, a count and then so many pairs, but "
            f"{len(pairs)} numbers follow the count {count}"
        )
    return list(zip(pairs[::2], pairs[1::2], strict=True))


def _lists_samples(numbers: list[int], line_starts: set[int]) -> bool:
    """The same numbers may fit both forms. Only the lines tell: each sample starts one."""
    at = 1
    for _ in range(numbers[0]):
        if at >= len(numbers) or at not in line_starts:
            return False
        at += 1 + 2 * numbers[at]
    return at == len(numbers)


def _evidence(source: File | Mapping[int, int], sizes: list[int]) -> dict[int, int]:
    pairs = source.items() if isinstance(source, Mapping) else _read_evidence(source)
    observed: dict[int, int] = {}
    for variable, state in pairs:
        if not (isinstance(variable, Integral) and 0 <= variable < len(sizes)):
            raise ValueError(
                f"the evidence names variable {variable!r}; the model has {len(sizes)}"
            )
        if not (isinstance(state, Integral) and 0 <= state < sizes[variable]):
            raise ValueError(
                f"the evidence gives variable {variable} the state {state!r}, "
                f"but it has {sizes[variable]} states"
            )
        if observed.setdefault(int(variable), int(state)) != state:
            raise ValueError(f"the evidence gives variable {variable} two states")
    return observed
