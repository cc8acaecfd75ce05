"""Products, sums and images under operators, compressed without being formed where that pays."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from tngraph.graph.tensor import Index, primed
from tngraph.linalg import check_limits
from tngraph.linalg.tracking import require_untracked
from tngraph.operators.opsum import OpSum
from tngraph.support.blas_threads import serial_blas
from tngraph.trees import algebra, fitting, gauge, grading, operators
from tngraph.trees.charged_nodes import require_dense_tree
from tngraph.trees.partners import Layer, layer, partners, require_tree
from tngraph.trees.skeleton import Skeleton, T, branches, rebuilt
from tngraph.trees.targets import Target, acting_on, jittered

_BUNDLE = 32  # the bond up to which small terms are added first, to spare calls


def product(first: T, second: Skeleton, max_bond: int | None, tol: float) -> tuple[T, float]:
    _check("multiply()", [first, second], max_bond, tol)
    for tree in first, second:
        require_dense_tree(tree, "a product entry by entry")
    theirs = _sizes_beside(first, second)
    sizes = {bond: first.size(bond) * theirs[bond] for bond in first.below} | first.dims

    def target(tree: Skeleton) -> Target:
        return Target(tree, [[_as_layer(tree, first), _as_layer(tree, second)]])

    bond = max(first.max_bond, second.max_bond)
    if tol or max_bond is None:  # a product, as of two spectra, may be far narrower than either
        bond = fitting.first_guess(bond)
    found = _fitted(first, target, 1, sizes, bond, max_bond, tol)
    return found or _formed(lambda tree: algebra.multiply(tree, second), first, max_bond, tol)


def total(terms: Iterable[T], max_bond: int | None, tol: float) -> tuple[T, float]:
    if isinstance(terms, Mapping):  # as a tree is
        raise TypeError("sum_of takes a list of trees: for one tree use compress")
    if not (trees := list(terms)):
        raise ValueError("a sum needs at least one tree")
    _check("sum_of()", trees, max_bond, tol)
    first, found = trees[0], None
    if not any(tree.is_charged for tree in trees):
        bundles = _bundled(trees, _BUNDLE)
        each = [_sizes_beside(first, tree) for tree in bundles]
        sizes = {bond: sum(own[bond] for own in each) for bond in first.below} | first.dims

        def target(tree: Skeleton) -> Target:
            layers = [_as_layer(tree, term) for term in bundles]
            # A zero may have any exponent, which must not become the scale of the sum.
            nonzero = [own for own in layers if own.tensors[tree.centre][0].norm()]
            return Target(tree, [[own] for own in nonzero or layers])

        bond = max(tree.max_bond for tree in trees)
        found = _fitted(first, target, len(bundles), sizes, bond, max_bond, tol)
        trees = bundles
    return found or _formed(lambda tree: tree, _bundled(trees, math.inf)[0], max_bond, tol)


@serial_blas
def image(ket: T, operator: OpSum | Skeleton, max_bond: int | None, tol: float) -> tuple[T, float]:
    _check("apply_operator()", [ket], max_bond, tol)
    if isinstance(operator, OpSum):
        ket, acting = operators.for_sum(ket, operator, "apply_operator()")
    elif isinstance(operator, Skeleton):
        require_untracked("apply_operator()", *operator.arrays)
        ket, operator = grading.for_operator(ket, operator, "apply_operator()")
        acting = operators.of_tree(ket, operator, None)
    else:
        raise TypeError(
            f"apply_operator takes an OpSum or a Tree, not a {type(operator).__name__}: for one "
            "product use apply, and for a matrix apply_gate"
        )
    found = None
    if not ket.is_charged:
        held = {i: n for own in acting.tensors.values() for t in own for i, n in t.sizes.items()}
        widths = {bond: held[channels] for bond, channels in acting.bonds.items()}
        sizes = {bond: ket.size(bond) * widths.get(bond, 1) for bond in ket.below}
        sizes |= {site: held.get(primed(site), size) for site, size in ket.dims.items()}

        def target(tree: Skeleton) -> Target:
            return Target(tree, [acting_on(_as_layer(tree, ket), acting, ket.sites)])

        found = _fitted(ket, target, 1, sizes, ket.max_bond, max_bond, tol)
    return found or _formed(lambda tree: operators.applied(tree, acting), ket, max_bond, tol)


def _check(call: str, trees: Sequence[Skeleton], max_bond: int | None, tol: float) -> None:
    check_limits(max_bond, tol)
    for tree in trees:
        require_tree(tree, f"what {call} takes")
        require_untracked(call, *tree.arrays)


def _sizes_beside(tree: Skeleton, other: Skeleton) -> dict[Index, int]:
    """For each of the tree's legs, the size of the other's."""
    pairs = zip(tree.values(), partners(tree, other), strict=True)
    return {i: n for ours, own in pairs for i, n in zip(ours.indices, own.shape, strict=True)}


def _as_layer(tree: Skeleton, other: Skeleton) -> Layer:
    """Canonical at the tree's centre."""
    centre = tree.topology.matching(other.topology)[0][tree.centre]
    return layer(tree, gauge.canonical_at(other, centre), {})


def _bundled(trees: Sequence[T], most: float) -> list[T]:
    """Neighbours are added in pairs, and those again, while their bonds are within `most`."""
    found: list[T] = []
    for first, second in zip(trees[::2], trees[1::2], strict=False):
        fits = first.max_bond + second.max_bond <= most
        found += [algebra.add(first, second)] if fits else [first, second]
    found += trees[len(trees) // 2 * 2 :]
    return found if len(found) == len(trees) else _bundled(found, most)


@serial_blas
def _fitted(
    tree: T,
    target: Callable[[Skeleton], Target],
    terms: int,
    sizes: Mapping[Index, int],
    bond: int,
    max_bond: int | None,
    tol: float,
) -> tuple[T, float] | None:
    """`bond` is the largest of the operands. The target is made only if a fit is worth trying."""
    width = fitting.oversampled(min(bond, max_bond or bond))
    if not fitting.is_worth_fitting(tree, sizes, width, terms):
        return None
    tree = tree.rooted(_an_end(tree))
    with tree.backend.active():
        return fitting.fitted(tree, target(tree), sizes, width, max_bond, tol)


def _an_end(tree: Skeleton) -> int:
    """Of a longest path."""
    depths = {tree.centre: 0}
    for node, _, parent in branches(tree, tree.centre)[1:]:
        depths[node] = depths[parent] + 1
    return max(depths, key=depths.__getitem__)


def _formed(form: Callable[[T], T], tree: T, max_bond: int | None, tol: float) -> tuple[T, float]:
    """What `form` makes of the tree, compressed. The error is measured against a second one that
    is rounded differently, so it also tells of terms that cancel."""
    found, cut = gauge.compress(form(tree), max_bond, tol)
    random = np.random.default_rng(0)
    again = form(rebuilt(tree, "round", [jittered(tensor, random) for tensor in tree.values()]))
    return found, max(cut, fitting.relative_distance(found, again) * math.sqrt(1 - cut**2))
