"""A sum of products of trees that is never formed, and what a fit sees of it."""

import math
from collections.abc import Iterable, Sequence
from copy import copy
from typing import NamedTuple

import numpy as np

from tngraph.backends import DType
from tngraph.graph import gauging
from tngraph.graph.direct import contract
from tngraph.graph.tensor import Bond, Index, Tensor, primed
from tngraph.trees.partners import Layer
from tngraph.trees.passes import in_range
from tngraph.trees.skeleton import Skeleton

Term = dict[int, list[Tensor]]
"""The tensors on each node. Those that share a site are multiplied entry by entry."""


class Side(NamedTuple):
    """What lies behind a leg: a tensor for each term, or none behind a site, times 2**exponent."""

    terms: Sequence[Tensor] = ()
    exponent: int = 0


class Target:
    """Terms over the nodes of `tree`. Each is given as the layers whose product it is."""

    def __init__(self, tree: Skeleton, terms: Sequence[Sequence[Layer]]) -> None:
        scaled = [_in_range(layers) for layers in terms]
        self.terms = [term for term, _ in scaled]
        self.exponent = max(exponent for _, exponent in scaled)
        for term, exponent in scaled:
            tensors = term[tree.centre]
            tensors[0] = gauging.shifted(tensors[0], exponent - self.exponent)
        tensors = [tensor for term in self.terms for own in term.values() for tensor in own]
        self.dtype: DType = np.result_type(*{tensor.dtype for tensor in tensors})

    def on_node(
        self, node: int, incoming: Iterable[Side], legs: Sequence[Index], bra: Tensor | None = None
    ) -> Side:
        """Each term of a node and its incoming sides, on these legs and then its own open bonds."""
        sides, found = [side for side in incoming if side.terms], []
        for at, term in enumerate(self.terms):
            parts = [*[side.terms[at] for side in sides], *term[node]]
            parts += [] if bra is None else [bra]
            found.append(contract(*parts, output=(*legs, *_open_bonds(parts, legs))))
        return balanced(found, sum(side.exponent for side in sides))

    def projection(
        self, node: int, incoming: Iterable[Side], legs: Sequence[Index]
    ) -> tuple[Tensor, int]:
        """The whole sum on a node that has a side behind every leg, and a power of two."""
        (first, *others), exponent = self.on_node(node, incoming, legs)
        return sum(others, first), exponent + self.exponent

    def jittered(self, random: np.random.Generator) -> "Target":
        """With the first tensor of each term on each node `jittered`."""
        other = copy(self)
        other.terms = [
            {node: [jittered(first, random), *rest] for node, (first, *rest) in term.items()}
            for term in self.terms
        ]
        return other


def jittered(tensor: Tensor, random: np.random.Generator) -> Tensor:
    """With the last bits of each entry changed, as if it had been rounded another way."""
    limits = np.finfo(tensor.dtype)
    shares = limits.eps * random.standard_normal(tensor.buffer.shape).astype(limits.dtype)
    return tensor.with_buffer(tensor.buffer + tensor.buffer * tensor.backend.from_host(shares))


def balanced(terms: Sequence[Tensor], exponent: int) -> Side:
    """With one power of two taken out of all, such that the largest is in range."""
    largest = max(term.norm() for term in terms)
    if not largest or gauging.LEAST_SQUARE < largest * largest < gauging.MOST_SQUARE:
        return Side(terms, exponent)
    shift = math.frexp(largest)[1]
    return Side([gauging.shifted(term, -shift) for term in terms], exponent + shift)


def acting_on(ket: Layer, operator: Layer, sites: Iterable[Index]) -> list[Layer]:
    """The two layers, renamed such that the operator's outputs have the sites' own names."""
    held = {leg for own in operator.tensors.values() for tensor in own for leg in tensor.indices}
    names: dict[Index, Index] = {}
    for site in filter(held.__contains__, sites):
        names[site], names[primed(site)] = Bond(), site
    return [_renamed(ket, names), _renamed(operator, names)]


def _renamed(layer: Layer, names: dict[Index, Index]) -> Layer:
    nodes = layer.tensors.items()
    return layer._replace(tensors={n: tuple([t.rename(names) for t in own]) for n, own in nodes})


def _in_range(layers: Sequence[Layer]) -> tuple[Term, int]:
    term: Term = {}
    exponent = sum(layer.exponent for layer in layers)
    for layer in layers:
        for node, tensors in layer.tensors.items():
            for tensor in tensors:
                tensor, shift = in_range(tensor, node)
                term.setdefault(node, []).append(tensor)
                exponent += shift
    return term, exponent


def _open_bonds(parts: Sequence[Tensor], kept: Sequence[Index]) -> list[Index]:
    held = [leg for part in parts for leg in part.indices]
    return [leg for leg in held if held.count(leg) == 1 and leg not in kept]
