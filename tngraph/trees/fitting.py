"""Sweeps that fit a tree to a target, and the search for the bond that is enough."""

import math
from collections.abc import Mapping
from typing import Any, Generic

import numpy as np

from tngraph.graph.tensor import Index, Tensor
from tngraph.trees import algebra, gauge
from tngraph.trees.distance import MIXTURES, distance
from tngraph.trees.messages import Messages
from tngraph.trees.skeleton import Skeleton, T, rebuilt
from tngraph.trees.sweep import sweep
from tngraph.trees.targets import Side, Target

_SPARE = 8  # directions, by which a fit is wider than its result at the least
_NARROW = 24  # a bond under which a fit's time goes to its calls, and not to their work
_SHARE_OF_CUT = 0.9  # of the tolerance, which leaves 0.43 of it to the fit
_MARGIN = 2  # by which the sketch may fall short of the fit's distance
_ROUNDING = 32  # units of precision on each node, under which a distance is noise
_SPREAD = 4  # times the rounding that a narrow fit shows, which a wide one may hold
_CLEAR = 1000  # times that noise, from which a difference of squared norms can be trusted
_SWEEPS = 2  # after the first, which only finds the bases
_PASSES = 12  # the cost of a fit, in compressions of a tree of its own size
_OVERHEAD = 2**20  # multiplications that take as long as a fit's calls for one term on one node


def oversampled(bond: int) -> int:
    return bond + max(bond // 2, _SPARE)


def first_guess(bond: int) -> int:
    """A narrow bond, which doublings lead back to this one."""
    while bond > _NARROW:
        bond = math.ceil(bond / 2)
    return bond


def is_worth_fitting(tree: Skeleton, sizes: Mapping[Index, int], width: int, terms: int) -> bool:
    """Whether a fit of this bond is quicker than to form a tree with these sizes on its legs."""
    narrow = dict(sizes) | {bond: min(sizes[bond], width + MIXTURES // 2) for bond in tree.below}
    return _work(tree, sizes) > _PASSES * _work(tree, narrow) + _OVERHEAD * terms * len(tree)


def _work(tree: Skeleton, sizes: Mapping[Index, int]) -> int:
    """Of a factorisation of every node."""
    shapes = [[sizes[leg] for leg in tensor.indices] for tensor in tree.values()]
    return sum(math.prod(shape) * max(shape) for shape in shapes)


def fitted(
    tree: T,
    target: Target,
    sizes: Mapping[Index, int],
    width: int,
    max_bond: int | None,
    tol: float,
) -> tuple[T, float] | None:
    """The target, compressed, and the error; or None once it is quicker to form it.

    Args:
        tree: the nodes and legs. The target's factors are best canonical at its centre.
        sizes: of each leg of the target, if it were formed.
        width: the bond to try first, which is doubled until it is enough.
    """
    random = np.random.default_rng(0)
    widest = math.inf if max_bond is None else oversampled(max_bond)
    allowed = max(tol * math.sqrt(1 - _SHARE_OF_CUT**2) / _MARGIN, _noise(tree, target))
    rounding = 0.0
    while is_worth_fitting(tree, sizes, width, len(target.terms)):
        fit = _Fit(_random_start(tree, target, sizes, width, random), target)
        fit.sweep()
        may_grow = width < widest
        if not may_grow or _cut(fit.result(), None, tol)[0].max_bond < width:
            for _ in range(_SWEEPS):
                fit.sweep()
            wide = fit.result()
            missed = distance(wide, target.jittered(random), random)  # with the rounding
            if missed <= allowed or not may_grow:
                return _narrowed(wide, missed, target, max_bond, tol)
        if not rounding:  # where terms cancel, no width would reach `tol`
            rounding = _SPREAD * _rounding(fit.result(), target, random)
            if rounding > allowed:
                tol, allowed = max(tol, rounding), rounding
        width = int(min(2 * width, widest))
    return None


def _noise(tree: Skeleton, target: Target) -> float:
    return _ROUNDING * float(np.finfo(target.dtype).eps) * math.sqrt(len(tree))


def _rounding(fit: Skeleton, target: Target, random: np.random.Generator) -> float:
    """How far two sweeps from this fit end apart, if the target is rounded in two ways."""
    return relative_distance(_swept(fit, target.jittered(random)), _swept(fit, target))


def relative_distance(tree: Skeleton, other: Skeleton) -> float:
    """Against the first one's norm, or 0 if it has none."""
    size, exponent = gauge.norm(tree)
    if not size:
        return 0.0
    missed, power = gauge.norm(algebra.add(other, algebra.scaled(tree, -1)))
    return math.ldexp(missed / size, power - exponent)


def _swept(tree: T, target: Target) -> T:
    fit = _Fit(tree.copy(), target)
    fit.sweep()
    return fit.result()


def _narrowed(
    wide: T, missed: float, target: Target, max_bond: int | None, tol: float
) -> tuple[T, float]:
    """A fit at this distance from the target, cut to the limits, and the whole error."""
    found, cut = _cut(wide, max_bond, tol)
    lost = cut**2
    # A sweep improves on a deep cut, and the gain then shows in the norm.
    if cut > tol and lost > _CLEAR * _noise(wide, target):
        found = _swept(found, target)
        (kept, ours), (whole, theirs) = gauge.norm(found), gauge.norm(wide)
        lost = 1 - math.ldexp(kept / whole, ours - theirs) ** 2
    return found, math.sqrt(max(missed**2 + max(1 - missed**2, 0) * lost, 0))


def _cut(fit: T, max_bond: int | None, tol: float) -> tuple[T, float]:
    """Towards its own centre, since the fit's error is then orthogonal to that of the cut."""
    return gauge.compress(rebuilt(fit, "fit", fit.values()), max_bond, _SHARE_OF_CUT * tol)


def _random_start(
    tree: T, target: Target, sizes: Mapping[Index, int], width: int, random: np.random.Generator
) -> T:
    """Its bases meet every part of the target, so that a sweep has no minimum to be caught in."""
    limits = tree.topology.bond_limits({site: sizes[site] for site in tree.sites}, width)
    tensors = []
    for tensor in tree.values():
        legs = {leg: min(limits[leg], sizes[leg]) for leg in tensor.indices}
        tensors.append(Tensor.random(legs, target.dtype, random).to(tree.backend))
    return gauge.canonical(type(tree)(tensors, tree.sites, tree.centre))


class _Fit(Generic[T]):
    """A canonical tree, each of whose nodes in turn becomes the target's projection."""

    def __init__(self, tree: T, target: Target) -> None:
        self.tree, self.target = tree, target
        self.messages = Messages(tree, lambda _: Side(), self._combine)

    def _combine(self, node: int, incoming: list[Side], bond: Any) -> Side:
        return self.target.on_node(node, incoming, [bond], self.tree[node].conj())

    def _projection(self) -> tuple[Tensor, int]:
        centre = self.tree.centre
        legs = self.tree[centre].indices
        return self.target.projection(centre, self.messages.into(legs), legs)

    def sweep(self) -> None:
        for block in sweep(self.tree, nodes=1):
            block.commit(self._projection()[0])

    def result(self) -> T:
        return gauge.with_centre(self.tree, "fit", *self._projection())
