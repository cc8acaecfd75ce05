"""Any acyclic network as the tensors of a tree."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from tngraph.graph.charged import ChargedTensor, lifted
from tngraph.graph.direct import contract
from tngraph.graph.graph import Graph, Name, Rewrite, outer_indices
from tngraph.graph.network import Network
from tngraph.graph.rewrite import fuse, rewrite
from tngraph.graph.tensor import Bond, Index, Tensor
from tngraph.linalg.scaling import working_dtype
from tngraph.runtime.memory import TooLargeError, limit_for


def as_nodes(network: Network) -> tuple[list[Tensor], int]:
    """With the power of two that was taken out of them. The network's outputs are the sites."""
    if not isinstance(network, Graph):
        raise TypeError(f"from_network needs a Network, not a {type(network).__name__}")
    if not network.output:
        raise ValueError("the network has no output index, and a tree needs at least one site")
    network = Network(network, network.output, network.exponent)
    network = _without_parallel_indices(network.to(dtype=working_dtype(network.dtype)))
    network = rewrite(network, [_absorb_covered])
    _parts(network)  # a cycle is named before any of its tensors goes
    network = rewrite(network, [_sum_within, _absorb_dead_end])
    roots = _parts(network)
    tensors, copies = dict(network), list[Tensor]()
    outputs = set(network.output)
    for index, size in network.sizes.items():
        holders, is_site = network.holders(index), index in outputs
        if is_site and len(holders) == 1:
            continue
        bonds = [Bond()] * 2 if len(holders) == 2 and not is_site else [Bond() for _ in holders]
        for name, bond in zip(holders, bonds, strict=True):
            tensors[name] = tensors[name].rename({index: bond})
        if len(legs := [*bonds, *[index] * is_site]) > 2:
            copies += _copy_nodes(legs, size, network)
    for pair in pairwise(roots):  # parts that nothing joins get a bond of size 1
        bond = Bond()
        for name in pair:
            tensors[name] = _with_unit_bond(tensors[name], bond)
    return _alike([*tensors.values(), *copies]), network.exponent


def _with_unit_bond(tensor: Tensor, bond: Bond) -> Tensor:
    if not tensor.is_charged:
        return Tensor(tensor.data[..., None], (*tensor.indices, bond))
    one = Tensor(np.ones(1, tensor.dtype), [bond]).to(tensor.backend)
    return contract(tensor, one, output=(*tensor.indices, bond))


def _alike(tensors: list[Tensor]) -> list[Tensor]:
    """Dense tensors among charged ones have legs with no charge."""
    for model in tensors:
        if isinstance(model, ChargedTensor):
            return [
                own if own.is_charged else lifted(own, model.layout.symmetry) for own in tensors
            ]
    return tensors


def _without_parallel_indices(network: Network) -> Network:
    """Those that join the same tensors are fused."""
    bundles: defaultdict[frozenset[Name], list[Index]] = defaultdict(list)
    network, outputs = rewrite(network, [_sum_within]), set(network.output)
    for index in network.sizes:
        if index not in outputs:
            bundles[frozenset(network.holders(index))].append(index)
    tensors = dict(network)
    for holders, indices in bundles.items():
        for name in holders if indices[1:] else ():
            tensors[name] = tensors[name].fuse({indices[0]: indices})
    return Network(tensors, network.output, network.exponent)


def _sum_within(network: Graph, name: Name) -> Rewrite | None:
    is_plain = len(outer_indices(network, [name])) == len(network[name].indices)
    return None if is_plain else fuse(network, name)


def _absorb_covered(network: Graph, name: Name) -> Rewrite | None:
    """A tensor of several indices that another holds too, which would count as a cycle."""
    indices = set(network[name].indices)
    if len(indices) < 2:
        return None
    for other in min(map(network.holders, network[name].indices), key=len):
        if other != name and indices.issubset(network[other].indices):
            return fuse(network, other, name)
    return None


def _absorb_dead_end(network: Graph, name: Name) -> Rewrite | None:
    """A number, or a vector on an index that another tensor holds."""
    indices = network[name].indices
    if len(indices) > 1:
        return None
    others = (
        other for other in (network.holders(*indices) if indices else network) if other != name
    )
    return next((fuse(network, other, name) for other in others), None)


def _parts(network: Network) -> list[Name]:
    """One tensor of each connected part. It refuses a cycle."""
    arrivals: dict[Name, object] = {}
    roots = []
    for root in network:
        if root in arrivals:
            continue
        roots.append(root)
        arrivals[root], waiting = Bond(), [root]
        while waiting:
            name = waiting.pop()
            for index in network[name].indices:
                for other in network.holders(index) if index != arrivals[name] else ():
                    if other == name:
                        continue
                    if other in arrivals:
                        raise ValueError(
                            f"the network has a cycle, through the index {index!r} between "
                            f"{name!r} and {other!r}, so it is not a tree"
                        )
                    arrivals[other] = index
                    waiting.append(other)
    return roots


def _copy_nodes(legs: list[Index], size: int, network: Network) -> Iterable[Tensor]:
    """A chain of nodes that hold three or more legs to one value."""
    backend, real = network.backend, np.finfo(network.dtype).dtype
    if (need := size**3 * real.itemsize) > limit_for(need, None, backend):
        raise TooLargeError(f"an index of size {size} on three tensors needs {need:,} bytes")
    array = np.zeros((size,) * 3, real)
    np.fill_diagonal(array, 1)
    diagonal, links = backend.from_host(array), [legs[0], *[Bond() for _ in legs[3:]], legs[-1]]
    ends = zip(pairwise(links), legs[1:-1], strict=True)
    return [Tensor(diagonal, (before, leg, after)) for (before, after), leg in ends]
