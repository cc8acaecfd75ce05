"""Reduced density matrices, and what follows from them."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import permutations
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from tngraph.backends import HOST, Array, as_array, move
from tngraph.graph.direct import contract
from tngraph.graph.factoring import singular_values
from tngraph.graph.network import Network
from tngraph.graph.tensor import Bond, Index, Tensor, primed, trusted
from tngraph.linalg.scaling import working_dtype
from tngraph.linalg.tracking import require_untracked
from tngraph.runtime.memory import TooLargeError, limit_for
from tngraph.support.units import bytes_text
from tngraph.trees import gauge
from tngraph.trees.charged_matrices import as_matrix, in_parts
from tngraph.trees.messages import fold
from tngraph.trees.skeleton import Skeleton, spanned


def densities(tree: Skeleton, sites: bool = True) -> dict[Index, Tensor]:
    """Of a normalised tree: the reduced density matrix on each bond, and perhaps each site."""
    if tree.tracks_gradient:
        return _densities_in_any_gauge(tree)
    found: dict[Index, Tensor] = {}
    for node, up in tree.downwards():
        ket = tensor = tree.tensors[node]
        if up is not None:
            ket = contract(
                tensor, found[up], output=[primed(i) if i is up else i for i in tensor.indices]
            )
        for leg in tensor.indices:
            if leg is not up and (sites or leg in tree.below):
                bra = tensor.adjoint([leg, up] if up else [leg])
                found[leg] = contract(ket, bra, output=(leg, primed(leg)))
    return found


def _densities_in_any_gauge(tree: Skeleton) -> dict[Index, Tensor]:
    """With the Gram matrix of what lies behind each bond, where canonical form has the identity."""
    inside: dict[Index, Tensor] = {}
    outside: dict[Index, Tensor] = {}

    def message(node: int, leg: Index) -> Tensor:
        ket, up = tree.tensors[node], tree.up[node]
        bonds = [i for i in ket.indices if i in tree.below and i is not leg]
        grams = [outside[bond] if bond is up else inside[bond] for bond in bonds]
        return contract(ket, *grams, ket.adjoint([leg, *bonds]), output=(leg, primed(leg)))

    visits = list(tree.downwards())
    for node, up in reversed(visits[1:]):
        inside[up] = message(node, up)
    for node, up in visits:
        for leg in tree.tensors[node].indices:
            if leg is not up:
                outside[leg] = message(node, leg)
    return outside


class BondDensities(dict[Index, Tensor]):
    """Those on the bonds of a canonical tree of norm 1, each made when it is first asked for."""

    def __init__(self, tree: Skeleton) -> None:
        self.tree = tree

    def __missing__(self, bond: Index) -> Tensor:
        tree, path = self.tree, [bond]
        while (up := tree.up[tree.above[path[-1]]]) is not None and up not in self:
            path.append(up)
        for leg in reversed(path):
            ket, outside = tree.tensors[tree.above[leg]], [] if up is None else [self[up]]
            self[leg] = contract(ket, *outside, ket.adjoint([leg, up]), output=(leg, primed(leg)))
            up = leg
        return self[bond]


def density(tree: Skeleton, sites: list[Index]) -> Array:
    """Of several sites of the normalised tree. It is on the host, unless gradients are tracked."""
    require_room(tree, 2 * states(tree, sites) ** 2, f"the density matrix of {len(sites)} sites")
    tree = gauge.unit(tree)
    holders = [tree.above[site] for site in sites] or [tree.centre]
    # Autograd's trees are not canonical, so all their nodes count.
    nodes = range(len(tree)) if tree.tracks_gradient else spanned(tree, holders)
    kets, ups = [tree.tensors[node] for node in nodes], [tree.up[node] for node in nodes]
    # One bond at most leads out towards the centre. Behind all the others lie isometries.
    outward = [up for up in ups if up is not None and tree.above[up] not in nodes]
    outside = [BondDensities(tree)[up] for up in outward]
    doubled = {*ups, *sites}
    bras = [ket.adjoint(doubled) for ket in kets]
    found = Network([*kets, *outside, *bras], (*sites, *map(primed, sites))).contract()
    matrix = as_matrix(found, sites).matrix(sites)
    return matrix if tree.tracks_gradient else tree.backend.to_host(matrix)


def distinct_sites(tree: Skeleton, sites: Iterable[Index]) -> list[Index]:
    listed = list(sites)
    if any(isinstance(site, np.bool_) for site in listed):
        raise TypeError("give the sites themselves, and not a mask")
    for site, count in Counter(listed).items():
        if site not in tree.above or site in tree.below:
            raise ValueError(f"the tree has no site {site!r}")
        if count > 1:
            raise ValueError(f"site {site!r} is given {count} times; the sites must differ")
    return listed


def states(tree: Skeleton, sites: list[Index]) -> int:
    return math.prod(map(tree.size, sites))


def require_room(tree: Skeleton, entries: int, what: str) -> None:
    needed = entries * tree.tensors[tree.centre].dtype.itemsize
    if needed > (limit := limit_for(needed, None, tree.backend)):
        amount = bytes_text(needed) if needed < 2**60 else f"2**{needed.bit_length() - 1} bytes"
        raise TooLargeError(f"{what} would need {amount}, and {bytes_text(limit)} can be used")


def site_densities(tree: Skeleton) -> dict[Index, Array]:
    """Of a normalised tree. They are on the host, unless gradients are tracked."""
    found = densities(tree)
    if tree.tracks_gradient:
        return {site: as_matrix(found[site], [site]).data for site in tree.sites}
    return {site: _on_leg(found[site], site) for site in tree.sites}


def _on_leg(density: Tensor, leg: Index) -> np.ndarray:
    return np.asarray(as_matrix(density, [leg]) if density.is_charged else density)


def spectrum(density: Tensor) -> np.ndarray:
    """The eigenvalues of a bond's density matrix."""
    if density.is_charged:
        return singular_values(density, density.indices[:1])
    return np.linalg.eigvalsh(np.asarray(density))


