"""Tensor cross interpolation, on any tree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.autograd import refuse_gradients
from tngraph.algorithms.convergence import warn_unless_converged
from tngraph.algorithms.cross.black_box import BlackBox, Function, opened
from tngraph.algorithms.cross.evidence import Evidence
from tngraph.algorithms.cross.learning import Learning

_ADVICE = {
    "limit": "raise max_sweeps or tol",
    "max_bond": "raise max_bond or tol, or try another topology or layout",
    "max_evaluations": "raise max_evaluations or tol, and give the result's black_box as f",
    "noise": "the function's values are too noisy for less, so raise tol to that",
}


@dataclass(frozen=True)
class Cross(tg.io.Result):
    tree: tg.Tree
    """For a function that gives vectors, it has one more site, the last, for the component."""
    evaluations: int
    """Of the function, in this run."""
    error: float
    """The largest over all the values seen, relative to the largest of them."""
    converged: bool
    reason: str
    """As `Iterations` gives it, or "noise", "max_bond", "max_evaluations" or "only zeros"."""
    history: list[dict[str, Any]] = field(repr=False)
    black_box: BlackBox = field(repr=False)
    """Give it as `f`, to use these evaluations again."""


class Alternatives(NamedTuple):
    """Topologies, of which `tci` finds the one that suits the function. It prefers the first."""

    topologies: Sequence[Any]


@tg.Iterations.interruptible()
@tg.repeatable()
def tci(
    f: Function,
    dims: Sequence[int],
    tol: float = 1e-10,
    seed: int | None = 0,
    *,
    topology: Any = None,
    start: Any = None,
    max_bond: int = 512,
    max_evaluations: float = 10**7,
    max_sweeps: int = 60,
    executor: Any = None,
    callback: tg.Callback | None = None,
) -> Cross:
    """A tree of `f`, which takes (n, sites) integers to (n,) or (n, k) values, from few of them.

    Args:
        tol: the largest error, relative to the largest value.
        start: points that must not be missed; or a `Cross` or `Tree` to go on from.
        executor: a `concurrent.futures.Executor` or a Dask client, to share each batch.
    """
    tg.linalg.check_limits(max_bond, tol)
    random = np.random.default_rng(seed)
    with opened(f, dims, executor, max_evaluations, vectors=True) as box:
        if np.isinf(box.values).any():
            raise ValueError("the black box holds infinite values, which only minimise takes")
        held, reason = len(box), ""
        earlier = _earlier_tree(box, start)
        shapes = [earlier.topology] if earlier else _topologies(box, topology, random)
        first = earlier or _one_entry(box.dims, [0] * len(box.dims), shapes[0]) * 0
        given = _given_points(first, None if earlier else start, box)
        learning = Learning(Evidence(box, random), given, tol, first)

        def result() -> Cross:
            why = run.reason if run.reason == "interrupted" else reason or run.reason
            tree, spent = learning.best.tree, len(box) - held
            return Cross(tree, spent, learning.error, why == "converged", why, run.history, box)

        with tg.Iterations("tci", max_sweeps, callback) as run:
            run.result = result
            learning.scout()
            learning.begin(_starts(learning, earlier, shapes), max_bond)
            for _ in run:
                reason = learning.step()
                figures = {"error": learning.error, "bond": learning.best.tree.max_bond}
                run.record(reason == "converged", **figures, evaluations=len(box) - held)
                if reason:
                    break
            if reason not in ("converged", "noise", "only zeros"):
                learning.measure()
            found = result()
    warn_unless_converged("tci", found.reason, _advice(found))
    return found


def _advice(found: Cross) -> str:
    if found.reason == "only zeros":
        return f"all {len(found.black_box):,} values were zero, so give other places in start"
    return f"its error is {found.error:.1e}; {_ADVICE.get(found.reason)}"


def _earlier_tree(box: BlackBox, start: Any) -> tg.Tree | None:
    if isinstance(start, Mapping | str) and not isinstance(start, tg.Tree):
        raise TypeError(
            f"start must be points, a Cross or a Tree, not a {type(start).__name__}"
            + ": Tree.from_network converts an acyclic network" * isinstance(start, tg.Network)
        )
    if not isinstance(start, Cross | tg.Tree):
        return None
    tree = start.without_charges() if isinstance(start, tg.Tree) else start.tree
    refuse_gradients("tci", tree)
    # One more site may be for a vector's component.
    _check_sites(tree, [*box.dims, *list(tree.dims.values())[len(box.dims) :][:1]])
    return tree.to("numpy")


def _check_sites(start: tg.Tree, dims: list[int]) -> None:
    if list(start.dims.items()) != list(enumerate(dims)):
        raise ValueError(f"the start has the sites {start.dims}, but dims are {dims}")


def _topologies(box: BlackBox, topology: Any, random: np.random.Generator) -> list[tg.Topology]:
    choices = topology.topologies if isinstance(topology, Alternatives) else [topology]
    return [tg.topologies.resolve(choice, range(len(box.dims)), random) for choice in choices]


def _given_points(tree: tg.Tree, start: Any, box: BlackBox) -> np.ndarray:
    if start is None:
        return np.zeros((0, len(box.dims)), int)
    points = np.atleast_2d(start)
    tree.evaluate(points)  # it names a point that is off the grid
    return points.astype(int)


def _starts(
    learning: Learning, earlier: tg.Tree | None, shapes: list[tg.Topology]
) -> list[tg.Tree]:
    """The earlier tree, or on each topology the largest entry so far."""
    dims = learning.function.box.dims
    if earlier:
        _check_sites(earlier, dims)
        return [earlier]
    if learning.function.components:
        shapes = [_with_component(shape) for shape in shapes]
    return [_one_entry(dims, learning.highest, shape) for shape in shapes]


def _with_component(shape: tg.Topology) -> tg.Topology:
    """It shares the first site's node, so that each component alone has the given topology."""
    component = len(shape.sites)
    nodes = [(*legs, component) if 0 in legs else legs for legs in shape.nodes]
    return tg.Topology(nodes, range(component + 1))


def _one_entry(dims: list[int], point: Any, shape: tg.Topology) -> tg.Tree:
    return tg.Tree.product(map(np.equal, point, map(np.arange, dims)), shape)
