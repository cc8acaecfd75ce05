"""The tensors of new trees."""

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from tngraph.backends import Array, DType, as_array, backend_of, common_backend
from tngraph.graph import charged_entries
from tngraph.graph.charged import ChargedTensor, charged
from tngraph.graph.randomness import Seed, random_array
from tngraph.graph.tensor import Index, Tensor
from tngraph.linalg.truncation import check_limits
from tngraph.sectors import dummies
from tngraph.sectors.layout import layout_of
from tngraph.sectors.space import Space, plain
from tngraph.sectors.symmetry import merged
from tngraph.trees import topologies, wide
from tngraph.trees.fillings import Fillings
from tngraph.trees.orders import graded_order
from tngraph.trees.passes import shared, taken_apart
from tngraph.trees.skeleton import Skeleton, in_one_precision
from tngraph.trees.topology import Topology

Dims = Sequence[int] | Mapping[Any, int]
"""The size of each site. In a sequence, the sites are 0, 1, 2 and so on."""
Spaces = Sequence[Space] | Mapping[Any, Space]


def by_site(values: Iterable[Any]) -> dict[Index, Any]:
    return dict(values if isinstance(values, Mapping) else enumerate(values))


def as_dims(dims: Dims) -> dict[Index, int]:
    sizes = by_site(dims)
    for site, size in sizes.items():
        if not isinstance(size, Integral) or size < 1:
            raise ValueError(f"site {site!r} needs a size that is an integer >= 1, not {size!r}")
    return {site: int(size) for site, size in sizes.items()}


def as_spaces(given: Mapping[Index, Any]) -> dict[Index, Space]:
    """Under one symmetry. A size stands for a site with no charge, and a `Site` for its space."""
    given = {site: getattr(own, "space", own) for site, own in given.items()}
    symmetry = merged(own.symmetry for own in given.values() if isinstance(own, Space))
    sizes = as_dims({site: own for site, own in given.items() if not isinstance(own, Space)})
    distinct = {own: own.under(symmetry) for own in set(given.values()) if isinstance(own, Space)}
    return {
        s: plain(symmetry, sizes[s]) if s in sizes else distinct[own] for s, own in given.items()
    }


def _has_charges(size: object) -> bool:
    return isinstance(getattr(size, "space", size), Space)


def floating(data: Any) -> Array:
    array = as_array(data)
    backend = backend_of(array)
    return array if backend.dtype(array).char in "fdFD" else backend.copy(array, np.dtype(float))


def random(
    dims: Dims | Spaces,
    bond: int,
    topology: Any,
    dtype: DType,
    seed: Seed,
    sector: Mapping[str, float] | None,
) -> tuple[list[Tensor], Topology]:
    check_limits(bond, 0.0)
    given, generator = by_site(dims), np.random.default_rng(seed)
    if sector is not None or any(_has_charges(size) for size in given.values()):
        shape = topologies.resolve(topology, list(given), generator)
        fillings = Fillings(as_spaces(given), shape, sector or {})
        return random_in_sector(fillings, fillings.fluxes()[0], bond, dtype, generator), shape
    sizes = as_dims(given)
    shape = topologies.resolve(topology, list(sizes), generator)
    sizes = shape.bond_limits(sizes, bond)
    nodes = ({leg: sizes[leg] for leg in legs} for legs in shape.nodes)
    return [Tensor.random(legs, dtype, generator) for legs in nodes], shape


