"""Basis states, and one of low energy in a sector: for a molecule, the Hartree-Fock determinant.

From a random start, a molecule's first sweep puts electrons in whichever orbitals come first. Its
symmetries, stated or not, then keep it from the ground state.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

import tngraph as tg
from tngraph.algorithms.eigenstates.sectors import Sector

_PENALTY = 16  # times the sum of all the energies, for each unit of charge that is amiss, squared


def lowest_configuration(
    H: tg.OpSum, spaces: Mapping[Any, tg.Space], sector: Sector
) -> dict[Any, int]:
    """A state for each site, which no change on two sites improves. It aims at the sector's U(1)
    charges, and counts the diagonal of the terms on one site or two."""
    sizes = np.array([spaces[site].size for site in H.numbers])
    starts, site_of = sizes.cumsum() - sizes, np.repeat(np.arange(len(sizes)), sizes)
    # With a one for the state of each site, the energy is alone @ ones + ones @ pairs @ ones / 2.
    alone, pairs = _diagonal_energies(H, starts, len(site_of))
    penalty, listed = (
        _PENALTY * (abs(alone).sum() + abs(pairs).sum()),
        [spaces[s] for s in H.numbers],
    )
    for name, modulus in listed[0].moduli.items():
        if not modulus:
            values = {space: space.charges[name] for space in set(listed)}
            charges = np.concatenate([values[space] for space in listed])
            alone += penalty * charges * (charges - 2 * sector[name])
            pairs += 2 * penalty * np.outer(charges, charges)
    same_site = site_of[:, None] == site_of
    pairs[same_site] = 0

    chosen = starts.copy()
    for _ in range(4 * len(sizes)):
        present = chosen[site_of]
        fields = alone + pairs[:, chosen].sum(1)
        single = fields - fields[present]
        against = pairs - pairs[present]
        double = single[:, None] + single + against - against[:, present]
        double[same_site] = 0
        states = np.array(np.unravel_index(double.argmin(), double.shape))
        if double.min() >= -1e-12 * penalty:
            break
        chosen[site_of[states]] = states
    return dict(zip(H.numbers, (chosen - starts).tolist(), strict=True))


def basis_state(like: tg.Tree, states: Mapping[Any, int]) -> tg.Tree:
    """With each site in its given state, and the tree's topology, charges, back end and dtype."""
    vectors = {site: np.eye(like.size(site))[states[site]] for site in like.sites}
    product = tg.Tree.product(vectors, like.topology)
    product = product.with_charges(like.spaces) if like.is_charged else product
    return product.to(like.backend, like.dtype).normalised()


def diagonals_of(H: tg.OpSum) -> np.ndarray:
    """A row for each of its matrices, padded with zeros."""
    diagonals = np.zeros((len(H.matrices), max(H.dims.values())), complex)
    for own, matrix in zip(diagonals, H.matrices, strict=True):
        own[: len(matrix)] = matrix.diagonal()
    return diagonals


def _diagonal_energies(
    H: tg.OpSum, starts: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    flat, diagonals = H.flat, diagonals_of(H)
    lengths, widest = flat.lengths(), diagonals.shape[1]
    has_diagonal = abs(diagonals).max(1) > 0
    counted = np.bincount(flat.term, has_diagonal[flat.matrix], len(lengths)) == lengths
    firsts = lengths.cumsum() - lengths

    def factors(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each, its site's states and its diagonal."""
        return starts[flat.site[places], None] + np.arange(widest), diagonals[flat.matrix[places]]

    alone, pairs = np.zeros(count + widest), np.zeros((count + widest,) * 2)
    terms = np.flatnonzero(counted & (lengths == 1))
    states, values = factors(firsts[terms])
    np.add.at(alone, states, (flat.weights[terms, None] * values).real)
    terms = np.flatnonzero(counted & (lengths == 2))
    (rows, left), (columns, right) = factors(firsts[terms]), factors(firsts[terms] + 1)
    products = (flat.weights[terms, None] * left)[:, :, None] * right[:, None]
    np.add.at(pairs, (rows[:, :, None], columns[:, None]), products.real)
    return alone[:count], (pairs + pairs.T)[:count, :count]
