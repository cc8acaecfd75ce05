"""What a leg carries: the charge of each of its states, and a direction."""

import struct
from collections.abc import Collection, Mapping, Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from tngraph.sectors.symmetry import Modulus, Symmetry, symmetry_of
from tngraph.support import forks
from tngraph.support.lazy import cached_property

_known: "WeakValueDictionary[tuple[Symmetry, bytes, bytes], Space]" = WeakValueDictionary()
_lock = forks.lock()
_HEAD = struct.Struct("2q")


class Space:
    """The states of a leg, with their charges. A leg is joined to one of the `dual` space.

    Args:
        charges: for each name, the charge of each state, as in `{"Sz": [0.5, -0.5]}`.
        moduli: n for each charge of Z_n. The others are of U(1), in steps of 1/2.
        odd: for each state, whether it has an odd number of fermions.
    """

    symmetry: Symmetry
    sectors: np.ndarray
    """A row for each: its code and its size. A dual space has its partner's order."""
    order: np.ndarray | None
    """The states, sector by sector; None if that is their own order."""
    size: int
    is_dual: bool
    """Whether it is a bra's. A space with no charge and no odd state is its own dual."""
    _partner: "Space | None"

    def __new__(
        cls,
        charges: Mapping[str, Sequence[float]],
        moduli: Mapping[str, Modulus] | None = None,
        odd: Sequence[bool] | None = None,
    ) -> "Space":
        if not isinstance(charges, Mapping):
            raise TypeError('charges must map names to lists, as in {"N": [0, 1]}')
        for name in moduli or ():
            if name not in charges:
                raise ValueError(f"there is a modulus for {name!r}, but no such charge")
        shapes = {np.shape(values) for values in (*charges.values(), odd) if values is not None}
        if len(shapes) != 1 or len(shape := shapes.pop()) != 1 or not shape[0]:
            raise ValueError("each charge, and odd, needs one list with a value for every state")
        symmetry = symmetry_of({name: (moduli or {}).get(name, 0) for name in charges})
        return of_codes(symmetry, symmetry.encode(charges, False if odd is None else odd))

    def __reduce__(self) -> tuple[Any, ...]:
        ket = self.dual if self.is_dual else self
        return restored, (self.symmetry, ket.sectors, self.order, self.is_dual)

    def __repr__(self) -> str:
        kind = "Dual space" if self.is_dual else "Space"
        return f"{kind} of {self.size} states in {len(self.sectors)} sectors of {self.symmetry}"

    @property
    def dual(self) -> "Space":
        """With the opposite direction and charges."""
        return self._partner or self._new_dual()

    def _new_dual(self) -> "Space":
        sectors = self.sectors.copy()
        sectors[:, 0] = self.symmetry.negated(sectors[:, 0])
        with _lock:
            if self._partner is None:
                dual = _new(self.symmetry, sectors, self.order, self.size)
                dual.is_dual, dual._partner, self._partner = True, self, dual
        return self._partner

    @property
    def charges(self) -> dict[str, np.ndarray]:
        """Of each state."""
        return self.symmetry.decode(self.codes)

    @property
    def moduli(self) -> dict[str, Modulus]:
        return dict(self.symmetry.moduli)

    @property
    def odd(self) -> np.ndarray:
        """Of each state."""
        return np.asarray(self.codes & 1, bool)

    @cached_property
    def is_fermionic(self) -> bool:
        return bool((self.sectors[:, 0] & 1).any())

    @property
    def is_plain(self) -> bool:
        """Whether all its states are neutral and even, as those of a dense tensor's leg are."""
        return self._partner is self

    @cached_property
    def packed(self) -> bytes:
        """As the builder of tables reads it."""
        return _HEAD.pack(len(self.sectors), not self.is_dual) + self.sectors.tobytes()

    @cached_property
    def ranks(self) -> np.ndarray:
        """Each state's place, when they are listed sector by sector."""
        return np.arange(self.size) if self.order is None else np.argsort(self.order)

    @cached_property
    def sector_of(self) -> np.ndarray:
        """The number of each state's sector."""
        return np.repeat(np.arange(len(self.sectors)), self.sectors[:, 1]).take(self.ranks)

    @cached_property
    def codes(self) -> np.ndarray:
        """Of each state."""
        return np.asarray(self.sectors[self.sector_of, 0])

    def under(self, symmetry: Symmetry) -> "Space":
        """With that symmetry's charges alone, which are zero where it has none of the name."""
        if symmetry is self.symmetry:
            return self
        if self.is_dual:
            return self.dual.under(symmetry).dual
        kept = {name: values for name, values in self.charges.items() if name in symmetry.moduli}
        return of_codes(symmetry, symmetry.encode(kept, self.odd))


def fixes_parity(spaces: Collection[Space]) -> bool:
    """Whether all their states are even, or one charge of U(1) is odd just where they are."""
    odd = np.concatenate([space.odd for space in spaces])
    codes = np.concatenate([space.codes for space in spaces])
    symmetry = next(iter(spaces)).symmetry
    additive = [
        values for name, values in symmetry.decode(codes).items() if not symmetry.moduli[name]
    ]
    return not odd.any() or any(
        (unit * values % 2 == odd).all() for values in additive for unit in (1, 2)
    )


def of_sectors(symmetry: Symmetry, sectors: np.ndarray, order: np.ndarray | None = None) -> Space:
    """A ket's space, from rows of an ascending code and a size. Equal ones are one object."""
    key = symmetry, sectors.tobytes(), b"" if order is None else order.tobytes()
    if (space := _known.get(key)) is None:
        space = _new(symmetry, sectors, order, sum(sectors[:, 1].tolist()))
        if len(sectors) == 1 and not sectors[0, 0]:
            space._partner = space
        with _lock:
            space = _known.setdefault(key, space)
    return space


def of_codes(symmetry: Symmetry, codes: np.ndarray, order: np.ndarray | None = None) -> Space:
    """From each state's code. An `order` must list the states by ascending codes."""
    order = np.argsort(codes, kind="stable") if order is None else order
    sectors = np.column_stack(np.unique(codes, return_counts=True)).astype(np.int64)
    is_sorted = bool((order[1:] > order[:-1]).all())
    return of_sectors(symmetry, sectors, None if is_sorted else order.astype(np.int64))


def plain(symmetry: Symmetry, size: int) -> Space:
    return of_sectors(symmetry, np.array([[0, size]], np.int64))


def restored(
    symmetry: Symmetry, sectors: np.ndarray, order: np.ndarray | None, is_dual: bool
) -> Space:
    ket = of_sectors(symmetry, sectors, order)
    return ket.dual if is_dual else ket


def _new(symmetry: Symmetry, sectors: np.ndarray, order: np.ndarray | None, size: int) -> Space:
    space = object.__new__(Space)
    space.symmetry, space.sectors, space.order, space.size = symmetry, sectors, order, size
    space.is_dual, space._partner = False, None
    return space
