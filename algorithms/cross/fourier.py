"""The discrete Fourier transform of a tree, one bit at a time.

The output bits so far act on the later input bits only through one number in [0, 1), and do so
smoothly. A link carries that number, as weights on Chebyshev nodes (Chen and Lindsey, 2024).
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial.chebyshev import chebpts2, chebvander

import tngraph as tg
from tngraph.algorithms.cross.sampled import TOL, F
from tngraph.algorithms.cross.uncertainty import Uncertainty

TRANSFORM_TOL = 1e-13  # to which a transform is compressed, in the 2-norm
_HARMLESS_GAIN = 100
_EDGE_SHARE, _EDGE_POINTS = 16, 256  # that part of the frequencies at each end is sampled
_FOLDED = 3  # a jump shows half a step's worth there, and its place is open by a whole step
_NODES = 21  # enough for double precision
_LINK, _NEXT, _OUT = tg.Bond(), tg.Bond(), tg.Bond()


@cache
def _core(sign: int) -> np.ndarray:
    """Its axes are the link, the input bit, the output bit and the next link."""
    nodes = chebpts2(_NODES)
    numbers = ((nodes[:, None] + 1) / 2 + [0, 1]) / 2
    weights = chebvander(2 * numbers - 1, _NODES - 1) @ np.linalg.inv(chebvander(nodes, _NODES - 1))
    phases = np.exp(sign * 2j * np.pi * np.arange(2)[:, None] * numbers[:, None])
    return np.asarray(phases[..., None] * weights[:, None])


@tg.serial_blas
def transformed(
    tree: tg.Tree, sites: Sequence[Hashable], shift: int, sign: int, tol: float
) -> tg.Tree:
    """The sum over j of exp(sign 2 pi i j k / N) tree[j], along one variable.

    That variable's bits, the highest first, are the bit `shift` of each of these sites.
    The result has the lowest bit of k where the highest of j was.
    """
    size, outputs, node = tree.size(sites[0]), tree.sites, tree.above[sites[0]]
    above, below = np.eye(size >> shift + 1), np.eye(1 << shift)
    core = np.kron(np.kron(above, _core(sign).transpose(0, 3, 1, 2)), below)
    # For a while the link is a site, which moves with the centre. At its ends it has one value.
    tensors = tree.tensors.copy()
    tensors[node] = tensors[node].unfuse(sites[0], {sites[0]: size, _LINK: 1})
    tree = tg.Tree(tensors, (*outputs, _LINK), node, tree.exponent).canonical()
    cut = tg.Truncation(tol=tol / len(tree))
    for site in sites:
        for block in tg.walk(tree, site):
            behind = [leg for leg in block.behind if leg is not _LINK]
            block.commit(block.tensor, cut, behind)
        step = core[:1] if site == sites[0] else core
        step = step.sum(1, keepdims=True) if site == sites[-1] else step
        gate = tg.Tensor(step, [_LINK, _NEXT, site, _OUT]).to(tree.backend)
        centre = tg.contract(tree[tree.centre], gate)
        tree.replace({tree.centre: centre.rename({_NEXT: _LINK, _OUT: site})})
    tree = tree.compress(tol=tol)[0]
    tensors = [tensor.select({_LINK: 0}) for tensor in tree.tensors]
    return tg.Tree(tensors, outputs, tree.centre, tree.exponent)


def discrete(f: F, inverse: bool) -> F:
    """`GridFunction.fft`."""
    count, size = len(f.grid.bounds), 2**f.grid.bits
    found = _summed(f, [(0, size)] * count, 1 if inverse else -1)
    return found.scaled(float(size) ** -count) if inverse else found


def continuous(f: F, inverse: bool) -> F:
    """`GridFunction.fourier`: the sum, with the phases of grids that do not begin at 0."""
    grid, sign = f.grid, 1 if inverse else -1
    shares = grid.bounds[:, 0] / grid.lengths
    ours = _first_places(shares, grid.midpoints, grid.bits)
    theirs = _first_places(grid.dual, grid.dual_midpoints, grid.bits)
    bounds = (grid.dual[:, None] + [0, 1]) / grid.steps[:, None]
    shifted = _modulated(f, [sign * place for place in theirs])
    found = _summed(shifted, bounds, sign, grid.dual_midpoints)
    found.grid.dual, found.grid.dual_midpoints = shares, grid.midpoints
    turns = sum(a * b for a, b in zip(ours, theirs, strict=True))
    found = _modulated(found, [sign * place for place in ours])
    for factor in (np.exp(sign * 2j * np.pi * float(turns * 2**grid.bits % 1)), *grid.steps):
        found = found.scaled(factor)
    return found if grid.holds_frequencies else found.aliased(_aliasing(found))


def _aliasing(spectrum: F) -> float:
    """What lies beyond the highest frequencies has been folded back, and is about as large as they.

    A jump across one variable shows where the others' frequencies are near zero, in the middle.
    """
    lattice, random = spectrum.grid.lattice, np.random.default_rng(0)
    size, count = 2**spectrum.grid.bits, len(lattice.sizes)
    tree, edge, total = spectrum.tree.to("numpy"), size // _EDGE_SHARE + 1, 0.0
    for axis in range(count):
        reach = np.geomspace(1, size, _EDGE_POINTS)[:, None]
        cells = (size // 2 + reach * random.uniform(-0.5, 0.5, (_EDGE_POINTS, count))).astype(int)
        cells[:, axis] = random.integers(-edge, edge, _EDGE_POINTS)
        total += float(abs(tree.evaluate(lattice.points(cells % size))).max())
    return _FOLDED * total


def _modulated(f: F, turns: list[Fraction]) -> F:
    return f.derived(f.tree * f.grid.waves(turns, f.tree), f.uncertainty)


def _summed(f: F, bounds: Any, sign: int, midpoints: bool = False) -> F:
    if f.grid.holds_frequencies or sign > 0:
        _refuse_amplified_noise(f)
    tree = f.tree
    grid = type(f.grid)(bounds, f.grid.bits, f.layout, midpoints=midpoints)
    for sites, shifts in zip(grid.sites.tolist(), grid.shifts.tolist(), strict=True):
        tree = transformed(tree, sites, shifts[0], sign, TRANSFORM_TOL)
    before, after = grid.sites.ravel().tolist(), grid.sites[:, ::-1].ravel().tolist()
    tensors = [tensor.rename(dict(zip(before, after, strict=True))) for tensor in tree.tensors]
    tree = tg.Tree(tensors, tree.sites, tree.centre, tree.exponent)
    grid.topology, grid.holds_frequencies = tree.topology, not f.grid.holds_frequencies
    # By Parseval's identity. At worst, the whole error gathers at one point.
    root_points = math.prod([2 ** (grid.bits / 2)] * len(grid.bounds))
    rms = (f.uncertainty.rms + TRANSFORM_TOL * f.rms) * root_points
    return replace(f.derived(tree, Uncertainty(rms * root_points, rms)), grid=grid)


def _refuse_amplified_noise(f: F) -> None:
    """A spectrum has noise at every frequency, which a factor such as k**2 raises above it."""
    gain = f.uncertainty.gain
    share = gain * max(f.learning_error, TRANSFORM_TOL)
    if gain > _HARMLESS_GAIN and share > TOL and f.uncertainty.rms > TOL * f.rms:
        raise ValueError(
            f"this spectrum is too noisy to transform back: a product has raised its noise "
            f"{gain:.0e} times against its values, as a power of k does on a fine grid. "
            "For a derivative use derivative(axis, order); otherwise use fewer bits"
        )


def _first_places(shares: np.ndarray, midpoints: bool, bits: int) -> list[Fraction]:
    """From each lower bound to each first point, both as exact shares of the grid's length."""
    return [Fraction(share) + Fraction(midpoints, 2 ** (bits + 1)) for share in shares]
