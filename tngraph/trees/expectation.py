"""The expectation of an operator in a tree, at any magnitude, and with its gradient."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from tngraph.backends import Array, as_array, backend_of
from tngraph.graph.network import Network
from tngraph.graph.tensor import Tensor, primed
from tngraph.linalg.scaling import rounded
from tngraph.linalg.tracking import tracked
from tngraph.operators.opsum import OpSum, rescaled, with_strings
from tngraph.trees import (
    algebra,
    charged_correlators,
    charged_matrices,
    correlators,
    gates,
    gauge,
    grading,
    measures,
    products,
    summation,
)
from tngraph.trees.charged_layers import as_graded, as_sum
from tngraph.trees.environments import Environments
from tngraph.trees.partners import beside
from tngraph.trees.skeleton import Skeleton

_MOST_BITS = 40  # of the scale of a compiled product
_MOST_INDEFINITE = 8  # matrices of a product that is taken apart by their charges


def require_operator(operator: Any, call: str) -> None:
    if not isinstance(operator, OpSum | Skeleton) and not is_product(operator):
        raise TypeError(
            f"{call} takes an OpSum, an operator Tree, or a mapping from sites to matrices, "
            f"not {type(operator).__name__}"
        )


def is_product(operator: Any) -> bool:
    return type(operator) is dict or (
        isinstance(operator, Mapping) and not isinstance(operator, Skeleton | Network)
    )


def of_operator(tree: Skeleton, operator: Any) -> Any:
    """Of an `OpSum`, an operator tree, or a product."""
    if isinstance(operator, OpSum):
        operator = as_graded(tree, operator) if tree.is_charged else operator
        operator, exponent = rescaled(operator)
    elif isinstance(operator, Skeleton):
        tree, operator = grading.for_operator(tree, operator, "expectation()")
        operator, exponent = operator.with_arrays(operator.arrays, 0), operator.exponent
    else:
        return _of_product(tree, operator)
    value = Environments(gauge.unit(tree), operator).expectation()
    return rounded(value.data if tracked(value.data) else value.item(), exponent, "the expectation")


def _of_product(tree: Skeleton, matrices: Mapping[Any, Any]) -> Any:
    matrices = {site: _bare(matrix) for site, matrix in matrices.items()}
    if _suits_a_sum(matrices) and not has_many_parts(tree, matrices):
        return of_operator(tree, as_sum(tree, matrices))
    tree = gauge.unit(tree)
    if tree.is_charged:
        return summation.inner(tree, gates.apply_product(tree, matrices))
    return _by_network(tree, matrices)


def has_many_parts(tree: Skeleton, matrices: Mapping[Any, Any]) -> bool:
    """Of definite charge: a string of Sx under Sz has exponentially many."""
    if not tree.is_charged or len(matrices) <= _MOST_INDEFINITE:
        return False
    arrays = {site: measures.checked(tree, site, matrix) for site, matrix in matrices.items()}
    parts = [charged_matrices.changes([tree.space(site)], own) for site, own in arrays.items()]
    return sum(len(own) > 1 for own in parts) > _MOST_INDEFINITE


def snapshot(entry: Any) -> Any:
    """A product or an `OpSum` as it is now."""
    if not is_product(entry):
        return entry * 1 if isinstance(entry, OpSum) else entry
    arrays = {site: _bare(matrix) for site, matrix in entry.items()}
    return {site: backend_of(array).copy(array) for site, array in arrays.items()}


def of_many(tree: Skeleton, entries: Sequence[Any]) -> Array:
    """Of products and `OpSum`s. A sum's terms are measured among the other products."""
    terms: list[Mapping[Any, Any]] = []
    weights: list[complex] = []
    owners: list[int] = []
    dims = tree.dims
    for at, entry in enumerate(entries):
        if not is_product(entry) and not isinstance(entry, OpSum):
            raise TypeError(
                f"entry {at} must be an OpSum, or a mapping from sites to matrices, "
                f"not {type(entry).__name__}"
            )
        if isinstance(entry, OpSum):
            entry = as_graded(tree, entry) if tree.is_charged else with_strings(entry, dims)
        for weight, term in entry if isinstance(entry, OpSum) else [(1.0, entry)]:
            terms.append(term)
            weights.append(weight)
            owners.append(at)
    given = list(chain.from_iterable([term.values() for term in terms]))
    if entries and (tree.tracks_gradient or _any_tracked(given)):
        return _one_by_one(tree, entries)
    tree, found = gauge.unit(tree), products.read(tree, terms, given)
    # What underflows on the way is lost, which matters if a large scale is to enlarge it again.
    apart = found.exponents > np.finfo(tree.dtype).maxexp // 2
    if tree.is_charged:
        apart |= np.array([has_many_parts(tree, term) for term in terms], bool)
        shared = [{} if is_apart else term for term, is_apart in zip(terms, apart, strict=True)]
        values = charged_correlators.of_products(tree, shared)
    else:
        factors = found.factors.where(~apart[found.factors.product])
        values = found.phases * correlators.measure(tree, factors, found.matrices, len(terms))
        exponents = np.where(apart, 0, found.exponents)
        values = np.ldexp(values.real, exponents) + 1j * np.ldexp(values.imag, exponents)
    for at in np.flatnonzero(apart).tolist():
        values[at] = _of_product(tree, terms[at])
    coefficients, totals = np.array(weights, complex), np.zeros(len(entries), complex)
    dtype = np.result_type(tree.dtype, found.dtype)
    if dtype.kind != "c" and not coefficients.imag.any():
        totals, coefficients, values = totals.real.copy(), coefficients.real, values.real
    with np.errstate(over="ignore", invalid="ignore"):
        np.add.at(totals, np.array(owners, int), coefficients * values)
    for at in np.flatnonzero(~np.isfinite(totals)).tolist():  # a term overflowed; the sum may not
        totals[at] = of_operator(tree, entries[at])
    return totals


