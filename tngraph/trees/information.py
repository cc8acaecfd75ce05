"""The mutual information across each bond of a distribution's tree, estimated on rows."""

import math

import numpy as np

from tngraph.graph.direct import contract
from tngraph.graph.tensor import Index, Tensor, primed, trusted
from tngraph.trees.samples import SAMPLE, Vectors, chunks, join
from tngraph.trees.skeleton import Skeleton

_ByLeg = dict[Index, Vectors]


def bond_information(tree: Skeleton, power: int, table: np.ndarray) -> np.ndarray:
    """For each of the tree's `splits`, the mean of ln p(a, b) / (p(a) p(b)) over checked rows."""
    totals = dict.fromkeys((leg for leg in tree.topology.holders if leg in tree.below), 0.0)
    held = sum(tree.size(bond) ** power for bond in totals) + sum(tree.dims.values())
    widest = max(math.prod(tensor.shape) for tensor in tree.tensors)
    all_in, all_out = _both_ways(tree, power, np.full_like(table[:1], -1))
    for rows in chunks(len(table), held + widest, 8192):
        inside, outside = _both_ways(tree, power, table[rows])
        for bond in totals:
            # Each message's scale is once above the fraction and once below, so it cancels.
            joint = _log_overlap(inside[bond], outside[bond])
            first = _log_overlap(inside[bond], all_out[bond])
            second = _log_overlap(all_in[bond], outside[bond])
            total = _log_overlap(all_in[bond], all_out[bond])
            totals[bond] += (joint - first - second + total).sum()
    return np.array([total / len(table) for total in totals.values()])


def _log_overlap(first: Vectors, second: Vectors) -> np.ndarray:
    fewer, more = sorted((first.tensor, second.tensor), key=lambda tensor: tensor.shape[-1])
    if fewer.shape != more.shape:
        fewer = fewer.select({SAMPLE: 0})
    overlaps = np.asarray(contract(fewer, more, output=[SAMPLE]))
    return np.asarray(np.log(abs(overlaps) + 1e-300))


def _both_ways(tree: Skeleton, power: int, table: np.ndarray) -> tuple[_ByLeg, _ByLeg]:
    """Each bond's messages towards the centre, and away from it."""
    real, bonds = np.finfo(tree.dtype).dtype, tree.below
    inside: _ByLeg = {}
    outside: _ByLeg = {}
    for site, values in zip(tree.sites, table.T, strict=True):
        allowed = (np.arange(tree.size(site))[:, None] == values) | (values < 0)
        inside[site] = Vectors(
            trusted(tree.backend.from_host(allowed.astype(real)), (site, SAMPLE))
        )
    ones = Vectors(trusted(tree.backend.from_host(np.ones(len(table), real)), (SAMPLE,)))

    def message(tensor: Tensor, around: _ByLeg, bond: Index) -> Vectors:
        incoming = [around[leg] for leg in tensor.indices if leg is not bond] or [ones]
        if power == 1:
            return join(tensor, incoming, bond)
        return join(tensor, [Vectors(tensor.adjoint(bonds)), *incoming], bond, primed(bond))

    for node, up in reversed(list(tree.downwards())[1:]):
        inside[up] = message(tree[node], inside, up)
    for node, up in tree.downwards():
        around = {leg: outside[leg] if leg is up else inside[leg] for leg in tree[node].indices}
        for leg in around:
            if leg in bonds and leg is not up:
                outside[leg] = message(tree[node], around, leg)
    return inside, outside
