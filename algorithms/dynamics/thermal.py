"""Thermal states, as pure states of the sites and of an ancilla beside each.

At infinite temperature each site is maximally entangled with its ancilla. exp(-beta H / 2), on the
sites alone, makes of that a state whose density matrix on the sites is exp(-beta H).
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

import tngraph as tg
from tngraph.algorithms.checkpoints import File
from tngraph.algorithms.convergence import inner_runs
from tngraph.algorithms.dynamics import observables as measures
from tngraph.algorithms.dynamics import symmetries
from tngraph.algorithms.dynamics.evolution import evolve, warn_of_evolution
from tngraph.algorithms.dynamics.observables import Observable
from tngraph.algorithms.dynamics.result import Evolution

_ENERGY, _OWN = "energy", "user's "  # names for `evolve`; the prefix keeps the user's apart


@dataclass(frozen=True)
class Thermal(tg.io.Result):
    state: tg.Tree = field(repr=False)
    """The purification. Its sites are those of H, and then `("ancilla", site)` for each."""
    beta: float
    """That of the state and of the next four: the largest, unless the run was stopped."""
    log_z: float
    """The logarithm of the trace of exp(-beta H)."""
    log_z_error: float
    """An estimate. It grows with beta, and is not held to `tol`."""
    energy: float
    error: float
    """An estimate of the state's distance from the exact one. An observable errs by at most
    twice that, times its standard deviation."""
    converged: bool
    """Whether it has reached each beta, with an error within `tol`."""
    reason: str
    """Why it ended, as in `Evolution`."""
    betas: np.ndarray = field(repr=False)
    """In the order given. The next four have an entry for each."""
    log_zs: np.ndarray = field(repr=False)
    energies: np.ndarray = field(repr=False)
    errors: np.ndarray = field(repr=False)
    observables: dict[str, Any] = field(repr=False)
    history: list[dict[str, Any]] = field(repr=False)
    """That of the evolution, whose `time` is half of beta."""

    @property
    def entropies(self) -> np.ndarray:
        """The thermodynamic entropy at each beta, in nats."""
        return np.asarray(self.log_zs + self.betas * self.energies)

    @property
    def sites(self) -> tuple[Any, ...]:
        """Without the ancillas."""
        return self.state.sites[: len(self.state.sites) // 2]


@tg.Iterations.interruptible()
@tg.repeatable()  # a checkpoint knows its start by every bit
def thermal(
    H: tg.OpSum,
    beta: float | Sequence[float] | np.ndarray,
    max_bond: int | None = 256,
    tol: float = 1e-6,
    *,
    observables: Mapping[str, Observable] | None = None,
    topology: Any = None,
    backend: str | tg.Backend | None = None,
    checkpoint: File | None = None,
    callback: tg.Callback | None = None,
) -> Thermal:
    """The state exp(-beta H) / Z of a Hermitian operator, over all its sectors, as a `Thermal`.

    Args:
        beta: an inverse temperature, or a list of them, which one run passes through.
        tol: how far the purified state may be from the exact one.
        observables: by name, what to measure at each beta, as `evolve` takes it. One matrix is
            measured on each of `H.sites`.
        topology: as `Tree` takes it. By default, a chain in an order that keeps terms short.
    """
    require_hamiltonian(H)
    betas = _checked_betas(beta)
    named = measures.checked(observables)
    measured = {_OWN + name: on_each_site(own, H.sites) for name, own in named.items()}
    start = _at_infinite_temperature(H, topology, backend)
    times = np.unique(betas) / 2
    with inner_runs(), tg.Iterations.interruptible(lambda run: run and _result(run, H, betas)):
        run = evolve(
            *(H, start, times[-1], max_bond, tol),
            imaginary=True,
            observables={_ENERGY: H, **measured},
            times=times,
            checkpoint=checkpoint,
            callback=callback,
        )
    warn_of_evolution("thermal", run)
    return _result(run, H, betas)


def _result(run: Evolution, H: tg.OpSum, betas: np.ndarray) -> Thermal:
    rows = np.searchsorted(np.unique(betas), betas)
    is_reached = rows < len(run.times)
    rows = rows[is_reached]
    log_states = sum(map(math.log, H.dims.values()))
    observables = {
        name.removeprefix(_OWN): [own[row] for row in rows] if type(own) is list else own[rows]
        for name, own in run.observables.items()
        if name != _ENERGY
    }
    energies = run.observables[_ENERGY].real
    is_at_end = len(run.times) and run.times[-1] == run.time
    return Thermal(
        state=run.state,
        beta=2 * run.time,
        log_z=log_states + 2 * run.log_norm,
        log_z_error=2 * run.log_norm_error,
        energy=float(energies[-1] if is_at_end else run.state.expectation(H).real),
        error=run.error,
        converged=run.converged,
        reason=run.reason,
        betas=betas[is_reached],
        log_zs=log_states + 2 * run.log_norms[rows],
        energies=energies[rows],
        errors=run.errors[rows],
        observables=observables,
        history=run.history,
    )


# Arguments


def require_hamiltonian(H: tg.OpSum) -> None:
    if not isinstance(H, tg.OpSum):
        raise TypeError(f"H must be an OpSum, not a {type(H).__name__}")
    H.require_hermitian()


def _checked_betas(beta: float | Sequence[float] | np.ndarray) -> np.ndarray:
    betas = np.atleast_1d(beta)
    if betas.ndim != 1 or not len(betas) or betas.dtype.kind not in "iuf":
        raise ValueError(f"beta must be a real number, or a list of those, not {beta!r:.80}")
    if not (np.isfinite(betas) & (betas >= 0)).all():
        raise ValueError(
            f"beta must be finite and at least 0, not {beta!r:.80}. For a negative temperature "
            "give -H, and for a ground state use dmrg"
        )
    return betas.astype(float)


def on_each_site(observable: Observable, sites: Sequence[Any]) -> Observable:
    """A matrix as a list of products, so that it leaves out any other sites. All else as it is."""
    kinds = tg.OpSum, Mapping
    is_list = isinstance(observable, list | tuple) and all(isinstance(o, kinds) for o in observable)
    if is_list or callable(observable) or isinstance(observable, kinds):
        return observable
    return [{site: observable} for site in sites]


# Ancillas


def _ancilla(site: Any) -> tuple[str, Any]:
    return "ancilla", site


def _at_infinite_temperature(
    H: tg.OpSum, topology: Any, backend: str | tg.Backend | None
) -> tg.Tree:
    """Of norm 1. Its ancillas come last, so that no Jordan-Wigner string of H passes one."""
    dims, sites = H.dims, H.sites
    if clashes := [site for site in sites if _ancilla(site) in dims]:
        raise ValueError(f"the site {_ancilla(clashes[0])!r} has the name of an ancilla")
    shape = tg.topologies.resolve(H.chain_order() if topology is None else topology, sites)

    def factor(leg: Any) -> tg.Tensor:
        if leg not in dims:
            return tg.Tensor(np.ones(1), [leg])
        return tg.Tensor(np.eye(dims[leg]) / math.sqrt(dims[leg]), [leg, _ancilla(leg)])

    tensors = [reduce(tg.contract, map(factor, legs)) for legs in shape.nodes]
    # In this order each pair is together, and so is each branch: fermions get no signs.
    in_turn = [leg for node, _ in shape.downwards(0) for leg in shape.nodes[node] if leg in dims]
    pairs = tg.Tree(tensors, [leg for site in in_turn for leg in (site, _ancilla(site))])
    pairs = _with_charges(pairs.to(backend), H).normalised()
    all_sites = [*sites, *map(_ancilla, sites)]
    return tg.Tree(list(pairs.tensors), all_sites, pairs.centre, pairs.exponent)


def _with_charges(pairs: tg.Tree, H: tg.OpSum) -> tg.Tree:
    """An ancilla has the opposite of its site's, so the sectors of H all lie in the sector 0."""
    has_fermions = any(kind.is_fermionic for kind in H.declared.values())
    if not H.is_even or not (has_fermions or symmetries.gains_by_charges(pairs)):
        return pairs
    charges = H.conserved()[: symmetries.MOST_CHARGES]
    if not charges and not has_fermions:
        return pairs
    spaces = H.spaces([charge.name for charge in charges if charge.name != "parity"])
    opposites = {own: _opposite(own) for own in {*spaces.values()}}
    return pairs.with_charges(spaces | {_ancilla(s): opposites[own] for s, own in spaces.items()})


def _opposite(space: tg.Space) -> tg.Space:
    """Unlike the dual, it is a ket's."""
    charges = {name: values.tolist() for name, values in space.dual.charges.items()}
    return tg.Space(charges, space.moduli, space.odd.tolist())


def on_ancillas(H: tg.OpSum, purified: tg.Tree) -> tg.OpSum:
    """The operator on the ancillas that does to H's thermal states what H does on their sites."""
    spaces = purified.spaces if purified.is_charged else {}
    kinds = {
        _ancilla(site): tg.sites.Site({}, odd=spaces[site].odd.tolist())
        for site in H.dims
        if spaces and spaces[site].is_fermionic
    }

    def mirrored(site: Any, matrix: np.ndarray) -> np.ndarray:
        if _ancilla(site) not in kinds:
            return matrix.T
        signs = np.where(spaces[site].odd, -1.0, 1.0)
        is_odd = matrix[np.not_equal.outer(signs, signs)].any()
        return matrix.T * signs if is_odd else matrix.T  # an odd one must pass the site's fermion

    terms = [(weight, {_ancilla(s): mirrored(s, m) for s, m in own.items()}) for weight, own in H]
    return tg.OpSum(terms, kinds)
