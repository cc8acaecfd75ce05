"""An acyclic graph whose nodes all point at a centre, and what keeps it so under rewrites."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from functools import partial, reduce
from numbers import Integral
from operator import index as as_integer
from typing import Any, NamedTuple, Self, TypeVar
from weakref import WeakMethod

import numpy as np

from tngraph.backends import HOST, Array, Backend, common_backend
from tngraph.graph.graph import Graph, Rewrite
from tngraph.graph.tensor import Bond, ChargeError, Index, Tensor
from tngraph.linalg.scaling import working_dtype
from tngraph.linalg.tracking import detached
from tngraph.sectors.space import Space, fixes_parity
from tngraph.sectors.symmetry import PARITY
from tngraph.support.lazy import cached_property
from tngraph.trees import charged_nodes
from tngraph.trees.charged_nodes import as_charged as as_charged
from tngraph.trees.topology import Topology, Visit
from tngraph.trees.views import READ_ONLY, Above, Below, ByNode

T = TypeVar("T", bound="Skeleton")
Ups = Mapping[int, Any]
"""For some nodes, the bond towards the centre; None for the centre."""


class Branch(NamedTuple):
    """A node as seen from a root, which has None for its bond and itself for its parent."""

    node: int
    up: Any
    parent: int


def in_one_precision(arrays: list[Array], backend: Backend) -> list[Array]:
    """In the floating precision that they promote to. Real arrays stay real."""
    dtypes = list(map(backend.dtype, arrays))
    distinct = dict.fromkeys(dtypes)
    real = np.finfo(working_dtype(np.result_type(*distinct))).dtype
    wanted = {d: np.promote_types(real, np.complex64) if d.kind == "c" else real for d in distinct}
    if all(old == new for old, new in wanted.items()):
        return arrays
    return [backend.cast(array, wanted[dtype]) for array, dtype in zip(arrays, dtypes, strict=True)]


def _as_nodes(tensors: Mapping[Any, Any]) -> dict[Any, Tensor]:
    """Checked to be tensors on one back end, and brought to one precision."""
    for node, tensor in tensors.items():
        if not isinstance(tensor, Tensor):
            raise TypeError(
                f"node {node} must be a Tensor, not a {type(tensor).__name__}: "
                "for a chain's bare arrays use Tree.from_cores"
            )
        if not tensor.entries:
            raise ValueError(f"node {node} is empty: {tensor!r}")
    nodes, arrays = list(tensors), [tensor.buffer for tensor in tensors.values()]
    promoted = in_one_precision(arrays, common_backend(arrays, lambda at: f"node {nodes[at]}"))
    if promoted is arrays:
        return dict(tensors)
    return {n: tensors[n].with_buffer(array) for n, array in zip(nodes, promoted, strict=True)}


class Skeleton(Graph):
    """A mapping from the nodes' numbers to their tensors. Its outputs are the sites.

    Whenever what lies behind a bond changes, as seen from the centre, those who watch the tree
    are told to forget that bond. So what is cached by bond stays true.
    """

    _tensors: dict[Any, Tensor]

    def __init__(
        self, tensors: Iterable[Tensor], sites: Iterable[Index], centre: int = 0, exponent: int = 0
    ) -> None:
        if isinstance(tensors, Mapping):
            raise TypeError("a Tree takes a list of tensors: for a Network use Tree.from_network")
        if not (given := dict(enumerate(tensors))):
            raise ValueError("a tree needs at least one site")
        nodes = _as_nodes(given)
        self._topology = Topology([tensor.indices for tensor in nodes.values()], sites)
        if any(tensor.is_charged for tensor in nodes.values()):
            nodes = _with_one_label(nodes, self._topology)
        super().__init__(nodes, self._topology.sites, exponent)
        self._centre = self._node(centre)
        self._up: dict[int, Any] = dict.fromkeys(nodes)
        self._up.update(self._topology.downwards(self._centre))
        self._orthogonal = len(nodes) == 1  # all but the centre are known to be isometries
        self._edits = 0
        self._writes: dict[int, int] = {}  # to each of those, by the time that it became one
        self._watchers: tuple[WeakMethod[Callable[[Bond], None]], ...] = ()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_watchers": (), "_orthogonal": self.is_canonical}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._orthogonal:  # its arrays are new, and so open to writes
            as_canonical(self)

    def _copy(self) -> Self:
        other = super()._copy()
        other._up, other._writes, other._watchers = self._up.copy(), self._writes.copy(), ()
        return other

    def copy(self) -> Self:
        """A tree that can be swept without changing this one. It shares the arrays."""
        return self._copy()

    __copy__ = copy

    def with_arrays(self, arrays: Iterable[Array], exponent: int) -> Self:
        """A tree with the same legs on every node, and these arrays, which are not checked."""
        pairs = zip(arrays, self._tensors.values(), strict=True)
        tensors = [tensor.with_buffer(array) for array, tensor in pairs]
        return rebuilt(self, "with_arrays", tensors, exponent - self._exponent)

    def detached(self) -> Self:
        """The same value, which autograd does not follow."""
        if not self.tracks_gradient:
            return self
        return self.with_arrays(map(detached, self.arrays), self.exponent)

    def rooted(self, node: int) -> Self:
        """The same tensors, pointing at another centre, so no longer known to be isometries."""
        other = self._copy()
        if self._node(node) != self._centre:
            way = branches(self, node, spanned(self, [node, self._centre]))
            other._point({branch.node: branch.up for branch in way}, (), False)
        return other

    # What can be read

    @property
    def tensors(self) -> ByNode[Tensor]:
        """Reads as a list. To change one, use `replace`."""
        return ByNode(self._tensors)

    @tensors.setter
    def tensors(self, _: object) -> None:
        raise AttributeError(READ_ONLY.format("tensors"))

    @property
    def sites(self) -> tuple[Index, ...]:
        return self._output

    @property
    def centre(self) -> int:
        return self._centre

    @property
    def up(self) -> ByNode[Any]:
        """Each node's bond towards the centre."""
        return ByNode(self._up)

    @property
    def below(self) -> Mapping[Index, int]:
        """For each bond, the node on its far side from the centre."""
        return Below(self._holders, self._up)

    @property
    def above(self) -> Mapping[Index, int]:
        """For each site and bond, the node on its near side."""
        return Above(self._holders, self._up)

    @property
    def topology(self) -> Topology:
        return self._topology

    @cached_property
    def _topology(self) -> Topology:
        return Topology([tensor.indices for tensor in self._tensors.values()], self._output)

    @cached_property
    def _branches(self) -> list[Branch]:
        return branches(self, self._centre, self._tensors)

    @property
    def tracks_gradient(self) -> bool:
        return self.backend is not HOST and any(map(self.backend.tracks_gradient, self.arrays))

    @property
    def is_canonical(self) -> bool:
        """Whether every tensor but the centre's is known to be an isometry towards it.

        One that requires a gradient does not stay so, under a derivative or an optimiser's step.
        """
        if not self._orthogonal or self.backend is HOST:
            return self._orthogonal
        if any(getattr(array, "requires_grad", False) for array in self.arrays):
            return False
        counts = ((node, self.backend.writes(array)) for node, array in enumerate(self.arrays))
        return all(
            node == self._centre or count == self._writes.get(node) for node, count in counts
        )

    def size(self, leg: Index) -> int:
        try:
            return self._sizes[leg]
        except (KeyError, TypeError):
            raise ValueError(f"the tree has no site {leg!r}") from None

    @property
    def dims(self) -> dict[Index, int]:
        """The size of each site."""
        return dict(zip(self._output, map(self._sizes.__getitem__, self._output), strict=True))

    @property
    def is_charged(self) -> bool:
        return self._tensors[self._centre].is_charged

    @property
    def spaces(self) -> dict[Index, Space]:
        """That of each site, if the tree has charges."""
        return {site: self.space(site) for site in self._output}

    def space(self, leg: Index) -> Space:
        """Of a site; or of a bond, as the node towards the centre has it."""
        self.size(leg)
        return as_charged(self._tensors[self.above[leg]]).space(leg)

    @property
    def flux(self) -> int:
        """The code of the whole charge."""
        layouts = [as_charged(tensor).layout for tensor in self._tensors.values()]
        return int(reduce(layouts[0].symmetry.add, [own.flux for own in layouts if own.flux], 0))

    @property
    def sector(self) -> dict[str, float] | None:
        """The charges of the whole tree, with its parity if they leave that open; None if dense."""
        if not self.is_charged:
            return None
        spaces, flux = dict.fromkeys(self.spaces.values()), self.flux
        charges = next(iter(spaces)).symmetry.named(flux)
        return charges if fixes_parity(spaces) else charges | {PARITY: flux & 1}

    @property
    def max_bond(self) -> int:
        return max(map(self._sizes.__getitem__, self.below), default=1)

    def downwards(self, start: int | None = None) -> Iterator[Visit]:
        """The nodes from the centre (or `start`) outwards, depth first, each with its bond up."""
        found = self._branches if start is None else _outwards(self, start, self._up[start], self)
        return iter([(node, up) for node, up, _ in found])

    def _node(self, node: object) -> int:
        if not (isinstance(node, Integral) and node in self._tensors):
            raise ValueError(f"the tree's nodes are 0 to {len(self) - 1}, so it has no {node!r}")
        return as_integer(node)

    # Changes

    def watch(self, forget: Callable[[Bond], None]) -> None:
        """Call this bound method with each bond that goes, for as long as its object lives."""
        self._watchers = (*(w for w in self._watchers if w() is not None), WeakMethod(forget))

    def replace(self, new: Mapping[int, Tensor], centre: int | None = None) -> None:
        """Put new tensors on any nodes, in place, and point the tree at `centre`.

        They may have new bonds among themselves. The tree stays canonical only if nothing but
        its centre's tensor changes.
        """
        centre = self._centre if centre is None else self._node(centre)
        given = {self._node(node): tensor for node, tensor in new.items()}
        region = list(spanned(self, [*given, self._centre, centre]))
        model = self._tensors[self._centre]  # whose back end and precision all must share
        checked = _as_nodes({"at the centre": model, **given})
        tensors = {node: in_precision_of(self, checked[node]) for node in given}
        shape = self._local_topology(region, tensors)
        if self.is_charged or any(tensor.is_charged for tensor in tensors.values()):
            charged_nodes.require_fitting(nodes := self._tensors | tensors)
            legs = {leg for node in tensors for leg in self._tensors[node].indices}
            sites = {leg: self.space(leg) for leg in legs if leg not in self.below}
            for node, tensor in tensors.items():
                charged_nodes.require_spaces(
                    as_charged(tensor).spaces, sites, f"the new node {node}", "the tree"
                )
            if len(charged_nodes.labelled_nodes(nodes)) > 1:
                raise ChargeError("replace() would leave several odd tensors: make a new Tree")
            tensors = {node: charged_nodes.as_state(own) for node, own in tensors.items()}
        ups = {region[at]: up for at, up in shape.downwards(region.index(centre))}
        commit(self, Rewrite("replace", tuple(tensors), tensors), ups, isometric=len(region) == 1)

    def _local_topology(self, region: list[int], new: Mapping[int, Tensor]) -> Topology:
        """Of a connected region with these new tensors. Its outer legs must stay, as its sites."""
        inside = set(region)
        legs = {leg: None for node in region for leg in self._tensors[node].indices}
        inner = {leg for leg in legs if len(self._holders[leg].keys() & inside) == 2}
        outer = [leg for leg in legs if leg not in inner]
        nodes = [new.get(node, self._tensors[node]).indices for node in region]
        try:
            for leg in {leg for own in nodes for leg in own}.difference(legs):
                if leg in self._holders:
                    raise ValueError(f"{leg!r} is in use elsewhere")
            return Topology(nodes, outer)
        except ValueError as error:
            raise ValueError(
                f"the new tensors must keep the legs {outer}, and be joined as a tree: {error}"
            ) from None

    def _point(self, ups: Ups, stale: Iterable[Any], orthogonal: bool) -> None:
        """To do it twice is to do it once."""
        self._up.update(ups)
        if len(self._up) > len(self._tensors):
            self._up.popitem()  # a bond's own node, which was the last, has gone
        for node, up in ups.items():
            if up is None:
                self._centre = node
        self._orthogonal = orthogonal
        self._edits += 1
        vars(self).pop("_branches", None)
        for watcher in self._watchers:
            if forget := watcher():
                for bond in stale:
                    forget(bond)


