"""Trees from and to quimb's matrix product states and operators.

An operator of quimb takes its lower indices to its upper ones, as ours takes ("input", x) to x.
"""

import math
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from itertools import pairwise
from typing import Any

import numpy as np

from tngraph.graph.direct import contract
from tngraph.graph.tensor import Bond, Index, Tensor
from tngraph.io.others import quimb_scale
from tngraph.linalg.scaling import shifted
from tngraph.trees.construction import Dims, as_dims
from tngraph.trees.partners import input_of
from tngraph.trees.tree import Tree


def _quimb_class(name: str) -> Any:
    try:
        return getattr(import_module("quimb.tensor"), name)
    except ImportError as error:
        raise ImportError(f"a {name} needs quimb: pip install quimb") from error


# From quimb


def from_quimb_mps(mps: Any) -> Tree:
    """A quimb `MatrixProductState` as a chain on the sites 0, 1, 2 and so on, with its exponent."""
    _require_open_chain(mps, "MatrixProductState")
    tensors = _tensors(mps, {site: {mps.site_ind(site): site} for site in range(mps.L)})
    return _tree(mps, list(tensors.values()), list(tensors))


def from_quimb_mpo(mpo: Any, dims: Dims | None = None) -> Tree:
    """A quimb `MatrixProductOperator` as a tree that `Tree.apply` takes, with its exponent.

    Sites where it has no tensor get the identity. `dims` gives the sizes of all the chain's sites.
    By default there are `mpo.L`, and those without a tensor have the size that the others share.
    """
    _require_open_chain(mpo, "MatrixProductOperator")
    legs = {x: {mpo.upper_ind(x): x, mpo.lower_ind(x): input_of(x)} for x in range(mpo.L)}
    held = _tensors(mpo, legs)
    sizes = _chain_sizes({x: tensor.size(input_of(x)) for x, tensor in held.items()}, mpo.L, dims)
    tensors = _with_identities(held, sizes)
    return _tree(mpo, tensors, [*sizes, *map(input_of, sizes)])


def _require_open_chain(chain: Any, name: str) -> None:
    if not isinstance(chain, _quimb_class(name)):
        raise TypeError(
            f"a quimb {name} is wanted, not a {type(chain).__name__}; "
            "from_quimb takes any quimb network to a Network"
        )
    if chain.cyclic:
        raise ValueError(f"a cyclic {name} is not a tree; from_quimb takes it to a Network")


def _tensors(chain: Any, legs: Mapping[int, Mapping[str, Index]]) -> dict[int, Tensor]:
    """For each site that is present, its tensor with these names for its legs, and one `Bond` to
    each neighbour. quimb may have several indices there, or none."""
    held = {}
    for site, names in legs.items():
        for key in chain.ind_map.get(next(iter(names)), ()):
            held[site] = chain.tensor_map[key]
    if not len(set(map(id, held.values()))) == len(held) == chain.num_tensors:
        raise ValueError(
            f"the quimb network has {chain.num_tensors} tensors, but must have one for each of its "
            f"sites, {reprlib.repr(list(held))}: contract any others into those"
        )
    bonds: dict[int, dict[Bond, list[str]]] = {site: {} for site in held}
    for site, following in pairwise(held):
        bond, shared = Bond(), [i for i in held[site].inds if i in held[following].inds]
        bonds[site][bond] = bonds[following][bond] = shared
    tensors = {}
    for site, theirs in held.items():
        wanted = [*legs[site], *[index for shared in bonds[site].values() for index in shared]]
        if sorted(theirs.inds) != sorted(wanted):
            raise ValueError(
                f"site {site} has the indices {theirs.inds}, but must have {list(legs[site])} and "
                "bonds to its neighbours alone; from_quimb takes a cyclic or any other network"
            )
        tensor = Tensor(theirs.data, theirs.inds).rename(legs[site])
        for bond, shared in bonds[site].items():
            tensor = tensor.fuse({bond: shared}) if shared else _with_unit_bond(tensor, bond)
        tensors[site] = tensor
    return tensors


def _with_unit_bond(tensor: Tensor, bond: Index) -> Tensor:
    last = tensor.indices[-1]
    return tensor.unfuse(last, {last: tensor.size(last), bond: 1})


def _chain_sizes(held: dict[int, int], length: int, dims: Dims | None) -> dict[Index, int]:
    if dims is None:
        if len(held) < length and len(set(held.values())) > 1:
            raise ValueError("the operator's sites differ in size: give dims, for the other sites")
        dims = dict.fromkeys(range(length), next(iter(held.values()))) | held
    sizes = as_dims(dims)
    if [(x, size) for x, size in sizes.items() if x in held] != list(held.items()):
        raise ValueError(f"dims must hold the operator's sites and sizes in order: {held}")
    return sizes