def expectations(tree: Skeleton, matrix: Any) -> Array:
    """Of a normalised tree, and one matrix on each site in turn."""
    found, backend = site_densities(tree), tree.backend
    matrices = {site: checked(tree, site, matrix) for site in found}
    if not tree.tracks_gradient:
        return np.array([np.trace(found[site] @ matrices[site]) for site in found])
    terms = [found[site] * backend.from_host(matrices[site].T) for site in found]
    return backend.xp.stack([term.sum() for term in terms])


def entropy(weights: np.ndarray, order: float = 1) -> float:
    """Of weights >= 0, in nats: Shannon's, or Renyi's of any order from 0 to infinity."""
    weights = on_host(weights, "entropy()")
    if weights.dtype.kind == "c" or not np.isfinite(weights).all():
        raise ValueError("the weights of an entropy must be finite real numbers")
    largest = weights.max(initial=0)
    if weights.min(initial=0) < -largest * np.finfo(weights.dtype).eps ** 0.5:  # not by rounding
        raise ValueError(
            "the weights of an entropy must be >= 0: of a density matrix, give its eigenvalues"
        )
    return renyi(weights / (largest or 1), order)


def renyi(weights: np.ndarray, order: float) -> float:
    """The same, of weights that are known to be sound."""
    shares = weights[weights > 0] / weights[weights > 0].sum()
    if order == 1:
        return abs(float(shares @ np.log(shares)))
    order, shares = checked_order(order), shares.astype(float)
    if not len(shares):
        return 0.0
    if abs(order - 1) < 0.5:  # the sum of the powers is near 1, so take its difference from 1
        excess = shares @ np.expm1((order - 1) * np.log(shares))
        return abs(math.log1p(excess) / (1 - order))
    largest = shares.max()  # it is taken out, or all the powers might underflow
    powers = ((shares / largest) ** order).sum()
    return abs(math.log(powers * largest) / (1 - order) - math.log(largest))


