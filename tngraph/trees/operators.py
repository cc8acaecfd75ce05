"""An operator as a layer over a tree, and its product with the tree."""

import math
from collections.abc import Container, Mapping
from itertools import chain
from typing import Any

import numpy as np

from tngraph.graph import gauging
from tngraph.graph.direct import contract
from tngraph.graph.graph import Rewrite
from tngraph.graph.tensor import Bond, Index, Tensor, fused_in_order, primed
from tngraph.linalg.bases import Bases
from tngraph.linalg.tracking import tracked
from tngraph.operators.channels import Channels, Cut
from tngraph.operators.opsum import OpSum, rescaled
from tngraph.sectors import dummies
from tngraph.trees import charged_layers, charges
from tngraph.trees.charged_nodes import (
    ACTING,
    NoEntry,
    as_charged,
    leg_of,
    passed_on,
    require_entries,
)
from tngraph.trees.partners import Layer, input_of, layer, require_alike
from tngraph.trees.passes import in_range
from tngraph.trees.skeleton import Branch, Skeleton, T, branches, commit, rebuilt, spanned

_HUB = 3  # a node with more legs than this


def of_tree(tree: Skeleton, operator: Skeleton, inputs: Mapping[Index, int] | None) -> Layer:
    """It takes each site, of its size in the tree or in `inputs`, to the `primed` one."""
    if not all(input_of(site) in operator.sizes for site in tree.sites):
        raise ValueError(
            'an operator needs the sites x and ("input", x) for each site x, as Tree.operator '
            f"gives it; this one has {list(operator.sites[:4])}"
        )
    outputs = tree.dims if inputs else {site: operator.sizes.get(site, 0) for site in tree.sites}
    wanted = {input_of(site): size for site, size in (inputs or tree.dims).items()}
    require_alike(tree, operator, outputs | wanted)
    names = {site: primed(site) for site in tree.sites}
    found = layer(tree, operator, names | {input_of(site): site for site in tree.sites})
    for node, (tensor,) in found.tensors.items() if operator.is_charged else ():
        found.tensors[node] = (as_charged(tensor).labelled(dummies.OPERATOR),)
    return found


def of_sum(tree: Skeleton, terms: OpSum, everywhere: bool = False) -> Layer:
    """On the nodes that join its terms, or else on all. Its bonds have only the channels in use."""
    terms, exponent = rescaled(terms)
    channels = Channels(terms, tree.dims, tree.backend, tree.dtype)
    ends = [tree.above[site] for site in channels.support] or [tree.centre]
    # With a term's site at the root, a constant never has to cross a bond of its own.
    region = branches(tree, ends[-1], None if everywhere else spanned(tree, ends))
    found, cuts, sites = Layer({}, {}, exponent), dict[Index, Cut](), set(tree.sites)
    for node, up, _ in reversed(region):
        legs = [leg for leg in tree[node].indices if leg in sites or leg in cuts]
        parts = [channels.leaf(leg) if leg in sites else cuts.pop(leg) for leg in legs]
        cuts[up] = cut = channels.join(parts, closing=up is None)
        found.tensors[node] = cut.tensors
        if up is not None:
            found.bonds[up] = cut.index
    return found


def for_sum(tree: T, terms: OpSum, call: str, everywhere: bool = False) -> tuple[T, Layer]:
    """The tree with those of its charges that the operator changes by a definite amount, and the
    operator's layer on that."""
    if tree.is_charged:
        charges.require_kets(tree, call)
        terms = charged_layers.as_graded(tree, terms)
        codes = charged_layers.changes(tree, terms)
        if len(codes) < 2:
            return tree, charged_layers.of_sum(tree, terms, max(codes, default=None), everywhere)
        return for_sum(charges.surviving(tree, [codes], call), terms, call, everywhere)
    return tree, of_sum(tree, terms, everywhere)


def as_nodes(tree: Skeleton, terms: OpSum) -> tuple[list[Tensor], int]:
    """The tensors and exponent of an operator tree of this topology."""
    found = for_sum(tree, terms, "operator()", everywhere=True)[1]
    names: dict[Index, Index] = {site: input_of(site) for site in tree.sites}
    names.update({primed(site): site for site in tree.sites})
    nodes = (found.tensors[node] for node in range(len(tree)))
    whole = (contract(*parts) if parts[1:] else parts[0] for parts in nodes)
    return [tensor.rename(names) for tensor in whole], found.exponent


