"""The network, as users declare, rewrite and contract it."""

from collections.abc import Iterable, Mapping
from html import escape
from importlib.util import find_spec
from itertools import islice
from typing import TYPE_CHECKING, Any, Self

from tngraph.backends import Array, Backend
from tngraph.graph import charged_checks, charged_evaluation, evaluation, max_product, rules
from tngraph.graph.charged_evaluation import ChargedEvaluation, refuse_options
from tngraph.graph.graph import Graph, Name, Rewrite
from tngraph.graph.positions import placed
from tngraph.graph.rewrite import rewrite
from tngraph.graph.tensor import Index, Tensor, require_dense
from tngraph.planner.cost import Objective
from tngraph.runtime.plan import Plan, make_plan
from tngraph.support import figures
from tngraph.support.archive import File

if TYPE_CHECKING:
    import networkx as nx
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from numpy.typing import DTypeLike

_LISTED = 12


class Network(Graph):
    """A mapping from names to tensors, whose value is their product summed over all indices
    but the output's, times 2**exponent. Immutable: every rewrite gives a new network.

    An index on two tensors is an edge, and on more a hyperedge. The default output is the
    indices that occur once. Tensors given as a list are named 0, 1, 2 and so on.
    """

    def _check_charges(self) -> None:
        charged_checks.check_legs(self, self._output)
        charged_checks.check_labels(self)

    def _frozen(self) -> Self:
        if super()._frozen().is_charged:
            self._check_charges()
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Network, (self._tensors, self._output, self._exponent)

    def __repr__(self) -> str:
        head = f"Network of {len(self):,} tensors and {len(self._sizes):,} indices"
        output = ", ".join(map(repr, self._output[:_LISTED]))
        output += "..." * (len(self._output) > _LISTED)
        lines = [f"{head}, {self.dtype} on {self.backend}, output ({output})"]
        lines += [f"  {name!r}: {tensor!r}" for name, tensor in islice(self.items(), _LISTED)]
        return "\n".join(lines + [f"  and {len(self) - _LISTED:,} more"] * (len(self) > _LISTED))

    def _repr_html_(self) -> str:
        text = f"<pre>{escape(repr(self))}</pre>"
        if not (0 < len(self) <= 300 and find_spec("matplotlib")):
            return text
        return figures.inline_image(self) + text

    # Rewrites

    def replace(self, old: Iterable[Name], new: Mapping[Any, Tensor]) -> "Network":
        """The network with the tensors named in `old` taken out and those of `new` put in."""
        return self.apply(Rewrite("replace", tuple(old), new))

    def apply(self, *rewrites: Rewrite) -> "Network":
        """The network after these rewrites, such as those of `fuse` and `split`, or a trace."""
        changed = self._copy()
        for step in rewrites:
            if not isinstance(step, Rewrite):
                raise TypeError(
                    f"apply takes rewrites, not a {type(step).__name__}: for a trace, write *trace"
                )
            changed._edit(step)
        return changed._frozen()

    def simplify(self, trace: list[Rewrite] | None = None) -> "Network":
        """An equal network with fewer or smaller tensors. Each rewrite is appended to `trace`."""
        return rewrite(self, rules.RULES, trace)

    def to(
        self, backend: str | Backend | None = None, dtype: "DTypeLike | None" = None
    ) -> "Network":
        """On another back end, such as "cupy", or in another dtype."""
        moved = {name: tensor.to(backend, dtype) for name, tensor in self.items()}
        return Network(moved, self._output, self._exponent)

    def rename(self, indices: Mapping[Any, Index]) -> "Network":
        renamed = {name: tensor.rename(indices) for name, tensor in self.items()}
        return Network(renamed, [indices.get(i, i) for i in self._output], self._exponent)

    def select(self, values: Mapping[Any, int]) -> "Network":
        """With these indices fixed at these values."""
        for index in values:
            if index not in self._sizes:
                raise ValueError(f"index {index!r} is not held by any tensor")
        chosen = {name: tensor.select(values) for name, tensor in self.items()}
        return Network(chosen, [i for i in self._output if i not in values], self._exponent)

    def bra(self) -> "Network":
        """The complex conjugate, with each tensor and inner index x renamed ("bra", x).

        Of fermions it is the adjoint, so that `ket.bra() @ ket` is the squared norm."""
        inner = {index: ("bra", index) for index in self._sizes.keys() - set(self._output)}
        kets = charged_evaluation.bra_signs(self) if self.is_charged else self
        tensors = {("bra", name): tensor.conj().rename(inner) for name, tensor in kets.items()}
        return Network(tensors, self._output, self._exponent)

    def __matmul__(self, other: "Network") -> "Network":
        """Both networks as one, joined over the outputs that they share: `ket.bra() @ ket`."""
        shared = set(self._output) & set(other._output)
        for name in other:
            if name in self:
                raise ValueError(f"both networks have a tensor {name!r}")
        for index in other._sizes:
            if index in self._sizes and index not in shared:
                raise ValueError(f"index {index!r} is in both networks, but not an output of both")
        output = [index for index in (*self._output, *other._output) if index not in shared]
        return Network({**self, **other}, output, self._exponent + other._exponent)

    # Contraction

    def plan(
        self,
        minimize: Objective = "time",
        memory: float | str | None = None,
        seconds: float | None = None,
        path: Any = None,
        seed: int = 0,
        runs: float = 1,
    ) -> Plan:
        """Plan the contraction. The arguments are those of `tngraph.plan`."""
        if self.is_charged:
            refuse_options("plan", memory=memory)
            return charged_evaluation.plan(self, minimize, seconds, path, seed, runs)
        dtype = evaluation.floating(self.dtype)
        return make_plan(
            *self.numbered, dtype, self.backend, minimize, memory, seconds, path, seed, runs=runs
        )

    def contract(
        self,
        plan: Any = None,
        *,
        memory: float | str | None = None,
        executor: Any = None,
        checkpoint: File | None = None,
        backend: str | Backend | None = None,
    ) -> Tensor:
        """The network's value. It is right whenever it is representable; else OverflowError.

        Args:
            plan: a `Plan`, or anything that `tngraph.plan` takes as `path`.
            memory: a bound on peak bytes, like "2GB"; on each worker, if there are workers.
            executor: a `concurrent.futures.Executor` or a Dask `Client`, to run the slices.
            checkpoint: a file in which progress is kept, and from which a run goes on.
            backend: where to run, if not where the tensors are.
        """
        network = self if backend is None else self.to(backend)
        if self.is_charged:
            refuse_options("contract", memory=memory, executor=executor, checkpoint=checkpoint)
            return ChargedEvaluation(network, plan).value()
        if plan is memory is executor is checkpoint is None:
            return evaluation.value(network)
        return evaluation.Evaluation(network, plan, memory, executor, checkpoint).value()

    def contract_scaled(
        self,
        plan: Any = None,
        *,
        memory: float | str | None = None,
        executor: Any = None,
        checkpoint: File | None = None,
        backend: str | Backend | None = None,
    ) -> tuple[Tensor, float]:
        """`contract` for a result of any magnitude: it is `value.data * exp(log_scale)`."""
        network = self if backend is None else self.to(backend)
        if self.is_charged:
            refuse_options(
                "contract_scaled", memory=memory, executor=executor, checkpoint=checkpoint
            )
            return ChargedEvaluation(network, plan).scaled()
        return evaluation.Evaluation(network, plan, memory, executor, checkpoint).scaled()

    def gradients(
        self,
        plan: Any = None,
        *,
        cotangent: Tensor | Array = None,
        memory: float | str | None = None,
        executor: Any = None,
    ) -> dict[Name, Tensor]:
        """The derivative of sum(cotangent * value) by every tensor, from one reverse pass.

        The cotangent is all ones unless given. Nothing is conjugated.
        """
        if self.is_charged:
            refuse_options("gradients", memory=memory, executor=executor)
            return ChargedEvaluation(self, plan).gradients(cotangent)
        return evaluation.Evaluation(self, plan, memory, executor).gradients(cotangent)

    def marginals(
        self, plan: Any = None, *, memory: float | str | None = None, executor: Any = None
    ) -> dict[Index, Array]:
        """For every index, the sum over all others, normalised to sum to 1. From one pass."""
        require_dense("marginals()", self)
        network = Network(self, ()) if self._output and plan is None else self
        return evaluation.Evaluation(network, plan, memory, executor).marginals()

    def max_product(
        self, plan: Any = None, *, memory: float | str | None = None
    ) -> max_product.Best:
        """The largest product of entries, and the values of all the indices that give it.

        If every product is zero, as under impossible evidence, it raises ValueError.
        """
        require_dense("max_product()", self)
        return max_product.solve(self, plan, memory)

    # Other forms

    def to_networkx(self) -> "nx.MultiGraph[Any]":
        """A node for each tensor and each hyperedge, and an edge for each ordinary index."""
        from tngraph.graph.graphs import to_networkx

        return to_networkx(self)

    @staticmethod
    def from_networkx(graph: "nx.Graph[Any]") -> "Network":
        """From nodes that each have a `tensor`, or an `array` with an axis for each edge."""
        from tngraph.graph.graphs import from_networkx

        return placed(Network(*from_networkx(graph)), graph)

    def draw(
        self,
        axes: "Axes | None" = None,
        positions: "Mapping[Any, Any] | nx.Graph[Any] | None" = None,
    ) -> "Figure":
        """A picture, through matplotlib. `positions` maps tensors or sites to points, or is a
        networkx graph whose nodes have a `pos`, in place of the layout that suits the network."""
        return figures.draw(self, axes, positions)
