"""An `OpSum` as a layer of charged tensors over a tree."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tngraph.graph.charged import ChargedTensor
from tngraph.graph.tensor import Bond, Index, Tensor
from tngraph.operators.cores import Cores, Cut
from tngraph.operators.opsum import OpSum, rescaled, with_strings
from tngraph.operators.resolved import Resolution
from tngraph.operators.site import Site
from tngraph.operators.table import require_sites
from tngraph.trees import charges
from tngraph.trees.charged_operators import as_tensor, require_same_parities
from tngraph.trees.partners import Layer
from tngraph.trees.skeleton import Skeleton, branches, spanned


def as_graded(tree: Skeleton, terms: OpSum) -> OpSum:
    """Checked to fit. On a tree with no odd state, fermions get strings, as on a dense one."""
    require_sites(terms.dims, tree.dims)
    if not charges.is_fermionic(tree):
        return with_strings(terms, tree.dims)
    require_same_parities(terms, tree.spaces)
    return terms


def fermionic_sites(tree: Skeleton) -> dict[Index, Site]:
    """For an `OpSum` whose matrices are to anticommute as the tree's states do."""
    spaces = tree.spaces
    kinds = {
        own: Site({}, odd=own.odd.tolist()) for own in set(spaces.values()) if own.is_fermionic
    }
    return {site: kinds[space] for site, space in spaces.items() if space in kinds}


def as_sum(tree: Skeleton, matrices: Mapping[Any, Any]) -> OpSum:
    """One product, in the mapping's order."""
    return OpSum([(1, matrices)], fermionic_sites(tree) if tree.is_charged else None)


def changes(tree: Skeleton, terms: OpSum) -> list[int]:
    """The codes by which its terms change the tree's charge; none, if it is zero."""
    return Resolution(terms.flat, terms.matrices, terms.numbers, tree.spaces).total_codes()


def of_sum(tree: Skeleton, terms: OpSum, flux: int | None, everywhere: bool = False) -> Layer:
    """Of the terms that change the charge by this code; or zero, for None. It lies on the nodes
    that join the terms, or else on all."""
    if flux is None:
        found = of_sum(tree, OpSum([(1, {})]), 0, everywhere)
        zeros = {node: tuple([t * 0.0 for t in own]) for node, own in found.tensors.items()}
        return found._replace(tensors=zeros)
    terms, exponent = rescaled(terms)
    names = list(terms.numbers)
    ends = [tree.above[names[number]] for number in np.unique(terms.flat.site)]
    ends = ends or [tree.above[tree.sites[0]]]
    region = branches(tree, ends[-1], None if everywhere else spanned(tree, ends))
    inner, sites = {up for _, up, _ in region}, tree.spaces
    nodes = [[i for i in tree[node].indices if i in inner or i in sites] for node, _, _ in region]
    spaces = {leg: sites[leg] for legs in nodes for leg in legs if leg in sites}
    cores = Cores(terms.flat, terms.matrices, terms.numbers, spaces, nodes, flux)
    visits = [(node, up, legs) for (node, up, _), legs in zip(region, nodes, strict=True)]
    return _layer(tree, cores, visits)._replace(exponent=exponent)


def _layer(tree: Skeleton, cores: Cores, visits: list[tuple[int, Any, list[Index]]]) -> Layer:
    dtype = np.promote_types(tree.dtype, np.complex64) if cores.dtype.kind == "c" else tree.dtype
    found, cuts = Layer({}, {}), dict[Index, Cut]()
    names: dict[Index, Index] = {}  # of channels that have passed a node with no core
    for node, up, legs in reversed(visits):
        parts = [cuts.pop(leg) if leg in cuts else cores.leaf(leg) for leg in legs if leg is not up]
        cuts[up] = cut = cores.join(parts, closing=up is None)
        tensors: list[Tensor] = [as_tensor(core, dtype).rename(names) for core in cut.cores]
        channels = names.get(cut.index, cut.index)
        if not tensors and up is not None:
            (child,) = (tree.above[leg] + tree.below[leg] - node for leg in legs if leg is not up)
            (holder,) = (own for own in found.tensors[child] if channels in own.indices)
            names[cut.index] = Bond()
            tensors = [_identity(holder, channels, names[cut.index])]
        found.tensors[node] = tuple([tensor.to(tree.backend) for tensor in tensors])
        if up is not None:
            found.bonds[up] = names.get(cut.index, cut.index)
    return found


def _identity(holder: Tensor, old: Index, new: Index) -> ChargedTensor:
    """Which gives the holder's leg a new name."""
    assert isinstance(holder, ChargedTensor)
    space = holder.space(old)
    legs = {old: space.dual, new: space} if space.is_dual else {new: space, old: space.dual}
    return ChargedTensor(np.eye(space.size, dtype=holder.dtype), legs)
