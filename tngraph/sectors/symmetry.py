"""Abelian groups, whose elements are packed into one integer each: a charge's `code`.

Bit 0 of a code is the fermionic parity. Each cyclic factor has a field above it, with a spare bit
for the carry. U(1) is a large cycle of half-integer steps.
"""

import math
from collections.abc import Iterable, Mapping
from functools import cache
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

Modulus = int | tuple[int, ...]
"""0 for U(1), n for Z_n, or a tuple for a product of those Z_n, numbered as `numpy.ndindex`."""
Codes = Any
"""One code, or an array of them."""
PARITY = "parity"
"""What a sector calls the fermionic parity, which is 0 or 1."""
_BITS = 62
_LEAST_U1_BITS, _MOST_U1_BITS = 9, 40


def reduced(rules: np.ndarray, codes: Codes) -> Codes:
    """The sum of two codes as a code again. Compiled loops call this too."""
    for at in range(2, len(rules), 3):  # the fields whose modulus is no power of two
        shift, mask, modulus = rules[at], rules[at + 1], rules[at + 2]
        codes = codes - ((codes >> shift) & mask) // modulus * (modulus << shift)
    return codes & rules[0]


class _Field(NamedTuple):
    name: str
    shift: int
    modulus: int
    place: int
    """What one step adds to the number of an element of a product; 0 for U(1)."""


class Symmetry:
    """Named charges and their groups. Equal ones are one object, from `symmetry_of`."""

    def __init__(self, moduli: tuple[tuple[str, Modulus], ...]) -> None:
        self.moduli = dict(moduli)
        self._fields = _fields(self.moduli)
        mask, whole, uneven = 1, 2, list[int]()
        for field in self._fields:
            ones = (1 << (field.modulus - 1).bit_length()) - 1
            mask |= ones << field.shift
            whole |= field.modulus << field.shift
            if field.modulus != ones + 1:
                uneven += field.shift, 2 * ones + 1, field.modulus
        self.rules = np.array([mask, whole, *uneven], np.int64)
        """For `reduced`: the bits in use, every modulus in its field, and the uneven fields."""

    def __reduce__(self) -> tuple[Any, ...]:
        return symmetry_of, (self.moduli,)

    def __repr__(self) -> str:
        return ", ".join(self.moduli) or "parity alone"

    def add(self, first: Codes, second: Codes) -> Codes:
        return reduced(self.rules, first + second)

    def negated(self, codes: Codes) -> Codes:
        return reduced(self.rules, self.rules[1] - codes)

    def encode(self, charges: Mapping[str, Any], odd: Any = False) -> Codes:
        """Of numbers, or of arrays of them. A charge that is not given is zero."""
        for name in charges:
            if name not in self.moduli:
                raise ValueError(f"there is no charge {name!r}, only: {self}")
        codes = np.asarray(odd, bool).astype(np.int64)
        for field in self._fields:
            if field.name in charges:
                steps = _steps(field, charges[field.name])
                codes = codes | (steps % field.modulus) << field.shift
        return codes

    def decode(self, codes: Codes) -> dict[str, Any]:
        """The inverse, without the parity: an array for each name."""
        charges: dict[str, Any] = dict.fromkeys(self.moduli, 0)
        for name, shift, modulus, place in self._fields:
            steps = (np.asarray(codes) >> shift) % (1 << (modulus - 1).bit_length())
            if place:
                charges[name] = charges[name] + place * steps
            else:
                charges[name] = ((steps + modulus // 2) % modulus - modulus // 2) / 2
        return charges

    def named(self, code: int) -> dict[str, float]:
        """One charge as users write it."""
        values = {name: float(value) for name, value in self.decode(code).items()}
        return {name: int(value) if value % 1 == 0 else value for name, value in values.items()}

    def largest(self) -> float:
        """The magnitude that a U(1) charge must stay under."""
        return min([f.modulus / 4 for f in self._fields if not f.place], default=math.inf)


def symmetry_of(moduli: Mapping[str, Modulus]) -> Symmetry:
    for name, modulus in moduli.items():
        if not isinstance(name, str):
            raise TypeError(f"a charge's name must be a string, not {name!r}")
        if name == PARITY:
            raise ValueError(
                f"{name!r} is the name of the fermionic parity: call the charge otherwise"
            )
        cycles = modulus if isinstance(modulus, tuple) else (modulus,)
        is_cyclic = cycles and all(isinstance(n, Integral) and n >= 2 for n in cycles)
        if not (is_cyclic or (isinstance(modulus, Integral) and modulus == 0)):
            raise ValueError(
                f"the modulus of {name!r} must be 0 for U(1), an integer >= 2, or a tuple of "
                f"those, not {modulus!r}"
            )
    return _interned(tuple(sorted([(name, _plain(n)) for name, n in moduli.items()])))


def merged(symmetries: Iterable[Symmetry]) -> Symmetry:
    """With the charges of all."""
    moduli: dict[str, Modulus] = {}
    for symmetry in dict.fromkeys(symmetries):
        for name, modulus in symmetry.moduli.items():
            if moduli.setdefault(name, modulus) != modulus:
                raise ValueError(
                    f"the charge {name!r} has the modulus {moduli[name]} in one place, and "
                    f"{modulus} in another"
                )
    return symmetry_of(moduli)


_interned = cache(Symmetry)


def _plain(modulus: Modulus) -> Modulus:
    return tuple(map(int, modulus)) if isinstance(modulus, tuple) else int(modulus)


def _fields(moduli: Mapping[str, Modulus]) -> list[_Field]:
    fields, shift = [], 2
    for name, modulus in moduli.items():
        place = 1
        for cycle in reversed(modulus if isinstance(modulus, tuple) else (modulus,)):
            if cycle:
                fields.append(_Field(name, shift, cycle, place))
                shift, place = shift + (cycle - 1).bit_length() + 1, place * cycle
    additive = [name for name, modulus in moduli.items() if modulus == 0]
    bits = min((_BITS - shift) // max(len(additive), 1) - 1, _MOST_U1_BITS)
    if shift > _BITS or (additive and bits < _LEAST_U1_BITS):
        raise ValueError(
            f"the {len(moduli)} charges {', '.join(moduli)} are too many to keep at once: the "
            "limit is six of U(1), or thirty of Z_2"
        )
    starts = range(shift, _BITS, bits + 1) if additive else ()
    return fields + [_Field(name, at, 1 << bits, 0) for name, at in zip(additive, starts)]  # noqa: B905


def _steps(field: _Field, values: Any) -> np.ndarray:
    given = np.asarray(values)
    if given.dtype.kind not in "biuf":
        raise TypeError(f"the charge {field.name!r} must be a number, not {values!r:.80}")
    steps = given * (1.0 if field.place else 2.0)
    if not np.isfinite(steps).all() or (steps != np.round(steps)).any():
        kind = "whole" if field.place else "a multiple of 1/2"
        raise ValueError(f"the charge {field.name!r} must be {kind}, unlike {values!r:.80}")
    if not field.place and (abs(steps) >= field.modulus // 2).any():
        raise ValueError(f"the charge {field.name!r} must be under {field.modulus // 4} in size")
    return np.asarray(steps.astype(np.int64) // (field.place or 1))
