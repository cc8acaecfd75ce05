"""Pairs each node of a tree with its partner in another tree of the same topology."""

from collections.abc import Mapping
from typing import NamedTuple

from tngraph.graph.tensor import Bond, Index, Tensor
from tngraph.linalg.tracking import GradientError, tracked
from tngraph.trees.skeleton import Skeleton


def input_of(site: Index) -> Index:
    """An operator, as a tree, takes this site to the plain one."""
    return "input", site


def is_input(site: Index) -> bool:
    return isinstance(site, tuple) and len(site) == 2 and site == input_of(site[1])


def require_tree(value: object, what: str) -> None:
    if not isinstance(value, Skeleton):
        raise TypeError(
            f"{what} must be a Tree, not a {type(value).__name__}: "
            "Tree.from_network, from_dense and product make one"
        )


def require_alike(
    tree: Skeleton, other: Skeleton, wanted: Mapping[Index, int] | None = None
) -> None:
    """The other must be on the tree's back end, and have its sites' sizes, or those `wanted`."""
    require_tree(other, "the other")
    if tree.backend is not other.backend:
        raise ValueError(
            f"mixed devices: one tree is on {tree.backend}, the other on {other.backend}"
        )
    ours, theirs = tree.dims if wanted is None else wanted, other.dims
    for site in () if ours == theirs else (*ours, *theirs):
        if ours.get(site) != theirs.get(site):
            raise ValueError(
                f"site {site!r} has size {ours.get(site)} in one tree, "
                f"and {theirs.get(site)} in the other"
            )


def beside(tree: Skeleton, tensor: Tensor) -> Tensor:
    """The tensor on the tree's back end."""
    if tree.backend.owns(tensor.buffer):
        return tensor
    moved = tensor.to(tree.backend)
    if tracked(tensor.buffer) and not tracked(moved.buffer):
        raise GradientError(
            f"autograd cannot follow a tensor into a tree on {tree.backend}: detach() the tensor, "
            f"or move the tree to {tensor.backend}"
        )
    return moved


def partners(tree: Skeleton, other: Skeleton) -> list[Tensor]:
    """For each node, the other's tensor, with its legs in the same order. They keep their names."""
    require_alike(tree, other)
    if tree.topology.layout == other.topology.layout:
        return list(other.values())
    nodes, legs = tree.topology.matching(other.topology)
    pairs = zip(tree.values(), nodes, strict=True)
    return [other[node].transpose([legs[leg] for leg in ours.indices]) for ours, node in pairs]


class Layer(NamedTuple):
    """A second network over a tree's nodes."""

    tensors: dict[int, tuple[Tensor, ...]]
    """Those on each node."""
    bonds: dict[Index, Index]
    """Its bond beside each of the tree's."""
    exponent: int = 0


def layer(tree: Skeleton, other: Skeleton, sites: Mapping[Index, Index]) -> Layer:
    """Another tree, with new names for its bonds, and these for its sites. It may have more."""
    further = set(other.sites).difference(tree.sites)
    nodes, legs = tree.topology.matching(other.topology, further)
    names: dict[Index, Index] = {bond: Bond() for bond in other.below}
    bonds = {bond: names[legs[bond]] for bond in tree.below}
    names.update(sites)
    tensors = [other[theirs].rename(names) for theirs in nodes]
    return Layer({node: (tensor,) for node, tensor in enumerate(tensors)}, bonds, other.exponent)
