"""Trees with a site for each binary digit of each variable, and operators along one variable.

All of calculus works on these, on the host and in double precision, whatever the layout.
"""

import operator
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.cross.grid import Grid
from tngraph.algorithms.cross.sampled import F, Sampled
from tngraph.algorithms.cross.uncertainty import Uncertainty

Cores = Sequence[np.ndarray]
"""An operator as a chain. Each core's axes are a link, the output, the input and the next link."""
_BACK, _LINK, _OUT = tg.Bond(), tg.Bond(), tg.Bond()
_NEGLIGIBLE = 0.05  # of a result's error, to which it is compressed


class Digit(NamedTuple):
    axis: int
    scale: int
    """0 for the highest digit."""


def digits(axis: int, bits: int) -> list[Digit]:
    return [Digit(axis, scale) for scale in range(bits)]


def checked_axis(grid: Grid, axis: int) -> int:
    count = len(grid.bounds)
    if not -count <= operator.index(axis) < count:
        raise ValueError(f"the function has {count} variable(s), so no axis {axis}")
    return operator.index(axis) % count


def to_digits(f: Sampled) -> tg.Tree:
    f.check()
    tree, groups = f.tree.to("numpy", np.promote_types(f.tree.dtype, float)), _groups(f.grid)
    tensors = list(tree.tensors)
    for site, group in groups.items():
        node = tree.above[site]
        tensors[node] = tensors[node].unfuse(site, dict.fromkeys(group, 2))
    sites = sorted(digit for group in groups.values() for digit in group)
    return tg.Tree(tensors, sites, tree.centre, tree.exponent)


def from_digits(like: F, tree: tg.Tree, error: float, *others: Sampled) -> F:
    """A function on the grid of `like`, without the detail that is far under its error."""
    tensors, groups = list(tree.tensors), _groups(like.grid)
    for site, group in groups.items():
        node = tree.above[group[0]]
        tensors[node] = tensors[node].fuse({site: group})
    tree = tg.Tree(tensors, sorted(groups), tree.centre, tree.exponent).to(like.tree.backend)
    return like.rounded(tree, Uncertainty.uniform(error), *others, atol=_NEGLIGIBLE * error)


def _groups(grid: Grid) -> dict[int, list[Digit]]:
    """The digits of each of a grid's sites, the one of most weight first."""
    groups: dict[int, list[Digit]] = {}
    for axis in reversed(range(len(grid.bounds))):
        for scale, site in enumerate(grid.sites[axis].tolist()):
            groups.setdefault(site, []).append(Digit(axis, scale))
    return groups


def applied(tree: tg.Tree, sites: Sequence[Digit], cores: Cores) -> tg.Tree:
    """The chain's operator times the tree, exactly. The sites take the sizes of its outputs.

    Each link runs beside the bonds that lead from one of the sites to the next.
    """
    tensors, node = list(tree.tensors), tree.above[sites[0]]
    tensor = tg.Tensor(tensors[node].data[..., None], [*tensors[node].indices, _LINK])
    for site, core in zip(sites, cores, strict=True):
        step, back = tg.Tensor(core, [_BACK, _OUT, site, _LINK]), None
        for bond, following in _route(tree, node, tree.above[site]):
            if back is not None:  # the link passes a node of other sites
                passing = tg.Tensor(np.eye(len(core)), [_BACK, _LINK])
                tensor = tg.contract(tensor, passing).fuse({back: (back, _BACK)})
            tensors[node] = tensor.fuse({bond: (bond, _LINK)})
            tensor, node, back = tensors[following], following, bond
        if back is None:
            tensor = tg.contract(tensor.rename({_LINK: _BACK}), step)
        else:
            tensor = tg.contract(tensor, step).fuse({back: (back, _BACK)})
        tensor = tensor.rename({_OUT: site})
    tensors[node] = tensor.select({_LINK: 0})
    return tg.Tree(tensors, tree.sites, tree.centre, tree.exponent)


def _route(tree: tg.Tree, start: int, end: int) -> list[tuple[Any, int]]:
    """Each bond on the way, and the node that it leads to."""
    rising, falling = _ancestors(tree, start), _ancestors(tree, end)
    while rising and falling and rising[-1] == falling[-1]:
        rising.pop()
        falling.pop()
    up = [(tree.up[node], tree.above[tree.up[node]]) for node in rising]
    return up + [(tree.up[node], node) for node in reversed(falling)]


def _ancestors(tree: tg.Tree, node: int) -> list[int]:
    """From this node to the centre."""
    nodes = [node]
    while (bond := tree.up[nodes[-1]]) is not None:
        nodes.append(tree.above[bond])
    return nodes


def each_site(tree: tg.Tree, sites: Sequence[Digit], matrix: Any) -> tg.Tree:
    """One matrix, which need not be square, on each of these sites."""
    return applied(tree, sites, [np.array(matrix, float)[None, :, :, None]] * len(sites))


def without(tree: tg.Tree, sites: Collection[Digit]) -> tg.Tree:
    """With these sites at 0. A node that is left with no site goes into a neighbour."""
    tensors = {node: tree[node].select(dict.fromkeys(sites, 0)) for node in range(len(tree))}
    kept = [site for site in tree.sites if site not in sites]
    tree = tree.rooted(tree.above[kept[0]])
    for node, up in reversed(list(tree.downwards())):
        if not any(isinstance(leg, Digit) for leg in tensors[node].indices):
            parent = tree.above[up]
            tensors[parent] = tg.contract(tensors[parent], tensors.pop(node))
    return tg.Tree(tensors.values(), kept, exponent=tree.exponent)
