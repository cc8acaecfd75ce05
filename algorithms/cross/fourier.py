"""The discrete Fourier transform of a tree, one bit at a time.

The output bits so far act on the later input bits only through one number in [0, 1), and do so
smoothly. A link carries that number, as weights on Chebyshev nodes (Chen and Lindsey, 2024).
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.polynomial.chebyshev import chebpts2, chebvander

import tngraph as tg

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


def transformed(tree: tg.Tree, sites: Sequence[int], shift: int, sign: int, tol: float) -> tg.Tree:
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
