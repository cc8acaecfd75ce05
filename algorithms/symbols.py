"""An order of users' symbols that is the same in every process, whatever their hashes."""

from collections.abc import Hashable, Iterable
from numbers import Real
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def text_key(symbol: object) -> tuple[str, str]:
    """Its text, then its type's name, which parts 1.5 from "1.5"."""
    return _text(symbol), type(symbol).__name__


def number_or_text_key(symbol: object) -> tuple[int, object]:
    """Numbers come first, by their values."""
    return (0, symbol) if isinstance(symbol, Real) else (1, text_key(symbol))


def in_order(symbols: Iterable[T]) -> list[T]:
    """As they are given, unless they are a set, which has no order of its own."""
    if not isinstance(symbols, set | frozenset):
        return list(symbols)
    return sorted(symbols, key=number_or_text_key)


def _text(symbol: object) -> str:
    if isinstance(symbol, frozenset):
        return str(sorted(map(_text, symbol)))
    text = str(symbol)
    return "" if text == object.__repr__(symbol) else text  # which would be its address
