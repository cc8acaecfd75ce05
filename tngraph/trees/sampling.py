"""Exact samples of |psi|^2, at the cost of contracting the tree with them."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from tngraph.backends import Array, Backend
from tngraph.graph import gauging
from tngraph.graph.charged import ChargedTensor
from tngraph.graph.direct import contract
from tngraph.graph.randomness import Seed
from tngraph.graph.tensor import Index, Tensor, as_position, primed, trusted
from tngraph.runtime.history import repeatable
from tngraph.support.recursion import Descent, descend
from tngraph.trees import charges, gauge, queries
from tngraph.trees.binary import binary_nodes
from tngraph.trees.samples import SAMPLE, Vectors, chunks, join
from tngraph.trees.skeleton import Skeleton
from tngraph.trees.walks import Walks, suits_lockstep

_WORTH_COMPILING = 2**19  # values to draw. Small jobs do not even import Numba.


def draw(weights: Array, backend: Backend, random: "np.random.Generator") -> Array:
    """One row for each column of weights >= 0. The numbers come from the host, on any back end."""
    sums = weights.cumsum(0) if len(weights) > 2 else None
    total = weights.sum(0) if sums is None else sums[-1]
    cut = backend.from_host(1 - random.random(weights.shape[1], backend.dtype(weights))) * total
    return ((weights[:-1] if sums is None else sums[:-1]) < cut).sum(0)


def repeating(tree: Skeleton) -> AbstractContextManager[None]:
    """A tier's rounding decides one draw in some 1e7 in single precision, and none in double."""
    return repeatable() if np.finfo(tree.dtype).bits < 64 else nullcontext()


def conditioned(tree: Skeleton, given: Mapping[Any, int]) -> Skeleton:
    """The normalised tree of only those entries that agree with the given values."""
    tensors, dtype = tree.tensors.copy(), tree.dtype
    for site, value in given.items():
        size = tree.size(site)
        if isinstance(value, float | np.floating):  # as in a row of points
            if value % 1:
                raise ValueError(f"site {site!r} has size {size}, so no value {value!r}")
            value = int(value)
        position = as_position(value, size, f"site {site!r}")
        is_given, node = np.arange(size) == position, tree.above[site]
        if tree.is_charged:
            legs = {primed(site): tree.space(site), site: tree.space(site).dual}
            projector = ChargedTensor(np.diag(is_given), legs).to(tree.backend, dtype)
            tensors[node] = gauging.absorbed(tensors[node], projector)
            continue
        mask = Tensor(is_given, [site]).to(tree.backend, dtype)
        tensors[node] = contract(tensors[node], mask, output=tensors[node].indices)
    if given:
        tree = gauge.centred(Skeleton(tensors, tree.sites, tree.centre))
        if not gauge.norm(tree)[0]:
            raise ValueError(f"the given values, {dict(given)}, have probability zero")
    return gauge.unit(tree)


def sample(tree: Skeleton, count: int, seed: Seed) -> np.ndarray:
    """Of a normalised tree."""
    if count < 0:
        raise ValueError(f"the number of samples must be >= 0, not {count}")
    tree, random = charges.unsigned(tree), np.random.default_rng(seed)
    if count * len(tree.sites) >= _WORTH_COMPILING and tree.dtype == float and suits_lockstep(tree):
        sets = [np.empty((0, size)) for size in tree.dims.values()]
        walks = Walks(binary_nodes(tree, 2), sets, power=2, isometric=True, downwards=False)
        return queries.samples(walks, count, random)
    table = np.empty((len(tree.sites), count), int)
    widest = max(
        int(np.prod(tensor.shape)) // (1 if up is None else tensor.sizes[up])
        for tensor, up in zip(tree.tensors, tree.up, strict=True)
    )
    with tree.backend.active(), repeating(tree):
        for rows in chunks(count, widest):
            sampler = _Sampler(tree, random)
            ones = Tensor(np.ones(len(table[0, rows]), tree.dtype), [SAMPLE]).to(tree.backend)
            descend(sampler.visit(tree.centre, ones, False))
            drawn = [sampler.drawn[site] for site in tree.sites]
            table[:, rows] = tree.backend.to_host(tree.backend.xp.stack(drawn))
    return table.T


class _Sampler:
    def __init__(self, tree: Skeleton, random: "np.random.Generator") -> None:
        self.tree, self.random, self.dtype = tree, random, tree.dtype
        self.drawn: dict[Index, Array] = {}
        self.states: dict[int, Array] = {}

    def visit(self, node: int, vectors: Tensor, answer: bool) -> Descent:
        """Draw the subtree's sites, given a vector for each sample on its bond.

        With `answer`, returns the subtree's message at the drawn values.
        """
        tree, tensor, up = self.tree, self.tree.tensors[node], self.tree.up[node]
        legs = sorted((leg for leg in tensor.indices if leg is not up), key=tree.below.__contains__)
        state, incoming = contract(tensor, vectors, output=(*legs, SAMPLE)), []
        del vectors
        for at, leg in enumerate(legs):
            later = legs[at + 1 :]
            if leg not in tree.below:
                self.drawn[leg], hot, state = self._measure(state, leg)
                incoming.append(Vectors(hot))
                continue
            # Other branches are isometries, so drawing their bonds has the effect of summing them.
            own = state
            for other in later:
                own = self._measure(own, other)[2]
            child = self.visit(tree.below[leg], own, answer or bool(later))
            del own
            if not later:  # a long chain must not hold on to every node's state
                del state
            incoming.append(message := (yield child))
            if later:
                state = join(state, [message], *later).tensor
        return join(tensor, incoming, up) if answer else None

    def _measure(self, state: Tensor, leg: Index) -> tuple[Array, Tensor, Tensor]:
        """A value for the leg, the same as a vector, and the normalised state that is left."""
        backend = self.tree.backend
        weights = contract(state.conj(), state, output=(leg, SAMPLE)).data.real
        values = draw(weights, backend, self.random)
        if len(weights) not in self.states:
            self.states[len(weights)] = backend.from_host(np.arange(len(weights))[:, None])
        hot = backend.cast(self.states[len(weights)] == values, backend.dtype(weights))
        scaled = trusted(hot / backend.xp.sqrt((hot * weights).sum(0)), (leg, SAMPLE))
        left = contract(state, scaled, output=[i for i in state.indices if i != leg])
        return values, trusted(hot, (leg, SAMPLE)), left
