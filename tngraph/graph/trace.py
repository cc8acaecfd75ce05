"""The rewrites that led to a network or a tree."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

from tngraph.graph.graph import OBSERVERS, Graph, Rewrite
from tngraph.graph.network import Network
from tngraph.support import figures

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Trace(Sequence[Rewrite]):
    """A sequence of rewrites, with the network `start` that they begin on. A slice is a trace."""

    def __init__(self, start: Network, rewrites: Iterable[Rewrite]) -> None:
        self.start, self._rewrites = start, tuple(rewrites)

    def __len__(self) -> int:
        return len(self._rewrites)

    def __getitem__(self, at: Any) -> Any:
        if not isinstance(at, slice):
            return self._rewrites[at]
        first, stop, step = at.indices(len(self))
        if step != 1:
            raise ValueError("a trace cannot skip rewrites, or run backwards: slice list(trace)")
        return Trace(self.start.apply(*self._rewrites[:first]), self._rewrites[first:stop])

    def __repr__(self) -> str:
        return f"Trace of {len(self):,} rewrites, from a network of {len(self.start):,} tensors"

    def replay(self) -> Network:
        """The start, after all the rewrites."""
        return self.start.apply(*self._rewrites)

    def draw(self, frames: int = 8) -> "Figure":
        """A strip of at most so many pictures, from the start to the result."""
        return figures.draw(self, frames)


class _Step(NamedTuple):
    """Copies of a graph share the steps that they have in common."""

    before: "_Step | Network"
    rewrite: Rewrite


class Tracer:
    """What `tracing` gives."""

    def __init__(self) -> None:
        self._latest: WeakKeyDictionary[Graph, _Step | Network] = WeakKeyDictionary()

    def of(self, result: Graph) -> Trace:
        """The rewrites that made this tree or network, as it was when the tracing ended."""
        if not isinstance(result, Graph):
            raise TypeError(
                f"a trace is of a Tree or a Network, not a {type(result).__name__}: "
                "give a result's state or tree, or a model's tree_"
            )
        if result not in self._latest:
            raise ValueError("it was neither rewritten nor copied while the tracing was on")
        step, rewrites = self._latest[result], []
        while isinstance(step, _Step):
            rewrites.append(step.rewrite)
            step = step.before
        return Trace(step, reversed(rewrites))

    def _copied(self, graph: Graph, copy: Graph) -> None:
        self._latest[copy] = self._past(graph)

    def _editing(self, graph: Graph, rewrite: Rewrite) -> None:
        self._latest[graph] = _Step(self._past(graph), rewrite)

    def _past(self, graph: Graph) -> "_Step | Network":
        if graph not in self._latest:
            self._latest[graph] = Network(graph, graph.output, graph.exponent)
        return self._latest[graph]


@contextmanager
def tracing() -> Iterator[Tracer]:
    """A block in which this thread's rewrites are kept: `tracer.of(result)` gives a `Trace`.

    It keeps every tensor on the way to a tree, for as long as that tree and the tracer live.
    """
    tracer = Tracer()
    token = OBSERVERS.set((*OBSERVERS.get(), tracer))
    try:
        yield tracer
    finally:
        OBSERVERS.reset(token)
