"""Layers of gates on neighbouring nodes, in which all the gates of a layer are cut together.

Every node is an isometry towards the centre, and every bond has its Schmidt values as weights. So
any pair of nodes, with the weights of the bond above it, is the whole state in an orthonormal
basis, and the centre need not come to it. This is Vidal's form, as Hastings keeps it: weights only
guide the cut, and no small one is divided by where it has not just been multiplied.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tngraph.graph import charged_products
from tngraph.graph.direct import contract
from tngraph.graph.factoring import Truncation, factor
from tngraph.graph.tensor import Index, Tensor, primed
from tngraph.graph.weights import Cut, split_together, weighted
from tngraph.linalg import qr, scaling
from tngraph.linalg.tracking import require_untracked
from tngraph.support.blas_threads import serial_blas
from tngraph.trees import gauge
from tngraph.trees.layer_gates import GateForms
from tngraph.trees.partners import require_tree
from tngraph.trees.skeleton import Skeleton, T

Gate = tuple[Any, Sequence[Index]]
"""A matrix, and the sites that it acts on, in `numpy.kron`'s order."""

_BATCH = 2**19  # entries that are cut together, which bounds the memory and the wait for Ctrl-C
_WORTH_REDUCING = 2  # how many times smaller a node must become
_LEAST_WEIGHT = 1e-30  # which single precision can still divide by


class _Pair(NamedTuple):
    """Two nodes with a gate applied, before they are cut apart again."""

    child: int
    parent: int
    cut: Cut
    below: Tensor | None
    """The part of the child that was set aside, if any; and then that of the parent."""
    above: Tensor | None


def apply_layers(
    tree: T, layers: Iterable[Iterable[Gate]], truncation: Truncation | None = None
) -> tuple[T, np.ndarray]:
    """Layers of gates times a tree, and the relative error of each cut.

    A gate is a matrix and its sites, which lie on one node or on two neighbours. The gates of a
    layer share no node, and the threads share their cuts. On a tree with charges, they must keep
    those. The result is not normalised.

    Each bond under a gate is cut by the `truncation`. Gates that are not unitary are applied
    exactly too, but the cuts then see the state only as it was some layers before.
    """
    require_tree(tree, "the first argument")
    require_untracked("apply_layers()", *tree.arrays)
    truncation = Truncation() if truncation is None else truncation
    if not isinstance(truncation, Truncation):
        raise TypeError(f"give a Truncation(max_bond, tol), not {truncation!r}")
    with serial_blas, tree.backend.active():
        form = _SchmidtForm(tree)
        errors = [error for layer in layers for error in form.apply(layer, truncation)]
    bits, rest = divmod(form.log_scale / math.log(2), 1)
    form.tensors[tree.centre] *= 2.0**rest
    nodes = [form.tensors[node] for node in range(len(tree))]
    return type(tree)(nodes, tree.sites, tree.centre, int(bits)), np.array(errors)