def random_in_sector(
    fillings: Fillings, flux: int, bond: int, dtype: DType, generator: "np.random.Generator"
) -> list[Tensor]:
    """Node 0 has the whole charge, and every bond is a ket's on the side of that node."""
    topology, symmetry = fillings.topology, fillings.symmetry
    spaces = {**fillings.spaces, **fillings.bonds(flux, bond, generator)}
    tensors: dict[int, Tensor] = {}
    for node, up in topology.downwards(0):
        legs, own = topology.nodes[node], flux if up is None else 0
        directed = tuple([spaces[leg].dual if leg is up else spaces[leg] for leg in legs])
        layout = layout_of(symmetry, directed, (len(legs) + 1) // 2, own)
        buffer = random_array([layout.size], dtype, generator)
        tensors[node] = charged(layout, buffer, legs, (dummies.STATE,) * (own & 1))
    return [tensors[node] for node in range(len(tensors))]


def product(vectors: Iterable[Any], topology: Any) -> tuple[list[Tensor], Topology, int]:
    """With the power of two that was taken out of the tensors."""
    arrays = {site: floating(vector) for site, vector in by_site(vectors).items()}
    shape = topologies.resolve(topology, list(arrays))
    for site, array in arrays.items():
        if array.ndim != 1 or not len(array):
            raise ValueError(f"site {site!r} needs a vector, not the shape {tuple(array.shape)}")
    sites, given = list(arrays), list(arrays.values())
    backend = common_backend(given, lambda at: f"site {sites[at]!r}")
    arrays = dict(zip(sites, in_one_precision(given, backend), strict=True))
    tensors, exponent, real = [], 0, np.finfo(backend.dtype(arrays[sites[0]])).dtype
    for legs in shape.nodes:
        factors = [
            arrays[leg].reshape([-1 if other is leg else 1 for other in legs])
            for leg in legs
            if leg in arrays
        ]
        if len(factors) < 2 or _product_is_in_range(factors):
            data = math.prod(factors, start=backend.from_host(np.ones([1] * len(legs), real)))
        else:
            data, shift = _scaled_product(factors)
            exponent += shift
        tensors.append(Tensor(data, legs))
    return tensors, shape, exponent


def _product_is_in_range(factors: list[Array]) -> bool:
    backend = backend_of(factors[0])
    limits, lowest, highest = np.finfo(backend.dtype(factors[0])), 1.0, 1.0
    for vector in factors:
        sizes = abs(backend.to_host(vector)).ravel().tolist()
        if not all(map(math.isfinite, sizes)):  # the first use of the tree names its node
            return True
        lowest *= min(1.0, min(filter(None, sizes), default=1.0))
        highest *= max(1.0, max(sizes))
    return float(limits.tiny) < lowest and highest < float(limits.max)


def _scaled_product(factors: list[Array]) -> tuple[Array, int]:
    """An outer product with its entries in the middle of the range, and the power taken out."""
    backend = backend_of(factors[0])
    dtype = np.result_type(*map(backend.dtype, factors))

    def shifted(array: Array, powers: np.ndarray) -> Array:
        for half in (powers // 2, powers - powers // 2):  # the whole factor may be out of range
            array = array * backend.from_host(np.exp2(half.clip(-1074, 1023).astype(float)))
        return array

    data: Array = 1.0
    powers = np.zeros((), int)
    for vector in factors:
        own = wide.widened(backend.to_host(vector)).powers
        data, powers = data * shifted(vector, -own), powers + own
    present = powers[backend.to_host(data) != 0].tolist() or [0]
    ceiling = np.finfo(dtype).maxexp - len(factors)
    shift = max((min(present) + max(present)) // 2, max(present) - ceiling)
    with np.errstate(under="ignore"):
        return backend.cast(shifted(data, powers - shift), dtype), shift


def from_dense(
    array: Any, topology: Any, max_bond: int | None, tol: float
) -> tuple[list[Tensor], Topology]:
    """Split off one leaf of the tree after another. The centre is node 0."""
    if isinstance(array, Mapping):
        raise TypeError(
            f"from_dense needs an array or a Tensor, not a {type(array).__name__}: "
            "for a Network use Tree.from_network"
        )
    sites = array.indices if isinstance(array, Tensor) else range(np.ndim(array))
    if isinstance(array, ChargedTensor):
        rest: Tensor = _in_graded_order(array)
    else:
        rest = Tensor(floating(array.data if isinstance(array, Tensor) else array), sites)
    shape = topologies.resolve(topology, tuple(sites))
    if rest.is_charged:  # the signs are those of the tensor's own order
        shape = Topology(shape.nodes, sites)
    truncation = shared(max_bond, tol, len(shape.nodes) - 1)
    try:
        tensors = taken_apart(rest, dict(enumerate(shape.nodes)), shape.downwards(0), truncation)[0]
    except FloatingPointError as error:
        raise ValueError("the array holds NaN or infinity") from error
    return [tensors[node] for node in range(len(tensors))], shape


def _in_graded_order(tensor: ChargedTensor) -> ChargedTensor:
    """With the same entries when a tree reads them, which reverses an operator's inputs."""
    if (order := tuple(graded_order(tensor.spaces))) == tensor.indices:
        return tensor
    layout = tensor.transpose(order).layout
    buffer = charged_entries.allowed(layout, tensor.to_dense().transpose(order).data)
    return charged(layout, buffer, order, tensor.labels)


def from_cores(
    cores: Sequence[Any], sites: Iterable[Index] | None
) -> tuple[list[Tensor], Topology]:
    shape, tensors = topologies.chain(len(cores) if sites is None else sites), []
    if len(shape.sites) != len(cores):
        raise ValueError(f"there are {len(cores)} cores, but {len(shape.sites)} sites")
    for at, (core, legs) in enumerate(zip(map(floating, cores), shape.nodes, strict=True)):
        first, last = at == 0, at == len(cores) - 1
        if (
            core.ndim != 3
            or 0 in core.shape
            or (first and len(core) > 1)
            or (last and core.shape[2] > 1)
        ):
            raise ValueError(
                f"core {at} has the shape {tuple(core.shape)}; it must be (left, site, right), "
                "with 1 at the chain's ends"
            )
        tensors.append(Tensor(core.reshape(core.shape[first : 3 - last]), legs))
    return tensors, shape


def to_cores(tree: Skeleton) -> list[Array]:
    topology, position = tree.topology, {site: at for at, site in enumerate(tree.sites)}
    held = [[leg for leg in legs if leg in position] for legs in topology.nodes]
    if any(len(own) != 1 or len(legs) > 3 for own, legs in zip(held, topology.nodes, strict=True)):
        raise ValueError("only a chain, with one site on each node, has a list of cores")
    ends = [node for node, legs in enumerate(topology.nodes) if len(legs) < 3]
    cores, backend = [], tree.backend
    visits = topology.downwards(min(ends, key=lambda node: position[held[node][0]]))
    for at, (node, up) in enumerate(visits):
        tensor, (site,) = tree.tensors[node], held[node]
        legs = sorted(tensor.indices, key=lambda leg: (leg is not up, leg not in position))
        core = backend.copy(tensor.transpose(legs).data)
        core = core.reshape(tensor.size(up) if at else 1, tree.size(site), -1)
        # The exponent is spread over all the cores, so that none overflows.
        cores.append(backend.scale(core, (tree.exponent + at) // len(visits)))
    return cores
