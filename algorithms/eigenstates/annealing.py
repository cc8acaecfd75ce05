"""Low basis states of a glass that is too wide for the survey's renormalised basis.

Many copies are cooled side by side, under the diagonal terms alone. A move draws two sites afresh
from their Boltzmann weights, and keeps their charge.
"""

import numpy as np

import tngraph as tg
from tngraph.algorithms.eigenstates.configurations import basis_state, diagonals_of
from tngraph.algorithms.eigenstates.problem import START_BOND, Problem

_CLASSICAL = 3  # times the size of all other terms, from which diagonal couplings rule
_COPIES, _TEMPERATURES = 256, 64
_COLDEST = 0.1  # of the weak terms' size
_WEAK = 0.1  # the share of the terms that are weak
_LONGEST_TERM = 8  # sites; a longer one is left to the survey
_NARROW = 6  # bits of a branch's states that the rest feels: the basis holds all of so many


def annealed_states(problem: Problem, like: tg.Tree, count: int) -> list[tg.Tree]:
    """The lowest few, in the tree's sector. There are none unless the operator is a wide glass."""
    H, lengths = problem.H, problem.H.flat.lengths()
    sizes, is_diagonal = _sizes(H), _is_diagonal(H)
    is_kept = is_diagonal & (lengths > 0) & (lengths <= _LONGEST_TERM)
    if sizes[is_kept & (lengths > 1)].sum() <= _CLASSICAL * sizes[~is_diagonal].sum():
        return []
    glass = _Glass(H, is_kept, like)
    if not glass.is_wide():
        return []
    states = problem.random_tree(like, START_BOND).sample(_COPIES, seed=problem.random).T.copy()
    hottest, coldest = glass.energies(states).std(), _COLDEST * np.quantile(sizes[is_kept], _WEAK)
    lowest = states[:, :0]
    for temperature in np.geomspace(max(hottest, coldest), coldest, _TEMPERATURES):
        glass.shake(states, temperature, problem.random)
        # An excited level need be no local minimum, so only a warm copy may show it.
        seen = np.unique(np.hstack([lowest, states]), axis=1)
        lowest = seen[:, glass.energies(seen).argsort()[:count]]
    return [basis_state(like, dict(zip(like.sites, own, strict=True))) for own in lowest.T]


def _sizes(H: tg.OpSum) -> np.ndarray:
    """Each term's largest entry."""
    sizes: np.ndarray = abs(H.flat.weights)
    largest = np.array([abs(matrix).max() for matrix in H.matrices])
    np.multiply.at(sizes, H.flat.term, largest[H.flat.matrix])
    return sizes


def _is_diagonal(H: tg.OpSum) -> np.ndarray:
    """For each term."""
    moves = np.array([(matrix != np.diag(matrix.diagonal())).any() for matrix in H.matrices])
    return np.asarray(np.bincount(H.flat.term, moves[H.flat.matrix], len(H.flat.weights)) == 0)


class _Glass:
    """Diagonal terms, a row each, padded with identities on their own first site.

    An array of `states` has a row for each of the tree's sites, and a column for each copy.
    """

    def __init__(self, H: tg.OpSum, is_kept: np.ndarray, like: tg.Tree) -> None:
        self._like, self._numbers = like, {site: at for at, site in enumerate(like.sites)}
        flat, diagonals = H.flat.where(is_kept), diagonals_of(H)
        lengths = flat.lengths()
        places = np.arange(lengths.max())
        is_factor = places < lengths[:, None]
        factors = (lengths.cumsum() - lengths)[:, None] + places * is_factor
        self._sites = np.array([self._numbers[site] for site in H.numbers])[flat.site[factors]]
        values = np.where(is_factor[..., None], diagonals[flat.matrix[factors]], 1)
        values[:, 0] *= flat.weights[:, None]
        self._values = values if values.imag.any() else values.real.copy()
        """For each term, factor and state."""
        self._dims = np.array([like.size(site) for site in like.sites])
        self._spaces = [like.space(site) for site in like.sites] if like.is_charged else []

    def is_wide(self) -> bool:
        """Whether some branch has many states that the terms leading out of it tell apart."""
        sides = self._like.topology.sides()
        order = np.array([self._numbers[site] for site in sides.order])
        places = order.argsort()[self._sites]
        first, last = np.arange(len(order)), np.arange(len(order))  # of each site's partners
        np.minimum.at(first, places, places.min(1, keepdims=True))
        np.maximum.at(last, places, places.max(1, keepdims=True))
        bits = np.log2(self._dims[order])
        for span in sides.spans.values():
            inside = slice(span.start, span.stop)
            leads_out = (first[inside] < span.start) | (last[inside] >= span.stop)
            if bits[inside] @ leads_out > _NARROW:
                return True
        return False

    def energies(self, states: np.ndarray) -> np.ndarray:
        factors = np.take_along_axis(self._values, states[self._sites], 2)
        return np.asarray(factors.prod(1).sum(0).real)

    def shake(self, states: np.ndarray, temperature: float, random: np.random.Generator) -> None:
        """Move each site with another, in place."""
        count, copies = states.shape
        for first in range(count):
            second = (first + int(random.integers(1, count))) % count
            energies = self._pair_energies(states, first, second)
            energies -= temperature * random.gumbel(size=energies.shape)
            if self._spaces:
                one, other = self._spaces[first], self._spaces[second]
                totals = one.symmetry.add(one.codes[:, None], other.codes)
                energies[totals[..., None] != totals[states[first], states[second]]] = np.inf
            chosen = energies.reshape(-1, copies).argmin(0)
            states[first], states[second] = np.divmod(chosen, self._dims[second])

    def _pair_energies(self, states: np.ndarray, first: int, second: int) -> np.ndarray:
        """Of the terms on these sites: by the first's state, the second's, and the copy."""
        terms = np.flatnonzero(((self._sites == first) | (self._sites == second)).any(1))
        sites, values = self._sites[terms], self._values[terms]
        on_first, on_second = (sites == first)[..., None], (sites == second)[..., None]
        one = np.where(on_first, values, 1).prod(1)[:, : self._dims[first]]
        other = np.where(on_second, values, 1).prod(1)[:, : self._dims[second]]
        rest = np.take_along_axis(np.where(on_first | on_second, 1, values), states[sites], 2)
        return np.tensordot(one[:, :, None] * other[:, None], rest.prod(1), (0, 0)).real
