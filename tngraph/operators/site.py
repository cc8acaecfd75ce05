"""A kind of site: its operators by name, and the charges and parities of its states."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from types import MappingProxyType
from typing import Any

import numpy as np

from tngraph.graph.tensor import Index
from tngraph.sectors.space import Space
from tngraph.sectors.symmetry import Modulus


class Site:
    """A kind of site. `site["Sz"]` is a matrix, and `site.space` the `Space` of its states.

    Args:
        operators: square matrices of one size, by name.
        charges: for each name, the charge of each state, as in `{"N": [0, 1]}`.
        moduli: n for each charge of Z_n. The others are of U(1), in steps of 1/2.
        odd: for each state, whether it has an odd number of fermions. Operators that change
            that anticommute with those of other sites.
    """

    def __init__(
        self,
        operators: Mapping[str, Any],
        charges: Mapping[str, Sequence[float]] | None = None,
        moduli: Mapping[str, Modulus] | None = None,
        odd: Sequence[bool] | None = None,
    ) -> None:
        if not isinstance(operators, Mapping):
            raise TypeError('operators must map names to matrices, as in {"n": [[0, 0], [0, 1]]}')
        matrices = {name: _checked(name, matrix) for name, matrix in operators.items()}
        if odd is None and not charges:
            if not matrices:
                raise ValueError("a site needs an operator, a charge or odd, to give its size")
            odd = [False] * len(next(iter(matrices.values())))
        if odd is not None and not np.isin(odd, (0, 1)).all():
            raise ValueError(f"odd must be True or False for each state, not {odd!r:.80}")
        self.operators: Mapping[str, np.ndarray] = MappingProxyType(matrices)
        self.space = Space({} if charges is None else charges, moduli, odd)
        self.size = self.space.size
        for name, matrix in matrices.items():
            if len(matrix) != self.size:
                raise ValueError(
                    f"the operator {name!r} has size {len(matrix)}, but the site {self.size} states"
                )
        values = self.space.charges
        self.charges = {name: _as_written(values[name]) for name in charges or ()}
        self.moduli = self.space.moduli
        self.odd: tuple[bool, ...] = tuple(self.space.odd.tolist())
        self.is_fermionic = any(self.odd)

    def __reduce__(self) -> tuple[Any, ...]:
        return Site, (dict(self.operators), self.charges, self.moduli, self.odd)

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.operators:
            raise KeyError(f"the site has no operator {name!r}, only {list(self.operators)}")
        return self.operators[name]

    def __contains__(self, name: object) -> bool:
        return name in self.operators

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Site)
            and self.space is other.space
            and self.operators.keys() == other.operators.keys()
            and not _difference(self, other)
        )

    def __hash__(self) -> int:
        return hash(self.space)

    def __repr__(self) -> str:
        kind = "Fermionic site" if self.is_fermionic else "Site"
        names, charges = " ".join(self.operators) or "none", " ".join(self.charges) or "none"
        return f"{kind} of {self.size} states; operators: {names}; charges: {charges}"


def merged(name: Index, first: Site, second: Site) -> Site:
    """What two operators declare of one site: the operators and charges of both."""
    if first is second:
        return first
    try:
        return _union(first, second)
    except ValueError as error:
        raise ValueError(f"site {name!r} is declared twice, with different {error}") from None


@lru_cache(maxsize=64)
def _union(first: Site, second: Site) -> Site:
    if difference := _difference(first, second):
        raise ValueError(difference)
    operators, charges = {**first.operators, **second.operators}, first.charges | second.charges
    for site in (first, second):
        if len(site.operators) == len(operators) and len(site.charges) == len(charges):
            return site
    return Site(operators, charges, first.moduli | second.moduli, first.odd)


def _difference(first: Site, second: Site) -> str | None:
    """In what both of them state."""
    if first.size != second.size:
        return "sizes"
    if first.odd != second.odd:
        return "fermionic parities"
    for name, values in first.charges.items():
        ours = values, first.moduli[name]
        if name in second.charges and ours != (second.charges[name], second.moduli[name]):
            return f"charges {name!r}"
    for name, matrix in first.operators.items():
        if name in second and not np.array_equal(matrix, second[name]):
            return f"operators {name!r}"
    return None


def _checked(name: object, given: Any) -> np.ndarray:
    if not isinstance(name, str):
        raise TypeError(f"an operator's name must be a string, not {name!r}")
    array = np.asarray(given)
    if array.dtype.kind not in "biufc" or not np.isfinite(array).all():
        raise ValueError(f"the operator {name!r} must be a dense array of finite numbers")
    if array.ndim != 2 or not array.size or array.shape[0] != array.shape[1]:
        raise ValueError(f"the operator {name!r} has shape {array.shape}; it must be square")
    matrix = array.astype(complex if array.dtype.kind == "c" else float)
    matrix.flags.writeable = False  # many operators share one site
    return matrix


def _as_written(values: np.ndarray) -> tuple[float, ...]:
    return tuple([int(value) if value % 1 == 0 else value for value in values.tolist()])