def applied(tree: T, operator: Layer) -> T:
    """Each bond is fused with the operator's beside it. Nodes that it does not reach stay."""
    if tree.is_charged:
        acting: dict[int, tuple[Tensor, ...]] = {
            node: tuple([as_charged(tensor).labelled(ACTING) for tensor in own])
            for node, own in operator.tensors.items()
        }
        operator = operator._replace(tensors=acting)
    hub = max(operator.tensors, key=lambda node: len(tree[node].indices))
    try:
        tensors, exponent = zipped(tree, operator, branches(tree, hub, operator.tensors))
    except NoEntry:
        return charges.zero(tree, chain(tree.values(), *operator.tensors.values()))
    if tree.is_charged:
        return charges.with_nodes(tree, "apply", tensors, exponent)
    if len(tensors) == len(tree):
        return rebuilt(tree, "apply", map(tensors.__getitem__, range(len(tree))), exponent)
    tree = tree.copy()
    ups = {node: tree.up[node] for node in spanned(tree, [*tensors, tree.centre])}
    commit(tree, Rewrite("apply", tuple(tensors), tensors, 0.0, exponent), ups, len(ups) == 1)
    return tree


def zipped(
    tree: Mapping[Any, Tensor], operator: Layer, region: list[Branch]
) -> tuple[dict[int, Tensor], int]:
    """The region's tensors times the operator's, with their legs as they were, and an exponent."""
    tensors, exponent = {}, operator.exponent
    handed: dict[int, dict[Index, Tensor]] = {}  # to hubs, by the bond that each came through
    for node, up, parent in reversed(region):
        factors, narrowed = [], handed.pop(node, {})
        for factor in (tree[node], *operator.tensors[node], *narrowed.values()):
            factor, shift = in_range(factor, node)
            factors.append(factor)
            exponent += shift
        tensor = tensors[node] = _fused_product(factors, operator, narrowed)
        require_entries([tensor])
        if up not in operator.bonds or len(tree[parent].indices) <= _HUB:
            continue
        if tensor.size(up) ** 2 > math.prod(tensor.shape):
            channels = operator.bonds[up]
            holder = next(own for own in operator.tensors[node] if channels in own.indices)
            parts = {up: leg_of(tree[node], up), channels: leg_of(holder, channels)}
            tensors[node], handed.setdefault(parent, {})[up] = _handed_on(tensor, up, parts)
    return tensors, exponent


def _fused_product(factors: list[Tensor], operator: Layer, narrowed: Container[Index]) -> Tensor:
    """The first factor is the node's own tensor."""
    legs, output, counts = factors[0].indices, list[Index](), []
    for leg in legs:
        if leg in operator.bonds and leg not in narrowed:
            output += leg, operator.bonds[leg]
            counts.append(2)
            continue
        for factor in factors[1:]:
            if leg in factor.indices:
                leg = primed(leg)
        output.append(leg)
        counts.append(1)
    product = contract(*factors, output=output)
    if not product.is_charged:
        return fused_in_order(product, counts, legs)
    groups = {leg: (leg, bond) for leg in legs if (bond := operator.bonds.get(leg)) in output}
    return product.fuse(groups).rename({primed(leg): leg for leg in legs})


def _handed_on(tensor: Tensor, bond: Index, sizes: Mapping[Index, Any]) -> tuple[Tensor, Tensor]:
    """A tensor as the identity, times itself as a matrix on its bond, which has these parts.

    A hub's tensor is the product of its bonds' sizes, so none may be wider than its branch needs.
    """
    if tensor.is_charged:
        if tracked(tensor.buffer):  # autograd cannot follow the QR, which narrows a little more
            isometry, matrix = passed_on(as_charged(tensor), bond, whole=True)
        else:
            isometry, matrix = gauging.isometry(tensor, bond, Bases())
        return isometry, matrix.unfuse(bond, sizes)
    others = {leg: size for leg, size in tensor.sizes.items() if leg is not bond}
    rows, side = Bond(), math.prod(others.values())
    identity = Tensor(np.eye(side, dtype=tensor.dtype), (rows, bond)).to(tensor.backend)
    matrix = tensor.fuse({primed(bond): tuple(others)}).unfuse(bond, sizes)
    return identity.unfuse(rows, others).transpose(tensor.indices), matrix
