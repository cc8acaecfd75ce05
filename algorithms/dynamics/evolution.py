"""Real and imaginary time, on any tree."""

import math
import sys
from collections.abc import Iterable, Mapping

import numpy as np

import tngraph as tg
from tngraph.algorithms.checkpoints import Checkpoint, File
from tngraph.algorithms.convergence import warn_unless_converged
from tngraph.algorithms.dynamics.arguments import prepared
from tngraph.algorithms.dynamics.generator import Hamiltonian
from tngraph.algorithms.dynamics.observables import Observable, gathered
from tngraph.algorithms.dynamics.progress import restored
from tngraph.algorithms.dynamics.result import Evolution
from tngraph.algorithms.dynamics.run import Run


@tg.Iterations.interruptible()
@tg.serial_blas
def evolve(
    H: Hamiltonian,
    state: tg.Tree,
    time: float,
    max_bond: int | None = 256,
    tol: float = 1e-6,
    imaginary: bool = False,
    *,
    observables: Mapping[str, Observable] | None = None,
    times: Iterable[float] | None = None,
    method: str = "auto",
    checkpoint: File | None = None,
    callback: tg.Callback | None = None,
) -> Evolution:
    """exp(-i time H) times a state, or exp(-time H) if `imaginary`, as an `Evolution`.

    Args:
        H: an `OpSum`, which need not be Hermitian; or a function of time that gives one.
        max_bond: the widest that a bond may become.
        tol: how far the normalised state may end from the exact one, phase included.
        observables: by name, what to measure: an operator as `Tree.expectation` takes it, a matrix
            or list as `Tree.expectations` does, or a function of the state.
        times: when to measure them; by default, at the end. Steps end on these, so list any time
            at which H jumps.
        method: "gates" or "tdvp". By default, gates if every term joins only neighbouring nodes.
        checkpoint: a file that is kept up to date, and from which the same call goes on.
        callback: is given each record of the history. A true value stops the run.
    """
    problem = prepared(H, state, time, max_bond, tol, imaginary, observables, times, method)
    job = {"H": problem.generator.summary, "state": state, "time": time, "times": [*problem.times]}
    options = {"max_bond": max_bond, "tol": tol, "imaginary": imaginary, "method": method}
    file = Checkpoint(checkpoint, "evolve", **job, **options, observables=problem.observables)
    saved = file.load()
    with tg.Iterations("evolve", sys.maxsize, callback) as spans:
        spans.history += saved["history"] if saved else []
        run = Run(problem, restored(saved["run"], state.backend) if saved else None)
        spans.result = lambda: _result(run, spans)
        for _ in spans:
            if not run.goes_on():
                break
            start = run.progress.time
            run.advance()
            fine = run.progress.tracks.fine
            spans.record(
                share=(run.progress.time - start) / problem.duration,
                time=problem.generator.direction * run.progress.time,
                error=run.progress.error,
                bond=fine.state.max_bond,
                log_norm=fine.log_norm,
            )
            if checkpoint is not None:
                file.save({"run": run.progress.saved(), "history": spans.history})
        file.save({"run": run.progress.saved(), "history": spans.history}, now=True)
        result = _result(run, spans)
    warn_of_evolution("evolve", result)
    return result


def _result(run: Run, spans: tg.Iterations) -> Evolution:
    now, problem = run.progress, run.problem
    fine, readings, direction = now.tracks.fine, now.readings, problem.generator.direction
    state, cut = problem.as_given(fine.state, now.error)
    error = math.hypot(now.error, cut)
    if now.time == problem.duration and max(error, now.worst_error) <= problem.tol:
        reason = "converged"
    elif spans.reason != "limit":
        reason = spans.reason
    else:
        reason = "max_bond" if now.forced or state.max_bond == problem.max_bond else "precision"
    rows = [reading.values for reading in readings]
    return Evolution(
        state=state,
        time=direction * now.time,
        error=error,
        log_norm=fine.log_norm,
        log_norm_error=math.hypot(now.tracks.log_norm_error, now.error, now.forced),
        converged=reason == "converged",
        reason=reason,
        method=run.method.integrator.name,
        times=direction * np.array([*problem.times][: len(readings)]),
        observables={name: gathered(rows, name) for name in problem.observables},
        errors=np.array([reading.error for reading in readings]),
        log_norms=np.array([reading.log_norm for reading in readings]),
        history=spans.history,
    )


def warn_of_evolution(algorithm: str, result: Evolution) -> None:
    """Unless it has converged."""
    error = max([result.error, *result.errors])
    cure = "raise max_bond, or tol" if result.reason == "max_bond" else "rounding forbids less"
    warn_unless_converged(algorithm, result.reason, f"its error is about {error:.1e}; {cure}")
