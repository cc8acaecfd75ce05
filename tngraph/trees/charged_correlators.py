"""The expectations of many products in a charged tree, as derivatives by one operator's entries."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tngraph.graph.direct import contract
from tngraph.graph.tensor import Index, Tensor
from tngraph.operators.cores import Core, Cut
from tngraph.operators.expectations import Expectations
from tngraph.operators.flat import Flat
from tngraph.operators.table import Part, Table, choices, exchange_sign, multiplied
from tngraph.sectors import dense
from tngraph.support.blas_threads import serial_blas
from tngraph.trees.charged_layers import fermionic_sites
from tngraph.trees.charged_nodes import as_charged
from tngraph.trees.charged_operators import as_tensor
from tngraph.trees.measures import checked
from tngraph.trees.skeleton import Skeleton, branches


def of_products(tree: Skeleton, products: Sequence[Mapping[Any, Any]]) -> np.ndarray:
    """Each is the graded product in its mapping's order. The tree has norm 1."""
    table, known = Table(), dict[tuple[Index, int], list[Part]]()
    table.declare(fermionic_sites(tree))

    def parts(site: Index, matrix: Any) -> list[Part]:
        """Its even and odd ones."""
        if (key := (site, id(matrix))) not in known:
            known[key] = table.parts(site, checked(tree, site, matrix))
        return known[key]

    weights, owners, factors = list[complex](), list[int](), list[tuple[int, int, int]]()
    for at, matrices in enumerate(products):
        for chosen in choices([parts(*pair) for pair in matrices.items()]):
            sign = exchange_sign([site for site, _, _, is_odd in chosen if is_odd])
            own = [(site, matrix) for site, _, matrix, _ in chosen if matrix is not None]
            factors += [(len(owners), site, matrix) for site, matrix in sorted(own)]
            weights.append(multiplied(sign, [scale for _, scale, _, _ in chosen]))
            owners.append(at)
    flat = Flat(np.array(weights, complex), *np.array(factors, np.int64).reshape(-1, 3).T)
    values, totals = (
        measure(tree, flat, table.matrices, table.numbers),
        np.zeros(len(products), complex),
    )
    np.add.at(totals, np.array(owners, int), values)
    return totals


@serial_blas
def measure(
    tree: Skeleton, flat: Flat, matrices: Sequence[np.ndarray], numbers: Mapping[Index, int]
) -> np.ndarray:
    """Of each term, in a tree of norm 1."""
    if not len(flat.weights):
        return np.zeros(0)
    cores = Expectations(flat, matrices, numbers, tree.spaces, tree.topology.nodes)
    with tree.backend.active():
        return cores.values(dict(_Pass(tree, cores).derivatives()))


class _Pass:
    """From the leaves to the centre and back."""

    def __init__(self, tree: Skeleton, cores: Expectations) -> None:
        self.tree, self.dtype = tree, tree.dtype
        if cores.dtype.kind == "c":
            self.dtype = np.promote_types(tree.dtype, np.complex64)
        self.cuts: dict[Index, Cut] = {}
        self.messages: dict[Index, Tensor] = {}
        for node, up, _ in reversed(branches(tree, tree.centre)):
            legs = [leg for leg in tree[node].indices if leg is not up]
            parts = [self.cuts[leg] if leg in self.cuts else cores.leaf(leg) for leg in legs]
            self.cuts[up] = cores.join(parts, closing=up is None)
            if up is not None:
                self.messages[up] = contract(*self._around(node, up), *self._cores(up))

    def derivatives(self) -> Iterator[tuple[Core, np.ndarray]]:
        """By the entries of each core."""
        tree = self.tree
        for node, up, _ in branches(tree, tree.centre):
            tensors = self._cores(up)
            for at, core in enumerate(self.cuts[up].cores):
                rest = *self._around(node, None), *tensors[:at], *tensors[at + 1 :]
                yield core, _entries(contract(*rest, output=core.legs[::-1]), core)
            below = [leg for leg in tree[node].indices if leg is not up and leg in self.cuts]
            self.messages |= {leg: contract(*self._around(node, leg), *tensors) for leg in below}
            self.messages.pop(up, None)

    def _around(self, node: int, without: Index) -> list[Tensor]:
        """The ket, the messages on all its bonds but one, and the bra."""
        ket = self.tree[node]
        bonds = [leg for leg in ket.indices if leg is not without and leg in self.messages]
        return [ket, *map(self.messages.__getitem__, bonds), ket.adjoint()]

    def _cores(self, up: Index) -> list[Tensor]:
        return [as_tensor(core, self.dtype).to(self.tree.backend) for core in self.cuts[up].cores]


def _entries(rest: Tensor, core: Core) -> np.ndarray:
    """What multiplies each of a core's entries, from the rest of the network, whose legs come in
    reverse. Where the core has a ket, that stands before its bra, which gives odd states a sign."""
    layout, sparse = as_charged(rest).layout, core.sparse
    where, signs = dense.positions(layout, sparse.states[:, ::-1])
    for axis, space in enumerate(sparse.spaces):
        if space.is_fermionic and not space.is_dual:
            signs = np.where(sparse.odd(axis), -signs, signs)
    return np.asarray(np.append(rest.backend.to_host(rest.buffer), 0)[where] * signs)
