"""Graphical models in the format of the UAI inference competitions."""

import math
from collections.abc import Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from tngraph.graph.network import Network
from tngraph.graph.tensor import Tensor
from tngraph.support.archive import File

_MOST_STATES = 2**26  # of all variables together, since one in no factor has no table to bound it


class _Words:
    """A file's words, in order. Lines do not matter to the format."""

    def __init__(self, path: File) -> None:
        self.path, self.at = path, 0
        try:
            self.words = Path(path).read_text("utf-8-sig").split()
        except UnicodeDecodeError as error:
            raise ValueError(f"{path} is not UTF-8 text: {error}") from error

    def take(self, count: int, what: str) -> list[str]:
        if self.at + count > len(self.words):
            raise ValueError(f"{self.path} ends too early, in {what}")
        self.at += count
        return self.words[self.at - count : self.at]

    def integers(self, count: int, what: str) -> list[int]:
        words = self.take(count, what)
        for word in words:
            if not (word.isascii() and word.isdigit()):
                raise ValueError(f"{self.path}: {what} must be whole numbers >= 0, not {word!r}")
        return list(map(int, words))

    def counted(self, what: str, each: int = 1) -> list[int]:
        return self.integers(each * self.integers(1, what)[0], what)

    def end(self) -> None:
        if self.at < len(self.words):
            raise ValueError(f"{self.path} goes on after its end, with {self.words[self.at]!r}")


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

    observed = _evidence(evidence or {}, sizes)
    tensors: dict[Any, Tensor] = {at: table.select(observed) for at, table in enumerate(tables)}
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
    shape, (count,) = [sizes[variable] for variable in scope], words.integers(1, what)
    if count != math.prod(shape):
        raise ValueError(f"{words.path}: {what} has {count} entries, not {math.prod(shape)}")
    entries = words.take(count, what)
    try:
        table = np.array(entries, float)
    except ValueError as error:
        raise ValueError(f"{words.path}: in {what}, {error}") from error
    if not np.isfinite(table).all():
        raise ValueError(f"{words.path}: {what} holds NaN or infinity")
    return Tensor(table.reshape(shape), scope)


def _evidence(source: File | Mapping[int, int], sizes: list[int]) -> dict[int, int]:
    if isinstance(source, Mapping):
        pairs = list(source.items())
    else:
        words = _Words(source)
        # An older form starts with a number of samples, which makes the count of words even.
        if len(words.words) % 2 == 0 and words.words and words.integers(1, "the samples") != [1]:
            raise ValueError(f"{source} must hold one set of evidence: a count, then pairs")
        numbers = words.counted("the evidence", 2) if words.words else []
        words.end()
        pairs = list(zip(numbers[::2], numbers[1::2], strict=True))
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
        if observed.setdefault(variable, state) != state:
            raise ValueError(f"the evidence gives variable {variable} two states")
    return observed