class _SchmidtForm:
    def __init__(self, tree: Skeleton) -> None:
        norm, exponent = gauge.norm(tree := gauge.canonical(tree))
        tree = gauge.normalised(tree)
        self.log_scale = math.log(norm) + exponent * math.log(2)
        self.tensors: dict[int, Tensor] = dict(enumerate(tree.tensors))
        self._up, self._above = list(tree.up), dict(tree.above.items())
        self._weights: dict[Index, np.ndarray] = {}
        self._forms = GateForms(tree)
        for node, up in tree.downwards():
            if up is not None:
                self._to_schmidt_basis(node, up)

    def _to_schmidt_basis(self, child: int, bond: Index) -> None:
        parent = self._above[bond]
        if self.tensors[child].size(bond) == 1:
            self._weights[bond] = np.ones(1)
            return
        whole = self._weighted(parent)
        whole = whole.arranged([bond], [leg for leg in whole.indices if leg is not bond])
        ((split, weights),) = split_together([Cut(whole, 1, primed(bond))], Truncation())
        self.tensors[child] = contract(self.tensors[child], split.left).rename({primed(bond): bond})
        self._put_parent(parent, split.right.rename({primed(bond): bond}), bond, weights)

    def _weighted(self, node: int) -> Tensor:
        if (up := self._up[node]) is None:
            return self.tensors[node]
        return weighted(self.tensors[node], up, self._weights[up])

    def _put_parent(self, node: int, tensor: Tensor, bond: Index, weights: np.ndarray) -> None:
        """From its weighted tensor, and the singular values of the bond below it."""
        if not (norm := scaling.norm(weights)):
            raise ValueError("the gates have made the tree zero")
        self.log_scale += math.log(norm)
        self._weights[bond] = np.maximum(weights / norm, _LEAST_WEIGHT)
        if (up := self._up[node]) is None:
            self.tensors[node] = tensor / norm
        else:
            self.tensors[node] = weighted(tensor, up, (1 / norm) / self._weights[up])

    def apply(self, layer: Iterable[Gate], truncation: Truncation) -> Iterator[float]:
        """Gives the error of each cut."""
        batch, entries, used = list[_Pair](), 0, set[int]()
        for matrix, sites in map(_as_gate, layer):
            gate, nodes = self._forms.of(matrix, sites), self._nodes(sites)
            if not used.isdisjoint(nodes):
                raise ValueError(f"the gate on {list(sites)} shares a node with one of its layer")
            used.update(nodes)
            if len(nodes) == 1:
                self._on_one_node(nodes[0], gate)
                continue
            child, parent = nodes
            batch.append(self._joined(child, parent, gate))
            entries += batch[-1].cut.tensor.entries
            if entries >= _BATCH and len(batch) > 1:
                yield from self._cut_apart(batch, truncation)
                batch, entries = [], 0
        yield from self._cut_apart(batch, truncation) if batch else ()

    def _nodes(self, sites: Sequence[Index]) -> list[int]:
        """One; or a child, and then its parent."""
        nodes = list({self._above[site] for site in sites})
        for child, parent in (nodes, nodes[::-1]) if len(nodes) == 2 else ():
            if self._above.get(self._up[child]) == parent:
                return [child, parent]
        if len(nodes) > 1:
            raise ValueError(
                f"the sites {list(sites)} are not on one node or two neighbours: use apply_gate"
            )
        return nodes

    def _on_one_node(self, node: int, gate: Tensor) -> None:
        tensor = self.tensors[node]
        gated = _gated(tensor, gate, tensor.indices, None)
        if not (gain := gated.norm() / tensor.norm()):
            raise ValueError("the gates have made the tree zero")
        self.tensors[node] = gated / gain
        self.log_scale += math.log(gain)

    def _joined(self, child: int, parent: int, gate: Tensor) -> _Pair:
        bond = self._up[child]
        below, lower = _reduced(self.tensors[child], bond, gate)
        above, upper = _reduced(self._weighted(parent), bond, gate)
        rows = [leg for leg in lower.indices if leg is not bond]
        legs = rows + [leg for leg in upper.indices if leg is not bond]
        whole = _gated(contract(lower, upper), gate, legs, len(rows))
        return _Pair(child, parent, Cut(whole, len(rows), bond), below, above)

    def _cut_apart(self, pairs: list[_Pair], truncation: Truncation) -> Iterator[float]:
        found = split_together([pair.cut for pair in pairs], truncation)
        for pair, (split, weights) in zip(pairs, found, strict=True):
            lower = split.left if pair.below is None else contract(pair.below, split.left)
            upper = split.right if pair.above is None else contract(pair.above, split.right)
            self.tensors[pair.child] = lower
            self._put_parent(pair.parent, upper, split.bond, weights)
            yield split.error


def _as_gate(given: Any) -> Gate:
    if not (isinstance(given, tuple | list) and len(given) == 2 and np.iterable(given[1])):
        raise TypeError(
            "each layer is a list of gates, and each gate a pair of a matrix and a list of sites, "
            f"unlike {given!r:.80}"
        )
    return given[0], tuple(given[1])


def _reduced(tensor: Tensor, bond: Index, gate: Tensor) -> tuple[Tensor | None, Tensor]:
    """An isometry on the legs that the gate leaves alone, if that spares work, and the rest."""
    if len(tensor.indices) <= 3:
        return None, tensor
    outer = [leg for leg in tensor.indices if leg is not bond and leg not in gate.indices]
    if math.prod(map(tensor.size, outer)) ** 2 <= _WORTH_REDUCING * math.prod(tensor.shape):
        return None, tensor
    split = factor(tensor, outer, qr)
    return split.left, split.right


def _gated(tensor: Tensor, gate: Tensor, legs: Sequence[Index], rows: int | None) -> Tensor:
    """With the legs in this order, and so many of them on the rows of any blocks."""
    output = [primed(leg) if leg in gate.indices else leg for leg in legs]
    product: Tensor
    if tensor.is_charged:
        product = charged_products.contract([gate, tensor], output, rows)
    else:
        product = contract(gate, tensor, output=output)
    return product.rename(dict(zip(output, legs, strict=True)))
