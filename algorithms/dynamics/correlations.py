"""Dynamical correlation functions, <A(t) B>, from one evolution.

That is <psi(t)| A |phi(t)>, where phi is B psi. A further site of two states, the marker, joins
both in one tree: |0> psi + |1> phi. The correlation is then a plain expectation, of A |0><1|.
The marker lies beside B, so the two states share all that B has not yet disturbed.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.autograd import refuse_gradients
from tngraph.algorithms.checkpoints import File
from tngraph.algorithms.convergence import inner_runs
from tngraph.algorithms.dynamics import symmetries
from tngraph.algorithms.dynamics.arguments import require_sites
from tngraph.algorithms.dynamics.evolution import evolve, warn_of_evolution
from tngraph.algorithms.dynamics.result import Evolution
from tngraph.algorithms.dynamics.thermal import (
    Thermal,
    on_ancillas,
    on_each_site,
    require_hamiltonian,
)
from tngraph.algorithms.starts import require_trees

Operator = tg.OpSum | Mapping[Any, Any]

_MARKER = "correlation", "marker"
_RAISE = np.array([[0.0, 0.0], [1.0, 0.0]])
_WINDOW = 3.5  # standard deviations of the default window, up to the last time
_ROUNDING = 1e-12  # of a state that is taken to have a charge


@dataclass(frozen=True)
class Correlation(tg.io.Result):
    times: np.ndarray = field(repr=False)
    values: np.ndarray = field(repr=False)
    """<A(t) B> at each time; for several A, with a column for each."""
    errors: np.ndarray = field(repr=False)
    """At each time, what the estimated error of the states can at most do to a value."""
    converged: bool
    """Whether the evolution has reached the last time, with an error within `tol`."""
    reason: str
    """Why it ended, as in `Evolution`."""
    history: list[dict[str, Any]] = field(repr=False)

    def spectrum(
        self, omegas: tg.Array, weights: tg.Array | None = None, width: float | None = None
    ) -> np.ndarray:
        """The spectral function, with a row for each frequency: the integral over all t of
        exp(i omega t) C(t) / (2 pi), where C(-t) is taken to be the conjugate of C(t).

        Args:
            weights: C is `values @ weights`, as for a sum over sites with each momentum's phases.
            width: each line becomes a Gaussian of this standard deviation. The default, 3.5 over
                the last time, is about the narrowest that does not ring.
        """
        times, omegas = self.times, np.asarray(omegas, float)
        if len(times) < 2 or times[0] != 0 or times[-1] < 0:
            raise ValueError("a spectrum needs two or more times that rise from 0")
        steps = np.diff(times)
        if abs(omegas).max(initial=0) > (highest := math.pi / steps.max()) * (1 + _ROUNDING):
            raise ValueError(
                f"times that are {steps.max():g} apart tell frequencies only up to {highest:g}"
            )
        width = _WINDOW / times[-1] if width is None else width
        if not 0 <= width < math.inf:
            raise ValueError(f"width must be a frequency, at least 0, not {width!r}")
        trapezoids = np.convolve(steps, [0.5, 0.5])
        window = trapezoids * np.exp(-((width * times) ** 2) / 2)
        values = self.values if weights is None else self.values @ np.asarray(weights)
        waves = np.exp(1j * np.multiply.outer(omegas, times))
        return np.asarray(((waves * window) @ values).real / math.pi)


class _Pair(NamedTuple):
    state: tg.Tree
    """|0> psi + |1> phi, both of norm 1."""
    lowering: tg.OpSum
    """|0><1| on the marker."""
    norm: float
    """That of B psi."""


@tg.Iterations.interruptible()
@tg.repeatable()  # a checkpoint knows its start by every bit
def correlation(
    H: tg.OpSum,
    state: tg.Tree | Thermal,
    A: Operator | Sequence[Operator] | str | tg.Array,
    B: Operator,
    times: Iterable[float],
    max_bond: int | None = 256,
    tol: float = 1e-4,
    *,
    checkpoint: File | None = None,
    callback: tg.Callback | None = None,
) -> Correlation:
    """<A(t) B> at each of the times, where A(t) is exp(i t H) A exp(-i t H), as a `Correlation`.

    Args:
        state: any `Tree`, which is normalised first; or a `Thermal`.
        A: an operator like B; a list of those; or one matrix or name, for each site in turn.
        B: an `OpSum`, or a product: a mapping from sites to matrices, or to names that H declares.
        times: from 0 or later, rising; or else falling, from 0 or earlier.
        tol: the error of the evolved state, as in `evolve`.
    """
    require_hamiltonian(H)
    times = _checked_times(times)
    psi, generator, sites = _start(H, state)
    is_single = isinstance(A, tg.OpSum | Mapping)
    measured: Any = [A] if is_single else on_each_site(A, sites)
    probes = [_as_sum("A", own, H, psi) for own in measured]
    if not probes:
        raise ValueError("A must hold at least one operator")
    pair = _paired(psi, _as_sum("B", B, H, psi), H)
    scale = 2 * pair.norm  # the pair's squared norm is 2
    size = max(probe.spread() + abs(probe.constant) for probe in probes)
    inherited = state.error if isinstance(state, Thermal) else 0.0

    def result(run: Evolution) -> Correlation:
        values = scale * run.observables["values"].reshape(-1, len(probes)).astype(complex)
        errors = scale * size * (math.sqrt(2) * run.errors + inherited)
        values = values[:, 0] if is_single else values
        return Correlation(run.times, values, errors, run.converged, run.reason, run.history)

    with inner_runs(), tg.Iterations.interruptible(lambda run: run and result(run)):
        run = evolve(
            *(generator, pair.state, times[-1], max_bond, tol),
            observables={"values": [probe @ pair.lowering for probe in probes]},
            times=times,
            checkpoint=checkpoint,
            callback=callback,
        )
    warn_of_evolution("correlation", run)
    return result(run)


def _checked_times(times: Iterable[float]) -> list[float]:
    listed = list(times) if isinstance(times, Iterable) else []
    if not listed or not all(isinstance(time, Real) and math.isfinite(time) for time in listed):
        raise ValueError(f"times must be a list of one or more real numbers, not {times!r:.80}")
    return listed


def _start(H: tg.OpSum, state: tg.Tree | Thermal) -> tuple[tg.Tree, tg.OpSum, Sequence[Any]]:
    """The normalised tree, the operator that evolves it, and the user's sites."""
    tree = state.state if isinstance(state, Thermal) else state
    require_trees("state", tree)
    refuse_gradients("correlation", tree)
    require_sites("H", H, tree)
    tree = tree.to(dtype=np.promote_types(tree.dtype, float)).normalised()
    if not H.is_even and tree.is_charged:
        tree = tree.without_charges()
    if not isinstance(state, Thermal):
        return symmetries.with_found_charges(tree, H, _ROUNDING)[0], H, tree.sites
    # Ancillas that go backwards in time change no result, and keep the thermal state at rest.
    needs_strings = not tree.is_charged and _fermions(H)
    return tree, H if needs_strings else H - on_ancillas(H, tree), state.sites


