"""The steps of the alternating minimal energy method (Dolgov and Savostyanov, 2014)."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.equations import local
from tngraph.algorithms.equations.system import System

_MOST_CUT = 0.99  # the error of a compression, up to which it tells the norm that it began with
_MOST_TOL = 1e-3  # of a cut, however small the solution is beside the residual
_FILLING = 2  # times the largest bond
_PROBE_SWEEPS, _PROBE_BOND = 8, 4
_PROBE_GAIN = 4  # by which a sweep must shorten the probe's image, for another to follow


class Method(NamedTuple):
    least_squares: bool = False
    """Or else Galerkin's condition, that the residual be orthogonal to a node's bases. That can
    fail unless A is definite. Least squares cannot, but they square its condition number."""
    fills_sectors: bool = False
    """Whether the bonds also keep the states that only one of their sides has. Without those, no
    node of a charged tree spans the whole space, even at full rank."""


class Limits(NamedTuple):
    """Norms, of all the nodes together."""

    residual: float
    """Under which they are left as they are."""
    cut: float
    """That they may discard. A's size is about 1, so that adds about as much to the residual."""
    max_bond: int | None


class Residual(NamedTuple):
    norm: float
    leading: tg.Tree
    """Its part of low rank, which has the directions that the solution lacks most."""


def residual_of(system: System, x: tg.Tree, bond: int) -> Residual:
    """By factorisations of b - A x itself, so no squares cancel."""
    whole = system.b - x.apply(system.A)
    leading, cut = whole.compress(bond)
    norm = leading.norm() / math.sqrt(1 - cut**2) if cut < _MOST_CUT else whole.norm()
    return Residual(norm, leading)


def enriched(system: System, x: tg.Tree, directions: tg.Tree) -> tg.Tree:
    """The same to rounding, with bonds that also span the other tree's."""
    if directions.log_norm() == -math.inf:
        return x
    return x + directions.normalised() * float(system.precision * x.norm())


def swept(system: System, x: tg.Tree, method: Method, limits: Limits) -> tg.Tree:
    """With each node in turn solved for, within the bases that the others give it, and then cut."""
    x = _without_exponent(x)
    if method.least_squares:
        operator = tg.Environments(x, system.normal)
        target = tg.Environments(x, system.adjoint, ket=system.b)
    else:
        operator, target = tg.Environments(x, system.A), tg.Environments(x, ket=system.b)
    on_each = 1 / math.sqrt(len(x))
    accuracy = local.Accuracy(limits.residual * on_each, system.precision)

    def solved(block: tg.Block) -> tg.Tensor:
        return local.improved(operator, block, target.projection(block), accuracy)

    if method.fills_sectors:
        bond = _FILLING * x.max_bond
        expansion = tg.Expansion(operator, bond, tg.Truncation(spare=bond))
        for block in tg.sweep(x, nodes=1):
            block.commit(block.tensor, expansion)
        for block in tg.sweep(x, nodes=1):
            block.commit(solved(block), expansion)
    for block in _every_node(x):
        tensor = solved(block)
        if block.final:  # or the branches that are still to come would lose their new directions
            tol = min(limits.cut * on_each / (tensor.norm() or 1), _MOST_TOL)
            block.commit(tensor, tg.Truncation(limits.max_bond, tol))
        else:
            block.commit(tensor)
    return x


def least_gain(system: System, x: tg.Tree) -> float:
    """An estimate of A's least singular value, by inverse iteration at a small bond.

    From a random start it would take dozens of sweeps. It starts from the solution, in which A's
    inverse has magnified those vectors, and from a constant, which differences shrink most.
    """
    probe, least = x.compress(_PROBE_BOND)[0].normalised(), 1.0
    if not x.is_charged:
        ones = {site: np.ones(size) for site, size in x.dims.items()}
        probe = enriched(system, probe, tg.Tree.product(ones, x.topology).to(x.backend, x.dtype))
    probe = probe.normalised()
    operator = tg.Environments(probe, system.A)
    for _ in range(_PROBE_SWEEPS):
        for block in _every_node(probe):
            block.commit(local.amplified(operator, block, system.precision))
        # Within its own bases a vector is shrunk more than in truth, by up to the square.
        within = operator.projection(_centre(probe)).norm()
        gain = max(within, probe.apply(system.A).norm() ** 2)
        has_paid, least = gain < least / _PROBE_GAIN, min(gain, least)
        if not has_paid or least < system.precision:
            break
    return float(least)


def _every_node(tree: tg.Tree) -> Iterator[tg.Block]:
    yield from tg.sweep(tree, nodes=1)
    if len(tree) > 1:  # a sweep stops before the last
        yield _centre(tree)


def _centre(tree: tg.Tree) -> tg.Block:
    return tg.Block(tree, (tree.centre,), None)


def _without_exponent(tree: tg.Tree) -> tg.Tree:
    """A canonical copy, since environments leave the exponent out."""
    tree = tree.canonical()
    size, tree = tree.norm(), tree.normalised()
    tree.replace({tree.centre: tree[tree.centre] * size})
    return tree
