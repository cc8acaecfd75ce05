"""Users' matrices on a charged tree's sites, as charged tensors.

A matrix on several sites is in the Jordan-Wigner order of their list. That is the tensor
|a'> |b'> ... <b| <a|, whose bras come in reverse.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from tngraph.graph import charged_entries
from tngraph.graph.charged import ChargedTensor, charged
from tngraph.graph.tensor import Index, Tensor, primed
from tngraph.linalg.tracking import require_untracked
from tngraph.sectors.layout import layout_of
from tngraph.sectors.space import Space, of_codes
from tngraph.trees.skeleton import Skeleton

_ROUNDING = 64  # units of precision of the largest entry, under which another counts as zero


def changes(spaces: Sequence[Space], matrix: np.ndarray) -> list[int]:
    """The codes by which it changes the charge of sites with these spaces. Zero keeps it."""
    symmetry, sizes = spaces[0].symmetry, abs(matrix)
    codes = reduce(lambda a, b: symmetry.add(a[:, None], b).ravel(), [s.codes for s in spaces])
    noise = _ROUNDING * np.finfo(sizes.dtype).eps * sizes.max()
    rows, columns = (sizes.reshape(len(codes), -1) > noise).nonzero()
    return sorted(set(symmetry.add(codes[rows], symmetry.negated(codes[columns])).tolist())) or [0]


def gate_changes(tree: Skeleton, gate: Tensor) -> list[int]:
    """Of a dense tensor from some sites, which come last, to the `primed` ones."""
    require_untracked("a matrix on a tree with charges", gate.data)
    sites = gate.indices[len(gate.indices) // 2 :]
    return changes([tree.space(site) for site in sites], np.asarray(gate))


def as_operator(tree: Skeleton, gate: Tensor, label: int) -> ChargedTensor:
    """Of such a tensor that has a definite charge."""
    sites, (flux,) = gate.indices[len(gate.indices) // 2 :], gate_changes(tree, gate)
    legs, kets = (*map(primed, sites), *sites[::-1]), [tree.space(site) for site in sites]
    spaces = (*kets, *[space.dual for space in kets[::-1]])
    layout = layout_of(kets[0].symmetry, spaces, len(sites), flux)
    buffer = charged_entries.allowed(layout, gate.transpose(legs).data)
    return charged(layout, buffer, legs, (label,) * (flux & 1))


def in_parts(matrix: np.ndarray, site: Index, space: Space, row: Index) -> ChargedTensor:
    """A neutral stack of its parts of definite charge. The leg `row`, in front, takes those."""
    symmetry = space.symmetry
    codes = symmetry.add(space.codes[:, None], space.dual.codes)
    parts = np.unique(codes[matrix != 0]) if matrix.any() else np.zeros(1, np.int64)
    spaces = of_codes(symmetry, symmetry.negated(parts)), space, space.dual
    layout = layout_of(symmetry, spaces, 1, 0)
    buffer = charged_entries.allowed(layout, np.array([matrix] * len(parts)))
    return charged(layout, buffer, (row, primed(site), site))


def as_matrix(density: Tensor, legs: Sequence[Index]) -> Tensor:
    """A ket times its bra, which has these legs `primed`, as a dense reduced density matrix."""
    if density.is_charged:  # in this order no sign is left over
        density = density.arranged(map(primed, reversed(legs)), legs).to_dense()
    return density.transpose((*legs, *map(primed, legs)))
