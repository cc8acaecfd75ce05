"""Between trees with charges and dense ones of the same entries."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tngraph.graph.charged import charged
from tngraph.graph.direct import contract
from tngraph.graph.tensor import ChargeError, Index, Tensor, primed, trusted
from tngraph.linalg.factors import svd
from tngraph.linalg.tracking import require_untracked
from tngraph.sectors import dense, dummies
from tngraph.sectors.layout import bond, layout_of
from tngraph.sectors.space import Space
from tngraph.sectors.symmetry import Symmetry
from tngraph.support.blas_threads import serial_blas
from tngraph.trees import charged_nodes, charges, construction, gauge, measures, operators, schmidt
from tngraph.trees.charged_nodes import NoEntry
from tngraph.trees.fillings import Fillings
from tngraph.trees.orders import Walk
from tngraph.trees.partners import input_of, require_alike
from tngraph.trees.skeleton import Skeleton, T, rebuilt

_ROUNDING = 16  # units of precision of the tree's norm, under which a direction is noise
_CALL = "with_charges()"


def without_charges(tree: T, call: str = "without_charges()") -> T:
    if not charges.is_fermionic(tree):
        return charges.unsigned(tree)
    walk = Walk(tree, tree.spaces)
    return _with_signs(walk.plain(tree), walk, call)


def _with_signs(tree: T, walk: Walk, call: str) -> T:
    """From the walk's order of the sites to the tree's, or back."""
    return operators.applied(tree, walk.layer(tree, call)) if walk.has_signs else tree


def in_common(
    first: T, second: Skeleton, call: str, partner: Callable[[Index], Index] | None = None
) -> tuple[T, Skeleton]:
    """Two trees with only the charges that they share. With a `partner`, the second is an
    operator, which takes each site by the leg of that name."""
    if partner is None:
        require_alike(first, second)
    if first.is_charged and second.is_charged:
        theirs = [
            second.space(partner(s)).dual if partner else second.space(s) for s in first.sites
        ]
        pairs = set(zip(first.spaces.values(), theirs, strict=True))
        if all(ours is other for ours, other in pairs):
            return first, second
        if all(_have_one_grading(*pair) for pair in pairs):
            names = set.intersection(*[_alike_charges(*pair) for pair in pairs])
            return charges.keeping(first, names), charges.keeping(second, names)
    has_one_order = tuple(filter(first.dims.__contains__, second.sites)) == first.sites
    if not has_one_order and (charges.is_fermionic(first) or charges.is_fermionic(second)):
        raise ChargeError(
            f"{call} needs the dense form of a fermionic tree, whose signs depend on the order of "
            "its sites, and the two trees list those differently"
        )
    return without_charges(first, call), without_charges(second, call)


def for_operator(tree: T, operator: Skeleton, call: str) -> tuple[T, Skeleton]:
    """The same of a state and an operator tree."""
    if not (tree.is_charged or operator.is_charged):
        return tree, operator
    operators.of_tree(tree, operator, None)  # which checks their sites
    return in_common(tree, operator, call, input_of)


def _have_one_grading(first: Space, second: Space) -> bool:
    has_one_direction = first.is_dual == second.is_dual or first.is_plain or second.is_plain
    return has_one_direction and np.array_equal(first.odd, second.odd)


def _alike_charges(first: Space, second: Space) -> set[str]:
    shared = {name for name, _ in first.moduli.items() & second.moduli.items()}
    return {name for name in shared if np.array_equal(first.charges[name], second.charges[name])}


@serial_blas
def with_charges(tree: T, given: Any, sector: Mapping[str, float] | None) -> T:
    require_untracked(_CALL, *tree.arrays)
    spaces = _checked_spaces(tree, given)
    symmetry = next(iter(spaces.values())).symmetry
    fillings = None if sector is None else Fillings(spaces, tree.topology, sector)
    fluxes = None if fillings is None else fillings.fluxes()
    if tree.is_charged and _has_these_and_more(tree, spaces):
        fewer = charges.keeping(tree, set(symmetry.moduli))
        if fewer.is_charged and (fluxes is None or fewer.flux in fluxes):
            return fewer.copy()
    walk = Walk(tree, spaces)
    if tree.is_charged and all(_have_one_grading(tree.space(s), spaces[s]) for s in spaces):
        plain = walk.plain(tree)
    else:
        plain = _with_signs(without_charges(tree, _CALL), walk, _CALL)
    plain = gauge.canonical_at(plain, walk.branches[0].node)
    try:
        tensors, exponent = _Resolver(plain, walk, symmetry).nodes(fluxes)
    except NoEntry:
        if fillings is None or fluxes is None:
            raise ChargeError("the tree is zero, so it has no sector: give sector=") from None
        random = np.random.default_rng(0)
        drawn = construction.random_in_sector(fillings, fluxes[0], 1, tree.dtype, random)
        return rebuilt(tree, "zero", [own.to(tree.backend) * 0.0 for own in drawn], -tree.exponent)
    moved = [tensors[node].to(tree.backend, plain.dtype) for node in range(len(tree))]
    found = rebuilt(plain, "with charges", moved, exponent - plain.exponent, canonical=True)
    return gauge.compress(found, None, 0.0)[0]


def _has_these_and_more(tree: Skeleton, spaces: Mapping[Index, Space]) -> bool:
    symmetry = next(iter(spaces.values())).symmetry
    if not symmetry.moduli.items() <= charges.symmetry_in(tree).moduli.items():
        return False
    return all(tree.space(site).under(symmetry) is space for site, space in spaces.items())


def _checked_spaces(tree: Skeleton, given: Any) -> dict[Index, Space]:
    """A kind of site stands for its space."""
    if not isinstance(given, Mapping):
        if len(given := list(given)) != len(tree.sites):
            raise ValueError(
                f"the tree has {len(tree.sites)} sites, but there are {len(given)} spaces"
            )
        given = dict(zip(tree.sites, given, strict=True))
    for site in tree.sites:
        if site not in given:
            raise ValueError(f"site {site!r} needs a space")
    spaces = construction.as_spaces({site: given[site] for site in tree.sites})
    for site, space in spaces.items():
        if space.size != tree.size(site):
            raise ValueError(
                f"site {site!r} has size {tree.size(site)}, but its space {space.size}"
            )
    return spaces


class _Resolver:
    """Gives the bonds of a dense canonical tree bases of definite charge, from the leaves up."""

    def __init__(self, tree: Skeleton, walk: Walk, symmetry: Symmetry) -> None:
        self.walk, self.symmetry, self.spaces = walk, symmetry, dict(walk.spaces)
        centre, norm, self.exponent = gauge.centre_norm(tree)
        self.tensors = {node: own.to("numpy") for node, own in tree.items()}
        self.tensors[tree.centre] = centre.to("numpy")
        self.precision = float(np.finfo(tree.dtype).eps)
        self.tree, self.norm = tree, norm

    def nodes(self, fluxes: list[int] | None) -> tuple[dict[int, Tensor], int]:
        """Of the part with one of these codes, or of all."""
        if not self.norm:
            raise NoEntry
        weights = dict(schmidt.bond_weights(gauge.normalised(self.tree)))
        found = {}
        for node, up, parent in self.walk.branches[:0:-1]:
            found[node], rest = self._isometry(node, up, np.asarray(weights.pop(up)).T)
            above = self.tensors[parent]
            entries = math.prod(above.shape) // above.size(up) * rest.shape[0]
            measures.require_room(self.tree, 4 * entries, "a node with a bond for every sector")
            self.tensors[parent] = contract(above, rest).rename({primed(up): up})
        root = self.walk.branches[0].node
        array = self.tensors[root].transpose(self.walk.legs[root]).data
        flux = self._flux(array.ravel(), self._codes(root), fluxes)
        found[root] = self._charged(root, array, None, flux)
        return found, self.exponent

    def _codes(self, node: int) -> np.ndarray:
        """Of the states of all its legs below."""
        codes = np.zeros(1, np.int64)
        for leg in self.walk.legs[node]:
            codes = self.symmetry.add(codes[:, None], self.spaces[leg].codes).ravel()
        return codes

    def _isometry(self, node: int, up: Index, weight: np.ndarray) -> tuple[Tensor, Tensor]:
        """With the matrix from its new bond to the old."""
        legs, codes = self.walk.legs[node], self._codes(node)
        matrix = self.tensors[node].matrix(legs)
        sectors, bases = np.unique(codes), []
        for code in sectors:
            vectors, values, _ = svd(matrix[codes == code] @ weight)
            kept = values > _ROUNDING * self.precision
            bases.append(basis := np.zeros((len(codes), kept.sum()), vectors.dtype))
            basis[codes == code] = vectors[:, kept]
        self.spaces[up] = bond(self.symmetry, sectors, np.array([own.shape[1] for own in bases]))
        isometry = np.hstack(bases)
        rest = trusted(isometry.conj().T @ matrix, (primed(up), up))
        return self._charged(node, isometry, up, 0), rest

    def _flux(self, entries: np.ndarray, codes: np.ndarray, fluxes: list[int] | None) -> int:
        sectors, numbers = np.unique(codes, return_inverse=True)
        shares = np.bincount(numbers, abs(entries / self.norm) ** 2)
        is_wanted = np.isin(sectors, sectors if fluxes is None else fluxes)
        if not (shares := shares * is_wanted).max() > (_ROUNDING * self.precision) ** 2:
            raise NoEntry
        order = np.argsort(-shares)
        if shares[order[1:]].sum() > _ROUNDING * self.precision * shares.max():
            first, second = (self.symmetry.named(code) for code in sectors[order[:2]])
            if first == second:
                raise ChargeError("the tree has both even and odd numbers of fermions")
            raise ChargeError(
                f"the tree is not in one sector: {first} has the weight {shares[order[0]]:.3g}, "
                f"and {second} has {shares[order[1]]:.3g}; give sector= for the part in one"
            )
        return int(sectors[order[0]])

    def _charged(self, node: int, array: np.ndarray, up: Index, flux: int) -> Tensor:
        below = self.walk.legs[node]
        legs, spaces = tuple(below), tuple([self.spaces[leg] for leg in below])
        if up is not None:
            legs, spaces = (*legs, up), (*spaces, self.spaces[up].dual)
        layout = layout_of(self.symmetry, spaces, len(below), flux)
        tensor = charged(
            layout, dense.from_array(layout, array), legs, (dummies.STATE,) * (flux & 1)
        )
        charged_nodes.require_entries([tensor])
        order = self.tree[node].indices
        return tensor.arranged(order[: (len(order) + 1) // 2], order[(len(order) + 1) // 2 :])
