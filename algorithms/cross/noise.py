"""The test for a noise floor: a large submatrix whose pivots stop falling."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

import tngraph as tg
from tngraph.algorithms.cross.evidence import Samples, errors_at, magnitudes
from tngraph.algorithms.cross.lattice import distinct
from tngraph.algorithms.cross.pivots import Pivots
from tngraph.algorithms.cross.prediction import sites_of_sides
from tngraph.algorithms.cross.sweeper import Entries

T = TypeVar("T")
LEAST_SIDE = 64
_FLAT = 0.8  # the last pivot, over that of a submatrix of half the side; a kink gives 0.5
_LOUDEST = 0.25  # as a share of the largest value; more than this is the function itself
_SIZEABLE = 1e-3  # as such a share too
_LEAST_ODD = 16  # distinct values whose last bit is set
_TRIED_CUTS, _MOST_CUTS = 4, 32


class _Cut(NamedTuple):
    rows: Pivots
    columns: Pivots

    @property
    def side(self) -> int:
        return min(len(self.rows.keys), len(self.columns.keys))


class _Tail(NamedTuple):
    """What elimination leaves of a square matrix."""

    early: float
    """The largest entry, after a quarter of the rows."""
    late: float
    """After half of them."""


def rounding_floor(values: np.ndarray) -> float:
    """The spacing of the largest values, if all were rounded to half or single precision."""
    parts = np.concatenate([values.real.ravel(), values.imag.ravel()])
    parts = parts[parts != 0]
    for dtype, bits in ((np.float16, np.uint16), (np.float32, np.uint32)):
        with np.errstate(all="ignore"):
            rounded = parts.astype(dtype)
        if (rounded == parts).all():
            # Exact multiples of a power of two may fit too, but only the largest use the last bit.
            odd = np.unique(rounded[rounded.view(bits) & 1 == 1])
            if len(odd) >= _LEAST_ODD and np.ptp(np.frexp(odd)[1]):
                return float(np.finfo(dtype).eps) * float(abs(parts).max())
    return 0.0


def is_widespread(tree: tg.Tree, batches: Sequence[Samples], largest: float, atol: float) -> bool:
    """Whether the tree is wrong at most points with sizeable values, in the first batch that has
    enough of those. Noise spoils them all, while a faint jump spoils few."""
    for points, values in batches:
        sizeable = magnitudes(values) >= _SIZEABLE * largest
        if sizeable.sum() >= LEAST_SIDE:
            errors = errors_at(tree, Samples(points[sizeable], values[sizeable]))
            return bool(np.median(errors) > atol)
    return True


def noise_floor(
    function: Entries, tree: tg.Tree, points: np.ndarray, most_side: int, atol: float
) -> float:
    """The size of the pivots that are noise, if they exceed `atol`; or else zero.

    The submatrix crosses these points, where the tree is worst. Noise gives it full rank, which a
    part of the function would do only if its own rank were over half of `most_side`.
    """

    def tail(cut: _Cut, side: int) -> _Tail:
        # The worst points come first, so a smaller submatrix must draw from as far down.
        chosen = np.arange(side) * min(cut.side, most_side) // side
        matrix = function.matrix(cut.rows.take(chosen), cut.columns.take(chosen))
        return _Tail(*(tg.linalg.pivoted_lu(matrix, side // n, atol).error for n in (4, 2)))

    def may_be_noise(found: _Tail) -> bool:
        return atol < found.late < _LOUDEST * function.evidence.box.largest

    # Small submatrices often say no, or else show where the function's own rank hides least.
    tried = []
    for cut in _cuts(function, tree, points, most_side):
        found = tail(cut, LEAST_SIDE)
        if found.late <= atol:
            return 0.0
        tried.append((cut, found))
    tried = [(cut, found) for cut, found in tried if may_be_noise(found)]
    if not tried:
        return 0.0
    cut, _ = max(tried, key=lambda pair: pair[1].late / pair[1].early)
    side = min(cut.side, most_side)
    if not may_be_noise(half := tail(cut, side // 2)):
        return 0.0
    whole = tail(cut, side)
    if not may_be_noise(whole) or whole.late < _FLAT * half.late:
        return 0.0
    return min(whole.early, 2 * whole.late)


def _cuts(function: Entries, tree: tg.Tree, points: np.ndarray, side: int) -> list[_Cut]:
    """The points' parts at a few of the wider bonds, which part them into most rows and columns."""
    masks = {side.bond: mask for side, mask in sites_of_sides(tree).items()}
    wide = [mask for bond, mask in masks.items() if 4 * tree.size(bond) >= tree.max_bond]
    cuts = [
        _Cut(_parts(function, points, mask), _parts(function, points, ~mask))
        for mask in _spread(wide, _MOST_CUTS)
    ]
    enough = max(min(max((cut.side for cut in cuts), default=0), side), LEAST_SIDE)
    return _spread([cut for cut in cuts if cut.side >= enough], _TRIED_CUTS)


def _spread(items: list[T], count: int) -> list[T]:
    """So many, evenly chosen."""
    count = min(count, len(items))
    return [items[(2 * at + 1) * len(items) // (2 * count)] for at in range(count)]


def _parts(function: Entries, points: np.ndarray, sites: np.ndarray) -> Pivots:
    """Distinct, and in the points' order."""
    first = np.unique(distinct(points * sites)[1], return_index=True)[1]
    return Pivots.of(function.box, points[np.sort(first)], sites)