def _with_one_label(nodes: dict[int, Tensor], topology: Topology) -> dict[int, Tensor]:
    """Checked tensors with charges, of which one at most is odd."""
    charged_nodes.require_fitting(nodes)
    if len(odd := charged_nodes.labelled_nodes(nodes)) < 2:
        return {node: charged_nodes.as_state(tensor) for node, tensor in nodes.items()}
    visits = topology.downwards(odd[0])
    way = [(node, up, sum(topology.holders.get(up, ())) - node) for node, up in visits]
    return nodes | charged_nodes.standard(nodes, way)


def in_precision_of(tree: Skeleton, tensor: Tensor) -> Tensor:
    """Real or complex as it is."""
    real = np.finfo(tree.dtype).dtype
    dtype = np.promote_types(real, np.complex64) if tensor.dtype.kind == "c" else real
    return tensor if tensor.dtype == dtype else tensor.to(dtype=dtype)


def commit(tree: Skeleton, rewrite: Rewrite, ups: Ups, isometric: bool) -> None:
    """Rewrite a connected region that holds the centre, in place, and point its nodes anew.

    With `isometric`, the caller vouches that all its nodes but the new centre are isometries.
    """
    stale = list(map(tree._up.get, ups))
    orthogonal = tree._orthogonal and isometric
    if orthogonal:
        _protect(tree, [item for item in rewrite.new.items() if ups.get(item[0]) is not None])
    vars(tree).pop("_topology", None)
    tree._edit(rewrite, partial(tree._point, ups, stale, orthogonal))


