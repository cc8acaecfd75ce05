"""The sum of a tree's entries, with a vector of weights on any of its sites."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tngraph.backends import HOST
from tngraph.graph.gauging import with_vectors
from tngraph.graph.network import Network
from tngraph.graph.tensor import Index, Tensor
from tngraph.linalg.scaling import rounded
from tngraph.trees import algebra
from tngraph.trees.partners import beside
from tngraph.trees.skeleton import Skeleton, branches


def total(tree: Skeleton, weights: Mapping[Any, Any]) -> Any:
    if not isinstance(weights, Mapping):
        raise TypeError(f"weights must map sites to vectors, unlike a {type(weights).__name__}")
    ends = {}
    for site, vector in weights.items():
        end = Tensor(vector.data if isinstance(vector, Tensor) else vector, [site])
        if end.shape != (tree.size(site),):
            raise ValueError(f"site {site!r} has size {tree.size(site)}, but weights {end.shape}")
        ends[site] = beside(tree, end)
    if tree.backend is HOST and (value := _in_one_pass(tree, ends)) is not None:
        return rounded(value, tree.exponent, "the sum")
    return algebra.number(Network([*tree.values(), *ends.values()], (), tree.exponent), "the sum")


def _in_one_pass(tree: Skeleton, ends: Mapping[Index, Tensor]) -> float | complex | None:
    """With no plan. It declines unless every partial sum is so far inside the range that no
    underflow can have mattered."""
    limits, dims = np.finfo(tree.dtype), tree.dims
    ones = {size: np.ones(size, limits.dtype) for size in set(dims.values())}
    vectors = dict(zip(dims, map(ones.__getitem__, dims.values()), strict=True))
    vectors.update({site: end.data for site, end in ends.items()})
    partial_sums: list[np.ndarray] = []
    with np.errstate(all="ignore"):
        for node, up, _ in reversed(branches(tree, tree.centre)):
            vectors[up] = with_vectors(tree[node], vectors, partial_sums)
        sizes = abs(np.concatenate(partial_sums))
    if limits.tiny / limits.eps < sizes.min() and sizes.max() < limits.max:
        return vectors[None].item()  # type: ignore[no-any-return]
    return None
