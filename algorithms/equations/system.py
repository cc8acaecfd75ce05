"""From what users give `solve` to a checked system whose two sides have sizes near 1."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

import tngraph as tg
from tngraph.algorithms.autograd import refuse_gradients
from tngraph.algorithms.matrices import TTMatrix
from tngraph.algorithms.starts import require_trees

Operator = tg.OpSum | tg.Tree
_PROBE_BOND = 4
_MOST_POWER = 1000  # of two, that a float holds


@dataclass(frozen=True)
class System:
    """A x = b. The user's solution is x times 2**exponent."""

    A: Operator
    b: tg.Tree
    exponent: int

    @cached_property
    def precision(self) -> float:
        return float(np.finfo(self.b.dtype).eps)

    @cached_property
    def adjoint(self) -> tg.Tree:
        names = {site: _input(site) for site in self.b.sites}
        names |= {inner: site for site, inner in names.items()}
        tensors = [tensor.conj().rename(names) for tensor in self._tree.tensors]
        return tg.Tree(tensors, self._tree.sites, self._tree.centre, self._tree.exponent)

    @cached_property
    def normal(self) -> tg.Tree:
        """The adjoint times the operator."""
        A, tensors = self._tree, []
        for tensor in A.tensors:
            outputs = {leg: tg.Bond() for leg in tensor.indices if leg in self._sites}
            bonds = {leg: tg.Bond() for leg in tensor.indices if leg in A.below}
            swapped = {_input(site): site for site in outputs}
            adjoint = tensor.conj().rename(outputs | bonds | swapped)
            product = tg.contract(adjoint, tensor.rename(outputs))
            tensors.append(product.fuse({leg: (leg, other) for leg, other in bonds.items()}))
        return tg.Tree(tensors, A.sites, A.centre, 2 * A.exponent).compress()[0]

    @cached_property
    def _tree(self) -> tg.Tree:
        return self.A if isinstance(self.A, tg.Tree) else self.b.operator(self.A)

    @cached_property
    def _sites(self) -> frozenset[Any]:
        return frozenset(self.b.sites)


def prepared(A: Operator | TTMatrix, b: tg.Tree) -> System:
    require_trees("b", b)
    if isinstance(A, TTMatrix):
        A = _as_operator(A, b)
    if not isinstance(A, Operator):
        raise TypeError(f"A must be an OpSum, a Tree or a TTMatrix, not a {type(A).__name__}")
    refuse_gradients("solve", b, *[A] * isinstance(A, tg.Tree))
    image = _random_like(b).apply(A)  # whose norm is A's typical size
    if image.dims != b.dims:
        raise ValueError(f"A must be square, but it takes the sizes {b.dims} to {image.dims}")
    if not _has_same_charges(image, b):
        return prepared(A.without_charges() if isinstance(A, tg.Tree) else A, b.without_charges())
    if isinstance(A, tg.Tree) and A.is_charged and not b.is_charged:
        A = A.without_charges()
    if image.log_norm() == -math.inf:
        raise ValueError("A is zero, so the system has no single solution")
    of_A, of_b = _power(image), _power(b)
    if isinstance(A, tg.OpSum) and abs(of_A) > _MOST_POWER:
        A = b.operator(A)
    A = shifted(A, -of_A) if isinstance(A, tg.Tree) else A * 2.0**-of_A
    b = shifted(b.to(dtype=image.dtype).canonical(), -of_b)
    return System(A, b, of_b - of_A)


def checked_start(system: System, start: tg.Tree) -> tg.Tree:
    """In the system's scale, dtype and charges."""
    require_trees("start", start)
    refuse_gradients("solve", start)
    b = system.b
    if start.dims != b.dims:
        raise ValueError(f"start must have the sites of b, {b.dims}, not {start.dims}")
    start = start.with_charges(b.spaces, b.sector) if b.is_charged else start.without_charges()
    start = shifted(start.to(b.backend, b.dtype), -system.exponent)
    # The sum has the order of b's sites, and refuses another topology.
    return 0 * b.compress(1)[0] + start if start.log_norm() > -math.inf else b


def shifted(tree: tg.Tree, exponent: int) -> tg.Tree:
    """Times 2**exponent, of any size."""
    while exponent:
        power = max(-_MOST_POWER, min(exponent, _MOST_POWER))
        tree, exponent = tree * 2.0**power, exponent - power
    return tree


def _input(site: Any) -> Any:
    return "input", site


def _power(tree: tg.Tree) -> int:
    """Of two, that is nearest to its norm."""
    logarithm = tree.log_norm()
    return round(logarithm / math.log(2)) if logarithm > -math.inf else 0


def _has_same_charges(image: tg.Tree, b: tg.Tree) -> bool:
    return image.sector == b.sector and (not b.is_charged or image.spaces == b.spaces)


def _random_like(b: tg.Tree) -> tg.Tree:
    sites = b.spaces if b.is_charged else b.dims
    return tg.Tree.random(sites, _PROBE_BOND, b.topology, b.dtype, sector=b.sector).to(b.backend)


def _as_operator(A: TTMatrix, b: tg.Tree) -> tg.Tree:
    """Its digits are b's sites, in their order."""
    digits = range(len(A.tree.tensors))
    rows, columns = ([A.tree.size((kind, at)) for at in digits] for kind in ("row", "column"))
    if A.shape != (math.prod(rows), math.prod(columns)):
        raise ValueError(f"the {A.shape} matrix is padded with zeros, so its tree is singular")
    if rows != list(b.dims.values()):
        raise ValueError(f"b needs a site for each of the digits {rows}, not the sizes {b.dims}")
    names: dict[Any, Any] = {}
    for at, site in enumerate(b.sites):
        names |= {("row", at): site, ("column", at): _input(site)}
    return A.tree.rename(names)
