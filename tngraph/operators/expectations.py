"""Expectations of very many products at once, from the derivatives of one operator's.

In cores made by vertex covers alone, each product's weight lands in one entry, and all else on its
way is 1. So a derivative of the sum's expectation by that entry is the product's expectation.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from tngraph.graph.tensor import Index
from tngraph.operators.alphabets import spelling
from tngraph.operators.cores import Core, Cores, Nodes
from tngraph.operators.remainder import Reduction
from tngraph.operators.resolved import Resolution, Terms, equal_products
from tngraph.sectors.space import Space

if TYPE_CHECKING:  # SciPy is slow to import, so that waits for its first use
    from scipy.sparse import csr_array


class Expectations(Cores):
    """Cores that measure each term of `flat`, with its weight. Terms may repeat, and one that has
    no part of the code `flux` is zero. The tree must stay as it is."""

    _reduction = Reduction.NOWHERE

    cores: tuple[Core, ...]
    """All that `join` gives. They list every entry whose derivative is needed, even a zero."""
    readout: "csr_array"
    """Takes the derivatives by all those cores' entries, end to end, to each term's value."""

    def __init__(
        self,
        flat: Terms,
        matrices: Sequence[np.ndarray],
        numbers: Mapping[Index, int],
        spaces: Mapping[Index, Space],
        nodes: Nodes,
        flux: int = 0,
    ) -> None:
        from scipy.sparse import csr_array

        resolution = Resolution(flat, matrices, numbers, spaces)
        products, origin = resolution.unmerged(flux)
        group, distinct = equal_products(products)
        count = len(distinct.weights)
        self._build(distinct._replace(weights=np.ones(count)), resolution, numbers, spaces, nodes)
        weights = products.weights if products.weights.imag.any() else products.weights.real
        combined = csr_array((weights, (origin, group)), (len(flat.weights), count))
        self.readout = combined @ self._distinct_readout(count)
        self.cores = tuple([self._core(vertex) for vertex in self._vertices])

    def values(self, derivatives: Mapping[Core, np.ndarray]) -> np.ndarray:
        """Of each term, from the derivative of the whole contraction by each core's `values`."""
        return np.asarray(self.readout @ np.concatenate([derivatives[c] for c in self.cores]))

    def _distinct_readout(self, count: int) -> "csr_array":
        """For the distinct products. This also gives each vertex its core."""
        from scipy.sparse import csr_array

        has_landed, start, pieces = np.zeros(count, bool), 0, []
        for vertex in self._vertices:
            spelt, signs = spelling(vertex.tensor, vertex.alphabets), vertex.tensor.values
            vertex.core = Core(vertex.legs, spelt.of(signs.astype(self.dtype)))
            # A term that has landed may go on, but then only to stand for its outer factor.
            is_first = np.zeros(len(signs), bool)
            is_first[: len(vertex.terms)] = ~has_landed[vertex.terms]
            has_landed[vertex.terms] = True
            own = is_first[spelt.source]
            source, target = spelt.source[own], spelt.target[own]
            pieces.append((signs[source] * spelt.factor[own], vertex.terms[source], start + target))
            start += len(spelt.states)
        factors, products, entries = map(np.concatenate, zip(*pieces, strict=True))
        return csr_array((factors, (products, entries)), (count, start))

    def _regroup(self, *_: object, **__: object) -> NoReturn:
        raise ValueError("expectations are read on the tree that they were compiled for")