def checked_order(order: Any) -> float:
    if not isinstance(order, Real):
        raise TypeError(f"the order of an entropy must be a real number, not {order!r}")
    if not float(order) >= 0:
        raise ValueError(f"the order of an entropy must be from 0 to infinity, not {order!r}")
    return float(order)


def on_host(matrix: Any, what: str) -> np.ndarray:
    """A floating array, from an array or a `Tensor` that autograd does not follow."""
    require_untracked(what, matrix.data if isinstance(matrix, Tensor) else matrix)
    array = np.asarray(matrix) if isinstance(matrix, Tensor) else move(as_array(matrix), HOST)
    if array.dtype.kind not in "biufc":
        raise TypeError(f"{what} needs an array of numbers, not {type(matrix).__name__}")
    return array.astype(working_dtype(array.dtype), copy=False)


def checked(tree: Skeleton, site: Index, matrix: Any) -> np.ndarray:
    array = on_host(matrix, f"the matrix on site {site!r}")
    if array.shape != (tree.size(site),) * 2:
        raise ValueError(f"site {site!r} has size {tree.size(site)}, but its matrix {array.shape}")
    return array


class _Stacks(NamedTuple):
    """For each site behind a leg, the first operator there as seen on the leg; and the second.
    With charges, a site has a row for each of its operator's parts."""

    leg: Index
    places: tuple[list[int], ...]
    operators: tuple[Tensor, ...]


def correlations(tree: Skeleton, first: Any, second: Any) -> np.ndarray:
    """Of a normalised tree, in one pass: two sites are measured at the node where they meet."""
    density = densities(tree)
    position, rows = {site: at for at, site in enumerate(tree.sites)}, (Bond(), Bond())
    first, second = (on_host(matrix, "correlations()") for matrix in (first, second))
    table = np.zeros((len(position),) * 2, np.result_type(tree.dtype, first, second))
    first, second = (m.astype(np.result_type(m, table.real)) for m in (first, second))

    def leaf(site: Index) -> _Stacks:
        a, b = checked(tree, site, first), checked(tree, site, second)
        table[position[site], position[site]] = np.trace(_on_leg(density[site], site) @ a @ b)
        stacks = _stack_on(tree, site, a, rows[0]), _stack_on(tree, site, b, rows[1])
        return _Stacks(site, tuple([[position[site]] * own.shape[0] for own in stacks]), stacks)

    def combine(node: int, incoming: Sequence[_Stacks], up: Any) -> _Stacks:
        ket, outside = tree.tensors[node], [] if up is None else [density[up]]
        for a, b in permutations(incoming, 2):
            bra = ket.adjoint([a.leg, b.leg, up])
            factors = ket, a.operators[0], b.operators[1], bra, *outside
            where = np.ix_(a.places[0], b.places[1])
            if tree.is_charged:  # in this order the rows take no sign from the operators
                np.add.at(table, where, np.asarray(contract(*factors, output=rows[::-1])).T)
            else:
                table[where] = np.asarray(contract(*factors, output=rows))
        stacks = []
        for which, row in enumerate(rows if outside else ()):
            legs = row, primed(up), up
            parts = [
                contract(ket, a.operators[which], ket.adjoint([a.leg, up]), output=legs)
                for a in incoming
            ]
            stacks.append(_one_stack(parts))
        places = [[at for a in incoming for at in a.places[which]] for which in range(2)]
        return _Stacks(up, tuple(places), tuple(stacks))

    fold(tree, leaf, combine)
    return table


def _stack_on(tree: Skeleton, site: Index, matrix: np.ndarray, row: Index) -> Tensor:
    if tree.is_charged:
        return in_parts(matrix, site, tree.space(site), row).to(tree.backend)
    return Tensor(matrix[None], (row, primed(site), site)).to(tree.backend)


def _one_stack(parts: list[Tensor]) -> Tensor:
    """Along their first leg."""
    legs = parts[0].indices
    if parts[0].is_charged:
        return reduce(lambda first, second: first.direct_sum(second, legs[:1]), parts)
    return trusted(parts[0].backend.xp.concatenate([part.data for part in parts]), legs)