def _any_tracked(matrices: list[Any]) -> bool:
    if set(map(type, matrices)) <= {np.ndarray, list}:
        return False
    return any(tracked(_bare(matrix)) for matrix in matrices)


def _one_by_one(tree: Skeleton, entries: Sequence[Any]) -> Array:
    """For autograd, which cannot follow canonical form at every rank."""
    backend, values = tree.backend, [of_operator(tree, entry) for entry in entries]
    arrays = [value if tracked(value) else backend.from_host(np.array(value)) for value in values]
    return backend.xp.stack(arrays)


def _bare(matrix: Any) -> Any:
    return as_array(matrix.data if isinstance(matrix, Tensor) else matrix)


def _suits_a_sum(matrices: Mapping[Any, Any]) -> bool:
    """An `OpSum` gathers the matrices' scales into one coefficient, on the host."""
    if any(map(tracked, matrices.values())):
        return False
    arrays = (array for array in map(np.asarray, matrices.values()) if array.dtype.kind in "iufc")
    return sum(abs(math.frexp(abs(array).max(initial=0))[1]) for array in arrays) <= _MOST_BITS


def _by_network(tree: Skeleton, matrices: Mapping[Any, Any]) -> Any:
    """Of a tree of norm 1."""
    factors = []
    for site, matrix in matrices.items():
        if tuple(matrix.shape) != (tree.size(site),) * 2:
            raise ValueError(
                f"site {site!r} has size {tree.size(site)}, but its matrix {tuple(matrix.shape)}"
            )
        factors.append(beside(tree, Tensor(matrix, (primed(site), site))))
    doubled = {*tree.below, *matrices}
    bras = [tensor.adjoint(doubled) for tensor in tree.tensors]
    return algebra.number(Network([*tree.tensors, *factors, *bras], ()), "the expectation")
