"""The discrete Fourier transform of a tree, one bit at a time.

The output bits so far act on the later input bits only through one number in [0, 1), and do so
smoothly. A link carries that number, as weights on Chebyshev nodes (Chen and Lindsey, 2024).
"""

from collections.abc import Sequence
from functools import cache, partial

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
    tree, size = tree.canonical(sites[0]), tree.size(sites[0])
    above, below = np.eye(size >> shift + 1), np.eye(1 << shift)
    core = np.kron(np.kron(above, _core(sign).transpose(0, 3, 1, 2)), below)
    cut = partial(tg.linalg.truncated_svd, tol=tol / len(tree.tensors))
    for site in sites:
        for block in tg.walk(tree, site):
            behind = [leg for leg in block.behind if leg is not _LINK]
            block.commit(block.tensor, cut, behind)
        step = tg.Tensor(core, [_LINK, _NEXT, site, _OUT])
        if site == sites[0]:
            step = step.select({_LINK: 0})
        if site == sites[-1]:
            step = tg.contract(step, output=[leg for leg in step.indices if leg is not _NEXT])
        centre = tg.contract(tree.tensors[tree.centre], step.to(tree.backend))
        tree.replace({tree.centre: centre.rename({_NEXT: _LINK, _OUT: site})}, tree.centre)
    return tree.compress(tol=tol)[0]
