"""A tree as a quantum state: what can be measured on it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tngraph.backends import Array
from tngraph.graph.tensor import Index
from tngraph.linalg.tracking import require_untracked
from tngraph.operators.opsum import OpSum
from tngraph.support.blas_threads import serial_blas
from tngraph.trees import (
    expectation,
    gauge,
    measures,
    sampling,
)
from tngraph.trees.sides import BySplit
from tngraph.trees.skeleton import Skeleton


class State(Skeleton):
    """The measurements of a `Tree`. All are of the normalised tree."""

    @serial_blas
    def expectation(self, operator: OpSum | Mapping[Any, Any]) -> Any:
        """Of an `OpSum`, or of one product, as a mapping from sites to matrices."""
        if isinstance(operator, OpSum):
            return expectation.of_sum(self, operator)
        return expectation.of_product(self, operator)

    def expectations(self, matrix: Any) -> Array:
        """Of one matrix on each site in turn."""
        return measures.expectations(gauge.unit(self), matrix)

    def correlations(self, first: Any, second: Any = None) -> np.ndarray:
        """The table of <first_i second_j> over all pairs of sites."""
        require_untracked("correlations()", *[tensor.data for tensor in self.tensors])
        return measures.correlations(
            gauge.normalised(self), first, first if second is None else second
        )

    def densities(self) -> dict[Index, Array]:
        """Each site's reduced density matrix."""
        return measures.site_densities(gauge.unit(self))

    def marginals(self, given: Mapping[Any, int] | None = None) -> dict[Index, Array]:
        """Each site's probabilities under |psi|^2, given the values of any sites."""
        found = measures.site_densities(sampling.conditioned(self, given or {}))
        return {site: density.diagonal().real.clip(0) for site, density in found.items()}

    @serial_blas
    def entropies(self) -> Mapping[frozenset[Index], float]:
        """The entanglement entropy, in nats, at each of `splits`."""
        require_untracked("entropies()", *[tensor.data for tensor in self.tensors])
        tree = gauge.normalised(self)
        found, sides = measures.densities(tree, sites=False), tree.topology.sides()
        spectra = {bond: np.linalg.eigvalsh(np.asarray(found[bond])) for bond in sides}
        return BySplit(sides, {bond: measures.entropy(spectra[bond]) for bond in sides})
