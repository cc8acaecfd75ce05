"""Linear systems on a tree: what users call."""

from dataclasses import dataclass, field
from typing import Any

import tngraph as tg
from tngraph.algorithms.convergence import warn_unless_converged
from tngraph.algorithms.equations.search import Search
from tngraph.algorithms.equations.system import checked_start, prepared, shifted
from tngraph.algorithms.matrices import TTMatrix

_ADVICE = {
    "limit": "raise max_sweeps, or go on with start=result.tree",
    "max_bond": "raise max_bond or tol",
    "rounding": "the rounding of A x allows no less; raise tol, or precondition the system",
    "singular": "A is singular or too ill-conditioned for that to fix the solution",
    "stalled": "sweeps no longer lower it; A may be singular, or need a preconditioner",
}


@dataclass(frozen=True)
class Solution(tg.io.Result):
    tree: tg.Tree
    residual: float
    """|A x - b| / |b| of the returned tree."""
    converged: bool
    """Whether that is within `tol`, and A was not seen to be so singular that it means nothing."""
    reason: str
    """Why it ended: as `Iterations` gives it, or "max_bond", "rounding", "singular", "stalled"."""
    history: list[dict[str, Any]] = field(repr=False)


@tg.Iterations.interruptible()
@tg.repeatable()
def solve(
    A: tg.OpSum | tg.Tree | TTMatrix,
    b: tg.Tree,
    max_bond: int | None = 128,
    tol: float = 1e-8,
    *,
    start: tg.Tree | None = None,
    max_sweeps: int = 50,
    callback: tg.Callback | None = None,
) -> Solution:
    """The tree x with A x = b, on the topology of b, with bonds as large as `tol` needs.

    Args:
        A: any square operator: it need not be Hermitian or definite. As a tree it takes each site
            ("input", x) to the site x, as those of `Tree.operator` do.
        tol: the residual |A x - b| / |b| that is wanted.
        start: a guess, such as the solution of a nearby system.
    """
    tg.linalg.check_limits(max_bond, tol)
    with tg.serial_blas:
        system = prepared(A, b)
    with tg.Iterations("solve", max_sweeps, callback) as run:
        x = system.b if start is None else checked_start(system, start)
        search = Search(system, x, max_bond, tol)
        run.result = lambda: _solution(search, run)
        for _ in run:
            if search.verdict:
                break
            verdict = search.advance()
            figures = {"residual": search.now.residual, "bond": search.now.x.max_bond}
            run.record(verdict == "converged", **figures)
    found = _solution(search, run)
    advice = f"the residual is {found.residual:.1e}: {_ADVICE.get(found.reason)}"
    warn_unless_converged("solve", found.reason, advice)
    return found


def _solution(search: Search, run: tg.Iterations) -> Solution:
    reason, now = search.verdict or run.reason, search.now
    tree = shifted(now.x, search.system.exponent)
    return Solution(tree, now.residual, reason == "converged", reason, run.history)
