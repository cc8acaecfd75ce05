"""Matrices on a few sites, applied to the nodes that join those sites."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from tngraph.backends import as_array
from tngraph.graph import gauging
from tngraph.graph.charged import ChargedTensor
from tngraph.graph.direct import contract
from tngraph.graph.factoring import Truncation
from tngraph.graph.graph import Rewrite
from tngraph.graph.tensor import Bond, Index, Tensor, as_indices, primed, trusted
from tngraph.linalg.scaling import floating
from tngraph.linalg.tracking import tracked
from tngraph.support.blas_threads import serial_blas
from tngraph.trees import charged_matrices, charged_nodes, charges, gauge, operators
from tngraph.trees.charged_nodes import ACTING, NoEntry
from tngraph.trees.partners import Layer, beside
from tngraph.trees.passes import Pass, in_range, shared, taken_apart
from tngraph.trees.skeleton import Branch, Skeleton, T, branches, commit, in_precision_of, spanned

_BLOCK_GAIN = 9  # how much less an entry costs in one block than on a widened bond
_ROUNDING = 8  # units of precision, within which a matrix is unitary


def apply_gate(
    tree: T, matrix: Any, sites: Any, max_bond: int | None, tol: float
) -> tuple[T, float]:
    sites = _listed(tree, sites)
    gate, exponent = _as_gate(tree, matrix, sites)
    if tree.is_charged:
        tree, (gate,) = _with_charges(tree, [gate], "apply_gate()")
    region = spanned(tree, map(tree.above.__getitem__, sites))
    truncation, entry = shared(max_bond, tol, len(region) - 1), next(iter(region))
    if len(region) == 1:
        if tree.is_canonical and not _is_unitary(gate):
            tree = gauge.canonical_at(tree, entry)
        return _on_nodes(tree, "gate", [(entry, gate, exponent)]), 0.0
    with serial_blas, tree.backend.active():
        tree = gauge.canonical_at(tree, entry)
        # The centre ends at the far side, where a run of gates along a chain goes on.
        way = branches(tree, branches(tree, entry, region)[-1].node, region)
        method = _as_one_block if _suits_one_block(tree, gate, way) else _node_by_node
        try:
            tensors, shift, error = method(tree, gate, way, truncation)
        except NoEntry:
            return charges.zero(tree, [gate, *tree.values()]), 0.0
        tensors[way[0].node] = charged_nodes.as_state(tensors[way[0].node])
    rewrite = Rewrite("gate", tuple(tensors), tensors, error, exponent + shift)
    commit(tree, rewrite, {branch.node: branch.up for branch in way}, isometric=True)
    return tree, error


def apply_product(tree: T, matrices: Mapping[Any, Any]) -> T:
    """One matrix on each of some sites."""
    found = [_as_gate(tree, matrix, [site]) for site, matrix in matrices.items()]
    gates, exponents = [gate for gate, _ in found], [exponent for _, exponent in found]
    if tree.is_charged:
        tree, gates = _with_charges(tree, gates, "apply()")
    nodes = map(tree.above.__getitem__, matrices)
    return _on_nodes(tree, "apply", zip(nodes, gates, exponents, strict=True))


def _with_charges(tree: T, gates: list[Tensor], call: str) -> tuple[T, list[Tensor]]:
    """The tree with the charges that survive, and the factors of a graded product on it."""
    charges.require_kets(tree, call)
    changes = [charged_matrices.gate_changes(tree, gate) for gate in gates]
    if not (tree := charges.surviving(tree, changes, call)).is_charged:
        return tree, gates
    labels = reversed(range(ACTING, ACTING + len(gates)))
    return tree, list(map(partial(charged_matrices.as_operator, tree), gates, labels))


def _on_nodes(tree: T, rule: str, gates: Iterable[tuple[int, Tensor, int]]) -> T:
    """Gates that each lie within one node, with their exponents. No bond changes."""
    tensors: dict[int, Tensor] = {}
    exponent, isometric, is_neutral = 0, tree.is_canonical, True
    for node, gate, shift in gates:
        stays = node != tree.centre and isometric and _is_unitary(gate)
        isometric &= stays or node == tree.centre
        tensor = tensors.get(node, tree[node])
        is_neutral &= _is_neutral(gate)
        tensor, more = (tensor, 0) if stays or not tensor.entries else in_range(tensor, node)
        tensors[node] = _gated([tensor], gate, tensor.indices)
        exponent += shift + more
    if not is_neutral:
        return charges.with_nodes(tree, rule, tensors, exponent)
    tree = tree.copy()  # which no one watches, so no bond on the way to the centre is stale
    ups = {node: tree.up[node] for node in tensors}
    commit(tree, Rewrite(rule, tuple(tensors), tensors, 0.0, exponent), ups, isometric)
    return tree


def _gated(tensors: Sequence[Tensor], gate: Tensor, legs: Sequence[Index]) -> Tensor:
    output = [primed(leg) if leg in gate.indices else leg for leg in legs]
    product = contract(*tensors, gate, output=output)
    if product.is_charged:
        return product.rename(dict(zip(output, legs, strict=True)))
    return trusted(product.data, tuple(legs))


_Gated = tuple[dict[int, Tensor], int, float]
"""A region's new tensors, isometries towards its root; the exponent taken out; the error."""


