"""Checks the terms and sites that users give an operator."""

import cmath
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tngraph.graph.tensor import Index, Tensor
from tngraph.linalg.tracking import refusal, tracked
from tngraph.operators.site import Site
from tngraph.operators.table import Factor, Table

Product = Mapping[Any, Any] | Sequence[tuple[Any, Any]]
"""A mapping from sites to operators, or pairs of an operator and its site."""
_LISTS, _NUMBERS = (list, tuple), (int, float, complex)
_FORMS = (
    "a term is a coefficient, and a mapping from sites to matrices or a list of pairs such as "
    '("cdag", site); for one matrix on several sites, use add_matrix'
)


class Declaring(dict[Index, np.ndarray]):
    """A product that was read from an operator, and takes the kinds of its sites to the next."""

    declared: dict[Index, Site]


def declaring(
    product: dict[Index, np.ndarray], declared: Mapping[Index, Site]
) -> dict[Index, np.ndarray]:
    if not declared:
        return product
    found = Declaring(product)
    found.declared = among(product, declared)
    return found


def among(sites: Iterable[Index], declared: Mapping[Index, Site]) -> dict[Index, Site]:
    return {site: declared[site] for site in sites if site in declared}


def checked_sites(sites: Mapping[Any, Site]) -> Mapping[Index, Site]:
    if not isinstance(sites, Mapping):
        raise TypeError("sites must map each site to its kind, as in {0: tngraph.sites.fermion()}")
    for site, kind in sites.items():
        if not isinstance(kind, Site):
            raise TypeError(
                f"site {site!r} needs a Site, such as tngraph.sites.fermion(), not {kind!r:.80}"
            )
    return sites


def checked_weight(coefficient: Any, factors: list[Factor]) -> complex:
    if not isinstance(coefficient, float):
        refuse_gradients(coefficient)
    if not cmath.isfinite(weight := complex(coefficient)):
        sites = [site for site, _ in factors]
        raise ValueError(f"the coefficient on the sites {sites} is {coefficient}")
    return weight


def checked_factors(
    product: Product, dims: Mapping[Index, int], declared: Mapping[Index, Site], table: Table
) -> list[Factor]:
    """Matrices that the table knows have been checked."""
    factors = []
    new_sizes: dict[Index, int] = {}
    for site, operator in _pairs(product):
        if not isinstance(operator, str):
            operator = _checked_matrix(site, operator, dims.get(site, new_sizes.get(site)), table)
            new_sizes[site] = len(operator)
        elif site not in declared:
            raise ValueError(
                f"the operator {operator!r} is on site {site!r}, which is not declared: a factor "
                "is (name, site), and names need OpSum(sites=...)"
            )
        elif operator not in declared[site].operators:
            names = list(declared[site].operators)
            raise ValueError(f"site {site!r} has no operator {operator!r}, only {names}")
        factors.append((site, operator))
    return factors


def _pairs(product: Product) -> Iterable[tuple[Index, Any]]:
    """Of a site and its operator."""
    if isinstance(product, Mapping):
        return product.items()
    if not isinstance(product, _LISTS):
        raise TypeError(_FORMS)
    for pair in product:
        if not isinstance(pair, _LISTS) or len(pair) != 2:
            raise TypeError(_FORMS)
        if isinstance(pair[0], _NUMBERS) or type(pair[1]).__hash__ is None:
            raise TypeError(_FORMS)  # a matrix's row, or a pair the wrong way round
    return [(site, operator) for operator, site in product]


def _checked_matrix(site: Index, given: Any, size: int | None, table: Table) -> np.ndarray:
    if type(given) is not np.ndarray:
        refuse_gradients(given)
    array = np.asarray(given)
    if array.ndim != 2 or not array.size or array.shape != (size or len(array),) * 2:
        wanted = f"of the site's size, {size}" if size else "square"
        found = f"has shape {array.shape}"
        if array.dtype == object:
            found, wanted = f"is a {type(given).__name__}", "a dense array"
        raise ValueError(f"the matrix on site {site!r} {found}; it must be {wanted}")
    if not table.knows(array):
        require_finite(array, f"site {site!r}")
    return array


def refuse_gradients(value: object) -> None:
    if tracked(value.data if isinstance(value, Tensor) else value):
        raise refusal("the coefficients and matrices of an OpSum")


def require_finite(array: np.ndarray, where: str) -> None:
    if array.dtype.kind not in "biufc" or not np.isfinite(array).all():
        raise ValueError(f"the matrix on {where} must hold finite numbers")