def _fermions(H: tg.OpSum) -> dict[Any, tg.sites.Site]:
    """All its declared sites, if strings must pass them; otherwise none."""
    return dict(H.declared) if any(kind.is_fermionic for kind in H.declared.values()) else {}


def _as_sum(name: str, operator: Operator, H: tg.OpSum, state: tg.Tree) -> tg.OpSum:
    if isinstance(operator, Mapping) and not isinstance(operator, tg.Tree):
        kinds = {site: H.declared[site] for site in operator if site in H.declared}
        operator = tg.OpSum([(1.0, operator)], kinds)
    if not isinstance(operator, tg.OpSum):
        raise TypeError(
            f"{name} must be an OpSum, or a mapping from sites to matrices or names, not a "
            f"{type(operator).__name__}"
        )
    require_sites(name, operator, state)
    return operator


def _paired(psi: tg.Tree, B: tg.OpSum, H: tg.OpSum) -> _Pair:
    fermions = _fermions(H)
    B = B + tg.OpSum(sites=fermions)  # so that it has its strings on a dense tree
    try:
        phi = psi.apply(B)
    except tg.ChargeError:  # it mixes even and odd numbers of fermions
        psi = psi.without_charges()
        phi = psi.apply(B)
    if phi.is_charged:  # the marker makes up for the charges that B adds
        psi = psi if phi.spaces == psi.spaces else psi.with_charges(phi.spaces)
        kinds = {_MARKER: _marker_between(psi, phi, is_odd=not B.is_even)}
    else:
        psi, kinds = psi.without_charges() if psi.is_charged else psi, fermions
    raising = tg.OpSum([(1.0, {_MARKER: _RAISE})], kinds)
    norm = float(phi.norm())
    marked = _with_marker(psi, _middle_site(B, psi), kinds.get(_MARKER))
    both = marked.apply(1 + raising @ B / norm) if norm else marked
    return _Pair(both, raising.adjoint(), norm)


def _marker_between(psi: tg.Tree, phi: tg.Tree, is_odd: bool) -> tg.sites.Site:
    """Each of its states has the charges of the other tree, so both sums are the same."""
    moduli = psi.space(psi.sites[0]).moduli
    before, after = psi.sector or {}, phi.sector or {}
    charges = {name: [after[name], before[name]] for name in moduli}
    return tg.sites.Site({}, charges, moduli, odd=[False, is_odd])


def _middle_site(B: tg.OpSum, state: tg.Tree) -> Any:
    names = list(B.numbers)
    touched = {names[number] for number in B.flat.site.tolist()}
    sites = [site for site in state.sites if site in touched] or state.sites
    return sites[len(sites) // 2]


def _with_marker(state: tg.Tree, site: Any, kind: tg.sites.Site | None) -> tg.Tree:
    """Times |0>, on that site's node."""
    marker = tg.Tree.product({_MARKER: [1.0, 0.0]})
    marker = marker if kind is None else marker.with_charges({_MARKER: kind.space})
    state, marker = state.canonical(site), marker.to(state.backend, state.dtype).normalised()
    tensors = list(state.tensors)
    tensors[state.centre] = tg.contract(tensors[state.centre], marker.tensors[0])
    exponent = state.exponent + marker.exponent
    return tg.Tree(tensors, [*state.sites, _MARKER], state.centre, exponent)
