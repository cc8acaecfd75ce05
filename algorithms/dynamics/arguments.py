"""From what users give `evolve` to a checked problem."""

import math
from bisect import bisect_right
from collections.abc import Iterable, KeysView, Mapping
from dataclasses import dataclass
from numbers import Real

import numpy as np

import tngraph as tg
from tngraph.algorithms.autograd import refuse_gradients
from tngraph.algorithms.dynamics import observables as measures
from tngraph.algorithms.dynamics.generator import Generator, Hamiltonian
from tngraph.algorithms.dynamics.observables import Observable
from tngraph.algorithms.starts import require_trees

_METHODS = "auto", "gates", "tdvp"
_LAST_CUT = 0.1  # of a state's error, for dropping the directions that it has not come to need
_SAME_TIME = 1e-12  # of the duration, within which a time is the last one


@dataclass(frozen=True)
class Problem:
    generator: Generator
    start: tg.Tree
    """Of norm 1, in double precision."""
    log_norm: float
    precision: np.dtype[np.floating]
    """That of the user's start."""
    max_bond: int | None
    tol: float
    method: str
    observables: dict[str, Observable]
    times: KeysView[float]
    """That have passed when the observables are measured, as an ordered set."""
    stops: list[float]
    """On which steps must end: those after 0, and the duration."""

    @property
    def duration(self) -> float:
        return self.stops[-1] if self.stops else 0.0

    @property
    def goal(self) -> float:
        """It leaves room for the last cut, of `as_given`."""
        return max(self.tol * (1 - _LAST_CUT**2), float(np.finfo(self.precision).eps))

    def stops_after(self, time: float) -> list[float]:
        """The next two, or the last."""
        first = bisect_right(self.stops, time)
        return self.stops[first : first + 2]

    def as_given(self, state: tg.Tree, known_to: float) -> tuple[tg.Tree, float]:
        """A state of the run in the form of the user's start, and the error that this adds."""
        state, error = state.compress(self.max_bond, _LAST_CUT * min(known_to, self.tol))
        if state.is_charged and not self.start.is_charged:
            state = state.without_charges()
        state = state.normalised()
        dtype = np.promote_types(self.precision, np.complex64 if state.dtype.kind == "c" else "f")
        if dtype == state.dtype:
            return state, error
        return state.to(dtype=dtype), math.hypot(error, np.finfo(dtype).eps * len(state) ** 0.5 / 2)


def prepared(
    H: Hamiltonian,
    state: tg.Tree,
    time: float,
    max_bond: int | None,
    tol: float,
    imaginary: bool,
    observables: Mapping[str, Observable] | None,
    times: Iterable[float] | None,
    method: str,
) -> Problem:
    require_trees("state", state)
    refuse_gradients("evolve", state)
    if not isinstance(time, Real) or not math.isfinite(time):
        raise ValueError(
            f"time must be a finite real number, not {time!r}; exp(-time H) is imaginary=True"
        )
    tg.linalg.check_limits(max_bond, tol)
    if not tol:
        raise ValueError("tol must be over 0, since no number of steps is exact")
    if method not in _METHODS:
        raise ValueError(f"method must be one of {_METHODS}, not {method!r}")
    passed = _passed([time] if times is None else times, float(time))
    stops = sorted({*passed, abs(float(time))} - {0.0})
    generator = Generator(H, stops, math.copysign(1.0, time), imaginary)
    require_sites("H", generator.mixture, state)
    start = state.to(dtype=np.promote_types(state.dtype, float)).canonical()
    named = measures.checked(observables)
    measures.try_operators(named, start)
    return Problem(
        generator=generator,
        start=start.normalised(),
        log_norm=start.log_norm(),
        precision=np.finfo(state.dtype).dtype,
        max_bond=max_bond,
        tol=float(tol),
        method=method,
        observables=named,
        times=dict.fromkeys(passed).keys(),
        stops=stops,
    )


def require_sites(name: str, H: tg.OpSum, state: tg.Tree) -> None:
    dims = state.dims
    for site, size in H.dims.items():
        if site not in dims:
            raise ValueError(f"{name} acts on site {site!r}, which the state lacks")
        if dims[site] != size:
            raise ValueError(
                f"site {site!r} has size {size} in {name}, but {dims[site]} in the state"
            )


def _passed(times: Iterable[float], end: float) -> list[float]:
    """How much time has passed at each."""
    given = np.asarray(list(times) if isinstance(times, Iterable) else times)
    if given.ndim != 1 or not len(given) or given.dtype.kind not in "iuf":
        raise ValueError(f"times must be a list of one or more real numbers, not {times!r:.80}")
    passed, duration = math.copysign(1.0, end) * given.astype(float) + 0.0, abs(end)
    passed[abs(passed - duration) <= _SAME_TIME * duration] = duration
    if not (passed[0] >= 0 and passed[-1] <= duration and (np.diff(passed) > 0).all()):
        raise ValueError(f"times must lie from 0 to {end:g}, in that order, with none twice")
    return list(passed.tolist())