def _with_identities(held: Mapping[Any, Tensor], sizes: Mapping[Index, int]) -> list[Tensor]:
    """A tensor for each site. The operator's bonds pass through the identities between its own."""
    like = next(iter(held.values()))

    def identity(legs: Sequence[Index], size: int) -> Tensor:
        return Tensor(np.eye(size, dtype=like.dtype), legs).to(like.backend)

    tensors: list[Tensor] = []
    passing: dict[Index, Index] = {}  # a bond of the operator that is under way, and its name here
    for site, size in sizes.items():
        tensor = held[site] if site in held else identity([site, input_of(site)], size)
        if tensors and not passing:
            link = Bond()
            tensors[-1], tensor = _with_unit_bond(tensors[-1], link), _with_unit_bond(tensor, link)
        if site in held:
            bonds = [leg for leg in held[site].indices if isinstance(leg, Bond)]
            tensor = tensor.rename(passing)
            passing = {bond: bond for bond in bonds if bond not in passing}
        else:
            for bond, before in passing.items():
                passing[bond] = Bond()
                wire = identity([before, passing[bond]], tensors[-1].size(before))
                tensor = contract(tensor, wire)
        tensors.append(tensor)
    return tensors


def _tree(chain: Any, tensors: list[Tensor], sites: Sequence[Index]) -> Tree:
    dtype = np.result_type(*{tensor.dtype for tensor in tensors})
    factor, exponent = quimb_scale(chain, dtype, tensors[0].backend)
    if factor is not None:
        tensors[0] = contract(tensors[0], factor)
    return Tree(tensors, sites, exponent=exponent)


# To quimb


def to_quimb_mps(tree: Tree, sites: Iterable[Index] | None = None, **options: Any) -> Any:
    """A chain as a quimb `MatrixProductState`, whose site i is `tree.sites[i]`.

    If the chain runs in another order, give that as `sites`. The options, such as `site_ind_id`,
    go to quimb.
    """
    _require_tree(tree)
    legs = [(site,) for site in (tree.sites if sites is None else sites)]
    return _chain("MatrixProductState", tree, legs, options)


def to_quimb_mpo(tree: Tree, sites: Iterable[Index] | None = None, **options: Any) -> Any:
    """An operator on a chain, as `Tree.operator` makes it, as a quimb `MatrixProductOperator`.

    The arguments are those of `to_quimb_mps`. The sites ("input", x) are not counted.
    """
    _require_tree(tree)
    dims = tree.dims
    outputs = [site for site in tree.sites if input_of(site) in dims]
    if 2 * len(outputs) != len(dims):
        raise ValueError('the tree is no operator, which has a site ("input", x) for each site x')
    legs = [(site, input_of(site)) for site in (outputs if sites is None else sites)]
    return _chain("MatrixProductOperator", tree, legs, options)


def _require_tree(tree: object) -> None:
    if not isinstance(tree, Tree):
        raise TypeError(
            f"a Tree is wanted, not a {type(tree).__name__}; for an OpSum, give state.operator(H)"
        )


def _chain(
    name: str, tree: Tree, legs: Sequence[Sequence[Index]], options: Mapping[str, Any]
) -> Any:
    kind, dtype, tree = _quimb_class(name), tree.dtype, tree.without_charges()
    nodes = _nodes_in_order(tree, legs, name)
    bonds = [bond for _, bond in tree.topology.downwards(nodes[0])[1:]]
    exponent, arrays = tree.exponent, []
    for at, node in enumerate(nodes):
        tensor = tree.tensors[node].transpose([*bonds[max(at - 1, 0) : at + 1], *legs[at]])
        array = tree.backend.copy(tensor.data, dtype)  # quimb may change its arrays in place
        # Not all of quimb reads its exponent, so that holds only what the arrays cannot.
        if node == tree.centre and exponent and _can_hold(tree, exponent):
            array, exponent = shifted(array, exponent), 0
        arrays.append(array)
    if "shape" in options:
        raise TypeError("shape= is no option here: use the result's permute_arrays()")
    chain = kind(arrays, **options)
    chain.exponent = exponent * math.log10(2)
    return chain


def _can_hold(tree: Tree, exponent: int) -> bool:
    centre = tree.tensors[tree.centre]
    largest = float(abs(centre.backend.to_host(centre.data)).max())
    return bool(abs(math.frexp(largest)[1] + exponent) < np.finfo(tree.dtype).maxexp // 2)


def _nodes_in_order(tree: Tree, legs: Sequence[Sequence[Index]], name: str) -> list[int]:
    """The node of each of these groups of legs, which must follow each other along a chain."""
    listed = [leg for group in legs for leg in group]
    if len(listed) != len(tree.sites) or set(listed) != set(tree.sites):
        raise ValueError("sites must list each of the tree's sites once")
    topology, width = tree.topology, len(legs[0])
    site_of = {tree.above[group[0]]: group[0] for group in legs}
    if not (
        len(site_of) == len(legs) == len(topology.nodes)
        and all(tree.above[group[0]] == tree.above[group[-1]] for group in legs)
        and all(len(own) <= width + 2 for own in topology.nodes)
    ):
        raise ValueError(f"only a chain, with one site on each node, is a {name}")
    end = next(node for node in site_of if len(topology.nodes[node]) < width + 2)
    nodes = [node for node, _ in topology.downwards(end)]
    if nodes != list(site_of):
        along = reprlib.repr([site_of[node] for node in nodes])
        raise ValueError(f"the chain runs through its sites as {along}: give that order as sites")
    return nodes