def _as_one_block(tree: Skeleton, gate: Tensor, way: list[Branch], cut: Truncation) -> _Gated:
    legs = {node: tree[node].indices for node, _, _ in way}
    inner = {up for _, up, _ in way}
    outer = [leg for own in reversed(legs.values()) for leg in own if leg not in inner]
    centre, shift = in_range(tree[tree.centre], tree.centre)
    nodes = [centre if node == tree.centre else tree[node] for node in reversed(legs)]
    visits = [(node, up) for node, up, _ in way]
    block = _gated(nodes, gate, outer)
    charged_nodes.require_entries([block])
    tensors, error = taken_apart(block, legs, visits, cut)
    return {node: tensors[node].transpose(legs[node]) for node in legs}, shift, error


def _node_by_node(tree: Skeleton, gate: Tensor, way: list[Branch], cut: Truncation) -> _Gated:
    """The gate is taken apart along the region, and multiplied in as any operator is."""
    bonds: dict[Index, Index] = {up: Bond() for _, up, _ in way[1:]}
    legs: dict[int, list[Index]] = {}
    for node, _, _ in way:
        sites = [leg for leg in tree[node].indices if leg in gate.indices]
        own = [bonds[leg] for leg in tree[node].indices if leg in bonds]
        legs[node] = [*map(primed, sites), *sites, *own]
    alongside = [(node, bonds.get(up)) for node, up, _ in way]
    parts = taken_apart(gate, legs, alongside, Truncation())[0]
    operator = Layer({node: (part,) for node, part in parts.items()}, bonds)
    tensors, exponent = operators.zipped(tree, operator, way)
    if tree.is_charged:
        tensors = charged_nodes.standard(tensors, way)
    work = Pass(tensors, way, np.promote_types(tree.dtype, gate.dtype))
    error = work.compress(cut)
    return work.tensors, exponent + work.exponent, error


def _suits_one_block(tree: Skeleton, gate: Tensor, way: list[Branch]) -> bool:
    """Whether the region as one tensor is not far larger than a node with the gate's bonds."""
    whole = math.prod(gate.shape)
    entries = {node: math.prod(tree[node].shape) for node, _, _ in way}
    widened, behind, block = dict(entries), dict.fromkeys(entries, 0.0), 0.0
    for node, up, parent in reversed(way):
        block += math.log2(entries[node])
        if up is not None:
            sizes = [size for leg, size in tree[node].sizes.items() if leg in gate.indices]
            behind[node] += 2 * math.log2(math.prod(sizes))
            behind[parent] += behind[node]
            rank = round(2 ** min(behind[node], math.log2(whole) - behind[node]))
            widened[node] *= rank
            widened[parent] *= rank
            block -= 2 * math.log2(tree.size(up))
    return block <= math.log2(_BLOCK_GAIN * max(widened.values()))


def _listed(tree: Skeleton, sites: Any) -> tuple[Index, ...]:
    """A lone site may come without a list."""
    is_lone = isinstance(sites, str | tuple) and tree.sizes.get(sites) is not None
    listed = (sites,) if is_lone or not isinstance(sites, Iterable) else as_indices(sites)
    if not listed or len({*listed}) < len(listed):
        raise ValueError(f"a gate needs one or more distinct sites, not {list(listed)}")
    return listed


def _as_gate(tree: Skeleton, matrix: Any, sites: Sequence[Index]) -> tuple[Tensor, int]:
    """In range and like the tree's tensors, from the sites to the `primed` ones; its exponent."""
    sizes = [tree.size(site) for site in sites]
    if any(site in tree.below for site in sites):
        raise ValueError(f"a gate acts on sites, but there is a bond among {list(sites)}")
    array = as_array(matrix.data if isinstance(matrix, Tensor) else matrix)
    side = math.prod(sizes)
    if tuple(array.shape) not in ((side, side), (*sizes, *sizes)):
        found = f"the shape {tuple(array.shape)}" if array.ndim else f"a {type(matrix).__name__}"
        raise ValueError(
            f"the sites {list(sites)} have the sizes {sizes}, so they need a dense matrix of "
            f"shape {(side, side)}, not {found}"
        )
    gate = Tensor(array.reshape((*sizes, *sizes)), (*map(primed, sites), *sites))
    try:
        gate, exponent = gauging.in_range(trusted(floating(gate.data), gate.indices))
    except FloatingPointError:
        raise ValueError(f"the matrix on the sites {list(sites)} holds NaN or infinity") from None
    return in_precision_of(tree, beside(tree, gate)), exponent


def _is_neutral(gate: Tensor) -> bool:
    return not (isinstance(gate, ChargedTensor) and gate.layout.flux)


def _is_unitary(gate: Tensor) -> bool:
    """And such that an isometry stays one, which has no charge."""
    if tracked(gate.buffer) or not _is_neutral(gate):  # a change of a tracked one would not be
        return False
    matrix = gate.backend.to_host(gate.matrix(gate.indices[: len(gate.indices) // 2]))
    defect = abs(matrix.conj().T @ matrix - np.eye(len(matrix))).max()
    return bool(defect <= _ROUNDING * np.finfo(gate.dtype).eps)
