"""A tree's tensors, all pointing at a centre, and the one primitive that changes them."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self
from weakref import WeakMethod

import numpy as np

from tngraph.backends import HOST, Array, Backend, DType, common_backend
from tngraph.graph.tensor import Bond, Index, Tensor, trusted
from tngraph.linalg.scaling import working_dtype
from tngraph.linalg.tracking import detached
from tngraph.trees.topology import Topology, Visit


def in_one_precision(arrays: list[Array], backend: Backend) -> list[Array]:
    """In the floating precision that they promote to. Real arrays stay real."""
    dtypes = list(map(backend.dtype, arrays))
    distinct = dict.fromkeys(dtypes)
    real = np.finfo(working_dtype(np.result_type(*distinct))).dtype
    wanted = {d: np.promote_types(real, np.complex64) if d.kind == "c" else real for d in distinct}
    if all(old == new for old, new in wanted.items()):
        return arrays
    return [backend.cast(array, wanted[dtype]) for array, dtype in zip(arrays, dtypes, strict=True)]


class Skeleton:
    """Nodes are numbered. A bond's name stands for all that lies behind it, seen from the centre:
    whenever that changes, the bond is replaced by a new one. So what is cached by bond stays true.
    """

    def __init__(
        self, tensors: Iterable[Tensor], sites: Iterable[Index], centre: int = 0, exponent: int = 0
    ) -> None:
        self.tensors = list(tensors)
        self._topology: Topology | None = Topology([t.indices for t in self.tensors], sites)
        self.sites, self.centre, self.exponent = self._topology.sites, centre, exponent
        self.orthogonal = len(self.tensors) == 1
        """Whether every tensor but the centre's is known to be an isometry towards it."""
        arrays = [tensor.data for tensor in self.tensors]
        self.backend: Backend = common_backend(arrays, "node {}".format)
        if (promoted := in_one_precision(arrays, self.backend)) is not arrays:
            self.tensors = list(map(trusted, promoted, self._topology.nodes))
        self.up: list[Any] = [None] * len(self.tensors)
        """Each node's bond towards the centre."""
        self.below: dict[Index, int] = {}
        """For each bond, the node on its far side from the centre."""
        self.above: dict[Index, int] = {}
        """For each site and bond, the node on its near side."""
        self._watchers: list[WeakMethod[Callable[[Bond], None]]] = []
        for node, up in self._topology.downwards(centre):
            self._write(node, self.tensors[node], up)
        for bond, node in self.below.items():
            if self.tensors[node].sizes[bond] != self.size(bond):
                raise ValueError(
                    f"the bond between nodes {self.above[bond]} and {node} has the sizes "
                    f"{self.size(bond)} and {self.tensors[node].sizes[bond]}"
                )

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_watchers": []}

    def copy(self) -> Self:
        """A tree that can be swept without changing this one. It shares the arrays."""
        other = copy.copy(self)
        other.tensors, other.up = self.tensors.copy(), self.up.copy()
        other.below, other.above = self.below.copy(), self.above.copy()
        return other

    def with_arrays(self, arrays: Iterable[Array], exponent: int) -> Self:
        """A tree with the same legs on every node, and these arrays, which are not checked."""
        other = self.copy()
        other.tensors = list(map(trusted, arrays, [tensor.indices for tensor in self.tensors]))
        other.exponent, other.orthogonal = exponent, len(self.tensors) == 1
        return other

    def detached(self) -> Self:
        """The same value, which autograd does not follow."""
        if not self.tracks_gradient:
            return self
        return self.with_arrays([detached(tensor.data) for tensor in self.tensors], self.exponent)

    @property
    def tracks_gradient(self) -> bool:
        if self.backend is HOST:
            return False
        return any(self.backend.tracks_gradient(tensor.data) for tensor in self.tensors)

    @property
    def is_canonical(self) -> bool:
        """Whether `orthogonal` can be relied on. A tensor that requires a gradient does not stay
        an isometry, under a derivative or an optimiser's step."""
        if not self.orthogonal or self.backend is HOST:
            return self.orthogonal
        return not any(getattr(tensor.data, "requires_grad", False) for tensor in self.tensors)

    def rooted(self, node: int) -> Self:
        """The same tensors, pointing at another centre, so no longer known to be isometries."""
        other, towards = self.copy(), None
        other.centre, other.orthogonal = node, self.orthogonal and node == self.centre
        while True:
            other._write(node, self.tensors[node], towards)
            if (towards := self.up[node]) is None:
                return other
            node = self.above[towards]

    @property
    def topology(self) -> Topology:
        if self._topology is None:
            self._topology = Topology([tensor.indices for tensor in self.tensors], self.sites)
        return self._topology

    @property
    def dtype(self) -> DType:
        return np.result_type(*{self.backend.dtype(tensor.data) for tensor in self.tensors})

    def size(self, leg: Index) -> int:
        if leg not in self.above:
            raise ValueError(f"the tree has no site {leg!r}")
        tensor = self.tensors[self.above[leg]]
        return int(tensor.data.shape[tensor.indices.index(leg)])

    @property
    def dims(self) -> dict[Index, int]:
        """The size of each site."""
        return {site: self.size(site) for site in self.sites}

    @property
    def max_bond(self) -> int:
        return max(map(self.size, self.below), default=1)

    def downwards(self, start: int | None = None) -> Iterator[Visit]:
        """The nodes from the centre (or `start`) outwards, depth first, each with its bond up."""
        waiting, below = [self.centre if start is None else start], self.below
        while waiting:
            up = self.up[node := waiting.pop()]
            waiting += [below[i] for i in self.tensors[node].indices if i is not up and i in below]
            yield node, up

    def watch(self, forget: Callable[[Bond], None]) -> None:
        """Call this bound method with each bond that goes, for as long as its object lives."""
        self._watchers = [*(w for w in self._watchers if w() is not None), WeakMethod(forget)]

    def replace(self, new: Mapping[int, Tensor], centre: int) -> None:
        """Put new tensors on the centre and perhaps one neighbour, with a new bond between two.

        The sweep calls this. It is done whole, even if Ctrl-C comes in the middle.
        """
        other = next((node for node in new if node != centre), None)
        gone = None if other is None else self.up[centre] or self.up[other]
        try:
            self._replace(new, centre, other, gone)
        except KeyboardInterrupt:
            self._replace(new, centre, other, gone)
            raise

    def _replace(
        self, new: Mapping[int, Tensor], centre: int, other: int | None, gone: Any
    ) -> None:
        self.centre, self._topology = centre, None
        self._write(centre, new[centre], None)
        if other is not None:
            self._write(other, new[other], new[other].indices[-1])
            self.below.pop(gone, None)
            self.above.pop(gone, None)
            for watcher in self._watchers:
                if forget := watcher():
                    forget(gone)

    def _write(self, node: int, tensor: Tensor, up: Any) -> None:
        self.tensors[node], self.up[node] = tensor, up
        for leg in tensor.indices:
            (self.below if leg is up else self.above)[leg] = node
