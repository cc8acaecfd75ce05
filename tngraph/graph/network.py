"""Named tensors, joined wherever they share an index."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import cached_property
from html import escape
from itertools import islice
from operator import index as as_integer
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from tngraph.backends import HOST, Array, Backend, DType, common_backend
from tngraph.graph import evaluation, max_product
from tngraph.graph.tensor import Index, Indices, Tensor, as_indices
from tngraph.planner.cost import Objective
from tngraph.planner.problem import Problem, number_indices
from tngraph.runtime.plan import Plan, make_plan
from tngraph.support.archive import File

if TYPE_CHECKING:
    import networkx as nx
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from numpy.typing import DTypeLike

    from tngraph.graph.rewrite import Rewrite

Name = Hashable
Tensors = Mapping[Any, Tensor] | Iterable[Tensor]
_LISTED = 12


class Network(Mapping[Name, Tensor]):
    """A mapping from names to tensors, whose value is their product summed over all indices
    but the output's, times 2**exponent. Immutable: every rewrite gives a new network.

    An index on two tensors is an edge, and on more a hyperedge. The default output is the
    indices that occur once. Tensors given as a list are named 0, 1, 2 and so on.
    """

    __eq__, __hash__ = object.__eq__, object.__hash__  # a mapping's would compare tensors

    def __init__(self, tensors: Tensors, output: Indices | None = None, exponent: int = 0) -> None:
        self._tensors: dict[Name, Tensor] = {}
        self._holders: dict[Index, dict[Name, None]] = {}
        self._sizes: dict[Index, int] = {}
        self._exponent = as_integer(exponent)
        self._add(tensors if isinstance(tensors, Mapping) else dict(enumerate(tensors)))
        if output is None:
            counts = Counter(index for tensor in self.values() for index in tensor.indices)
            output = [index for index, count in counts.items() if count == 1]
        self._output = as_indices(output)
        for index, count in Counter(self._output).items():
            if index not in self._sizes:
                raise ValueError(f"output index {index!r} is not held by any tensor")
            if count > 1:
                raise ValueError(f"output index {index!r} is listed twice")
        self.backend  # noqa: B018  (it refuses mixed devices)

    def _add(self, tensors: Mapping[Name, Tensor]) -> None:
        sizes, holders = self._sizes, self._holders
        for name, tensor in tensors.items():
            if not isinstance(tensor, Tensor):
                raise TypeError(f"{name!r} is of type {type(tensor).__name__}, not a Tensor")
            if name in self._tensors:
                raise ValueError(f"the network already has a tensor {name!r}")
            for index, size in zip(tensor.indices, tensor.data.shape, strict=True):
                if sizes.setdefault(index, size) != size:
                    raise ValueError(
                        f"index {index!r} has size {sizes[index]} on tensor "
                        f"{next(iter(holders[index]))!r}, but {size} on tensor {name!r}"
                    )
                holders.setdefault(index, {})[name] = None
            self._tensors[name] = tensor

    # Structure

    def __getitem__(self, name: Name) -> Tensor:
        return self._tensors[name]

    def __iter__(self) -> Iterator[Name]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)

    def __reduce__(self) -> tuple[Any, ...]:
        return Network, (self._tensors, self._output, self._exponent)

    @property
    def output(self) -> tuple[Index, ...]:
        return self._output

    @property
    def exponent(self) -> int:
        """The power of two that rewrites have taken out of the tensors to keep them in range."""
        return self._exponent

    @property
    def sizes(self) -> Mapping[Index, int]:
        return MappingProxyType(self._sizes)

    @cached_property
    def arrays(self) -> tuple[Array, ...]:
        """The tensors' arrays, in the order that this network's plans take them."""
        return tuple(tensor.data for tensor in self._tensors.values())

    @cached_property
    def backend(self) -> Backend:
        return common_backend(self.arrays, self.describe) if self._tensors else HOST

    @cached_property
    def dtype(self) -> DType:
        return np.result_type(*set(map(self.backend.dtype, self.arrays)) or [float])

    @cached_property
    def numbered(self) -> tuple[Problem, tuple[Index, ...]]:
        """The shapes as the planner sees them, and the name of each index number."""
        terms = [tensor.indices for tensor in self._tensors.values()]
        return number_indices(terms, self._output, self._sizes)

    def describe(self, position: int) -> str:
        names = list(self._tensors)
        return f"tensor {names[position]!r}" if position < len(names) else "the cotangent"

    def holders(self, index: Index) -> Mapping[Name, None]:
        """The names of the tensors that hold an index, as the keys of a mapping."""
        return MappingProxyType(self._holders[index])

    def __repr__(self) -> str:
        head = f"Network of {len(self):,} tensors and {len(self._sizes):,} indices"
        output = ", ".join(map(repr, self._output[:_LISTED]))
        output += "..." * (len(self._output) > _LISTED)
        lines = [f"{head}, {self.dtype} on {self.backend}, output ({output})"]
        lines += [f"  {name!r}: {tensor!r}" for name, tensor in islice(self.items(), _LISTED)]
        return "\n".join(lines + [f"  and {len(self) - _LISTED:,} more"] * (len(self) > _LISTED))

    def _repr_html_(self) -> str:
        from importlib.util import find_spec

        text = f"<pre>{escape(repr(self))}</pre>"
        if not (0 < len(self) <= 300 and find_spec("matplotlib")):
            return text
        from tngraph.drawing.networks import inline_image

        return inline_image(self) + text

    # Rewrites

    def replace(self, old: Iterable[Name], new: Mapping[Any, Tensor]) -> "Network":
        """The network with the tensors named in `old` taken out and those of `new` put in."""
        from tngraph.graph.rewrite import Rewrite

        return self.apply(Rewrite("replace", tuple(old), new))

    def apply(self, *rewrites: "Rewrite") -> "Network":
        """The network after these rewrites, such as those of `fuse` and `split`, or a trace."""
        from tngraph.graph.rewrite import Draft

        draft = Draft(self)
        for rewrite in rewrites:
            draft.change(rewrite)
        return draft.finished()

    def simplify(self, trace: "list[Rewrite] | None" = None) -> "Network":
        """An equal network with fewer or smaller tensors. Each rewrite is appended to `trace`."""
        from tngraph.graph.rewrite import rewrite
        from tngraph.graph.rules import RULES

        return rewrite(self, RULES, trace)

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
        """The complex conjugate, with each tensor and inner index x renamed ("bra", x)."""
        inner = {index: ("bra", index) for index in self._sizes.keys() - set(self._output)}
        tensors = {("bra", name): tensor.conj().rename(inner) for name, tensor in self.items()}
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
        defaults = plan is memory is executor is checkpoint is None and not self._exponent
        if defaults and (value := evaluation.at_once(network)):
            return value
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
        return evaluation.Evaluation(self, plan, memory, executor).gradients(cotangent)

    def marginals(
        self, plan: Any = None, *, memory: float | str | None = None, executor: Any = None
    ) -> dict[Index, Array]:
        """For every index, the sum over all others, normalised to sum to 1. From one pass."""
        network = Network(self, ()) if self._output and plan is None else self
        return evaluation.Evaluation(network, plan, memory, executor).marginals()

    def max_product(
        self, plan: Any = None, *, memory: float | str | None = None
    ) -> max_product.Best:
        """The largest product of entries, and the values of all the indices that give it."""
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

        return from_networkx(graph)

    def draw(self, axes: "Axes | None" = None) -> "Figure":
        """A picture, through matplotlib."""
        from tngraph.drawing.networks import draw_network

        return draw_network(self, axes)
