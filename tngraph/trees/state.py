"""A tree as a quantum state: what can be measured on it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tngraph.backends import Array
from tngraph.graph.tensor import Index
from tngraph.linalg.tracking import require_untracked
from tngraph.operators.opsum import OpSum
from tngraph.support.blas_threads import serial_blas
from tngraph.trees import (
    charges,
    expectation,
    gauge,
    measures,
    particles,
    sampling,
    schmidt,
    variance,
)
from tngraph.trees.particles import Kinds
from tngraph.trees.sides import BySplit
from tngraph.trees.skeleton import Skeleton

Product = Mapping[Any, Any]
"""A matrix for each of some sites."""


class State(Skeleton):
    """The measurements of a `Tree`. All are of the normalised tree."""

    # Operators

    @serial_blas
    def expectation(self, operator: OpSum | Skeleton | Product) -> Any:
        """Of an `OpSum`, an operator `Tree`, or one product: a mapping from sites to matrices."""
        expectation.require_operator(operator, "expectation()")
        self._require_state("expectation()")
        return expectation.of_operator(self, operator)

    def expectations(self, matrix: Array | Iterable[OpSum | Product]) -> Array:
        """Of one matrix on each site in turn; or of each of a list of products and `OpSum`s,
        which share their work."""
        self._require_state("expectations()")
        if isinstance(matrix, OpSum | Skeleton | Mapping):
            raise TypeError(
                "expectations() takes a matrix, or a list of OpSums and mappings from sites to "
                f"matrices; for one {type(matrix).__name__}, use expectation()"
            )
        if isinstance(matrix, Iterable) and not hasattr(matrix, "shape"):
            # A generator may give one object again and again, changed in between.
            matrix = (
                matrix if isinstance(matrix, Sequence) else list(map(expectation.snapshot, matrix))
            )
            if not matrix or any(isinstance(entry, OpSum | Skeleton | Mapping) for entry in matrix):
                return expectation.of_many(self, matrix)
        return measures.expectations(gauge.unit(self), matrix)

    def correlations(self, first: Any, second: Any = None) -> np.ndarray:
        """The table of <first_i second_j> over all pairs of sites."""
        self._require_untracked("correlations()")
        self._require_state("correlations()")
        return measures.correlations(
            gauge.normalised(self), first, first if second is None else second
        )

    @serial_blas
    def variance(self, operator: OpSum | Skeleton | Product) -> Any:
        """The squared norm of (H - <H>) psi, so that nothing cancels.

        That is <H^2> - <H>^2 for a Hermitian H, and <H^dagger H> - |<H>|^2 for any.
        """
        expectation.require_operator(operator, "variance()")
        self._require_state("variance()")
        return variance.of_operator(self, operator)

    # Reduced states

    @serial_blas
    def density(self, sites: Sequence[Index]) -> Array:
        """The reduced density matrix of these sites, in `numpy.kron`'s order of them."""
        if isinstance(sites, str | set | frozenset) or not isinstance(sites, Iterable):
            raise TypeError(f"density() takes a list of sites, in their order, not {sites!r}")
        self._require_state("density()")
        return measures.density(self, measures.distinct_sites(self, sites))

    def densities(self) -> dict[Index, Array]:
        """Each site's reduced density matrix."""
        self._require_state("densities()")
        return measures.site_densities(gauge.unit(self))

    def marginals(self, given: Mapping[Any, int] | None = None) -> dict[Index, Array]:
        """Each site's probabilities under |psi|^2, given the values of any sites."""
        self._require_state("marginals()")
        found = measures.site_densities(sampling.conditioned(self, given or {}))
        return {site: density.diagonal().real.clip(0) for site, density in found.items()}

    def one_particle_density(self, kinds: Kinds, by_spin: bool = False) -> np.ndarray:
        """The table [p, q] of <a^dagger_p a_q>, over the sites, summed over any spin.

        Args:
            kinds: that of all sites, such as `tngraph.sites.electron()`; or a mapping from the
                sites that are wanted, in their order, to their kinds.
            by_spin: whether to keep an axis for the spin, up and then down, in front.
        """
        self._require_untracked("one_particle_density()")
        self._require_state("one_particle_density()")
        return particles.one_particle(gauge.normalised(self), kinds, by_spin)

    def two_particle_density(self, kinds: Kinds, by_spin: bool = False) -> np.ndarray:
        """The table [p, q, r, s] of <a^dagger_p a^dagger_r a_s a_q>, which is the chemists' order.

        The arguments are those of `one_particle_density`. With `by_spin` there are two axes in
        front: the spin of p and q, and that of r and s.
        """
        self._require_untracked("two_particle_density()")
        self._require_state("two_particle_density()")
        return particles.two_particle(gauge.normalised(self), kinds, by_spin)

    # Entanglement

    @serial_blas
    def schmidt_values(self, bond: int | Iterable[Index]) -> np.ndarray:
        """Largest first. Their squares sum to 1.

        `bond` is the set of sites on either side, which may be any set. On a chain it may be a
        number k, for the cut that has the first k sites along the chain on one side.
        """
        self._require_untracked("schmidt_values()")
        return schmidt.values(self, schmidt.sites_of(self, bond))

    def entropy(self, bond: int | Iterable[Index], order: float = 1) -> float:
        """The entanglement entropy, in nats, at a bond as `schmidt_values` takes it: von
        Neumann's, or Renyi's of any order from 0 to infinity."""
        self._require_untracked("entropy()")
        order = measures.checked_order(order)
        return schmidt.entropy(self.schmidt_values(bond), order)

    @serial_blas
    def entropies(self, order: float = 1) -> Mapping[frozenset[Index], float]:
        """The same at each of `splits`."""
        self._require_untracked("entropies()")
        order, tree = measures.checked_order(order), gauge.normalised(self)
        sides = tree.topology.sides()
        has_bras = tree.is_charged and any(space.is_dual for space in tree.spaces.values())
        if order < 1 or has_bras:  # small values count, which a density matrix would lose
            values = schmidt.on_every_bond(tree)
            return BySplit(sides, {bond: schmidt.entropy(values[bond], order) for bond in sides})
        found = measures.densities(tree, sites=False)
        spectra = {bond: measures.spectrum(found[bond]) for bond in sides}
        return BySplit(sides, {bond: measures.renyi(spectra[bond], order) for bond in sides})

    def _require_untracked(self, call: str) -> None:
        if self.tracks_gradient:
            require_untracked(call, *self.arrays)

    def _require_state(self, call: str) -> None:
        if self.is_charged:
            charges.require_kets(self, call)
