"""Reads both of `numpy.einsum`'s notations, with its broadcasting."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

Term = tuple[Any, ...]
"""Labels, and at most one Ellipsis."""


@dataclass(frozen=True)
class _Broadcast:
    """An axis under an ellipsis, counted from the right."""

    axis: int

    def __repr__(self) -> str:
        return f"'...'[-{self.axis}]"


class Equation(NamedTuple):
    inputs: Sequence[Sequence[Hashable]]  # without the axes of length 1 that are broadcast
    output: Sequence[Hashable]
    sizes: dict[Hashable, int]


def from_text(subscripts: str) -> tuple[tuple[Term, ...], Term | None]:
    left, arrow, right = subscripts.partition("->")
    if (left.replace(",", "") + right).isalpha():  # no space, ellipsis or stray character
        return tuple(map(tuple, left.split(","))), tuple(right) if arrow else None

    def term(text: str) -> Term:
        labels: list[Any] = []
        for at, part in enumerate(text.split("...")):
            labels += [...] * (at > 0) + list(part.replace(" ", ""))
        for label in labels:
            if label is not ... and label.isascii() and not label.isalpha():
                raise ValueError(f"invalid subscript {label!r} in {subscripts!r}: use letters")
        return tuple(labels)

    return tuple(map(term, left.split(","))), term(right) if arrow else None


def resolve(
    terms: Sequence[Term], output: Term | None, shapes: Sequence[Sequence[int]]
) -> Equation:
    if len(terms) != len(shapes):
        raise ValueError(f"the subscripts name {len(terms)} operands, but {len(shapes)} were given")
    if output is not None and (plain := _without_broadcasting(terms, output, shapes)):
        return plain
    spare = []
    for at, (term, shape) in enumerate(zip(terms, shapes, strict=True)):
        spare.append(len(shape) - len(term) + (... in term))
        if spare[-1] < 0 or (spare[-1] and ... not in term):
            raise ValueError(f"operand {at} has shape {tuple(shape)}, which does not fit {term}")
    inputs = list(map(_expanded, terms, spare))
    if output is None:
        counts = Counter(label for term in terms for label in term if label is not ...)
        once = [label for label, count in counts.items() if count == 1]
        try:
            output = (..., *sorted(once))
        except TypeError as error:
            raise TypeError(f"the labels {once} have no order, so give the output") from error
    if max(spare) and ... not in output:
        raise ValueError("the operands have axes under '...', so the output needs '...' too")

    sizes: dict[Hashable, int] = {}
    setter: dict[Hashable, int] = {}
    for at, (labels, shape) in enumerate(zip(inputs, shapes, strict=True)):
        own: dict[Hashable, int] = {}
        for label, size in zip(labels, shape, strict=True):
            if own.setdefault(label, size) != size:
                raise ValueError(
                    f"operand {at} repeats {label!r} with sizes {own[label]} and {size}"
                )
            if sizes.get(label, 1) == 1:
                sizes[label], setter[label] = size, at
            elif size not in (1, sizes[label]):
                raise ValueError(
                    f"index {label!r} has size {sizes[label]} on operand {setter[label]}, "
                    f"but {size} on operand {at}"
                )
    kept = [
        [label for label, size in zip(labels, shape, strict=True) if size == sizes[label]]
        for labels, shape in zip(inputs, shapes, strict=True)
    ]
    return Equation(kept, _expanded(output, max(spare)), sizes)


def _without_broadcasting(
    terms: Sequence[Term], output: Term, shapes: Sequence[Sequence[int]]
) -> Equation | None:
    """The usual case, in which each label has one size, at a fraction of the cost."""
    labels, lengths = list(chain(*terms)), list(chain(*shapes))
    if list(map(len, terms)) != list(map(len, shapes)):
        return None
    sizes = dict(zip(labels, lengths, strict=True))
    if ... in sizes or ... in output or list(map(sizes.get, labels)) != lengths:
        return None
    return Equation(terms, output, sizes)


def _expanded(term: Term, axes: int) -> list[Hashable]:
    if term.count(...) > 1:
        raise ValueError(f"the subscripts {term} have more than one '...'")
    if ... not in term:
        return list(term)
    at = term.index(...)
    return [*term[:at], *map(_Broadcast, range(axes, 0, -1)), *term[at + 1 :]]