def rebuilt(
    tree: T,
    rule: str,
    tensors: Iterable[Tensor],
    exponent: int = 0,
    canonical: bool = False,
    error: float = 0.0,
) -> T:
    """A copy after a rewrite of every node, which keeps their legs in their order."""
    new = dict(enumerate(tensors))
    other = tree._with_tensors(Rewrite(rule, tuple(new), new, error, exponent))
    other._orthogonal = len(new) == 1
    return as_canonical(other) if canonical else other


def as_canonical(tree: T) -> T:
    """Take it on trust that every node but the centre is an isometry."""
    tree._orthogonal = True
    _protect(tree, [item for item in tree.items() if item[0] != tree._centre])
    return tree


def _protect(tree: Skeleton, isometries: list[tuple[Any, Tensor]]) -> None:
    """A write to an isometry's array would falsify the norm. NumPy can refuse it; PyTorch tells."""
    for node, tensor in isometries:
        if type(tensor.buffer) is np.ndarray:
            tensor.buffer.setflags(False)  # type: ignore[call-arg]
        else:
            tree._writes[node] = tensor.backend.writes(tensor.buffer)


def branches(tree: Skeleton, root: int, within: Container[int] | None = None) -> list[Branch]:
    """The nodes, or a connected region of them, depth first from a root."""
    if within is None and root == tree._centre:
        return tree._branches
    return _outwards(tree, root, None, tree._tensors if within is None else within)


def _outwards(tree: Skeleton, root: int, up: Any, within: Container[Any]) -> list[Branch]:
    tensors, holders = tree._tensors, tree._holders
    found, waiting = [], [Branch(root, up, root)]
    while waiting:
        found.append(branch := waiting.pop())
        node, up, _ = branch
        for leg in tensors[node].indices:
            if leg is not up:
                for other in holders[leg]:
                    if other != node and other in within:
                        waiting.append(Branch(other, leg, node))  # type: ignore[arg-type]
    return found


def spanned(tree: Skeleton, nodes: Iterable[int]) -> dict[int, None]:
    """The least connected region that holds these nodes, as an ordered set. The one that is
    nearest to the centre comes first."""
    ends, above = dict.fromkeys(nodes), tree.above
    if len(ends) == 1:
        return ends
    children: dict[int, list[int]] = {tree._centre: []}
    for node in ends:
        climbed: list[int] = []
        while node not in children:
            children[node] = climbed
            climbed, node = [node], above[tree._up[node]]
        children[node] += climbed
    top = tree._centre
    while top not in ends and len(children[top]) == 1:
        (top,) = children.pop(top)
    return {top: None} | dict.fromkeys(children)
