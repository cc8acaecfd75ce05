"""A charged tree with fewer charges, or with none of its entries left."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

import numpy as np

from tngraph.graph import charged_entries
from tngraph.graph.charged import ChargedTensor, charged
from tngraph.graph.graph import Rewrite
from tngraph.graph.tensor import ChargeError, Tensor
from tngraph.sectors.layout import layout_of
from tngraph.sectors.symmetry import Symmetry, symmetry_of
from tngraph.trees import charged_nodes, construction
from tngraph.trees.charged_nodes import NoEntry, as_charged
from tngraph.trees.fillings import Fillings
from tngraph.trees.skeleton import Skeleton, T, branches, commit, rebuilt


def symmetry_in(tree: Skeleton) -> Symmetry:
    return as_charged(tree[tree.centre]).layout.symmetry


def is_fermionic(tree: Skeleton) -> bool:
    return tree.is_charged and any(space.is_fermionic for space in tree.spaces.values())


def require_kets(tree: Skeleton, call: str) -> None:
    """Matrices act on the sites of states, and not on an operator's inputs."""
    for site, space in tree.spaces.items():
        if space.is_dual:
            raise ChargeError(
                f"{call} needs a state, but site {site!r} has a dual space: use the dense form, "
                "tree.without_charges()"
            )


def unsigned(tree: T) -> T:
    """With each node as a dense tensor. For fermions, each entry is right up to its sign, since
    the sites' states fix the parity of every bond."""
    if not tree.is_charged:
        return tree
    tensors = [tensor.to_dense() for tensor in tree.values()]
    return rebuilt(tree, "without charges", tensors, canonical=tree.is_canonical)


def agreed(symmetry: Symmetry, codes: Iterable[int]) -> set[str]:
    """The charges that all these codes have alike."""
    values = symmetry.decode(np.array(list(codes), np.int64))
    return {name for name, own in values.items() if (own == own[:1]).all()}


def surviving(tree: T, changes: Iterable[list[int]], call: str) -> T:
    """With the charges that some operators change by a definite amount. Each is given by the
    codes of its parts."""
    symmetry = symmetry_in(tree)
    names = set(symmetry.moduli)
    for codes in changes:
        if len({code & 1 for code in codes}) > 1:
            raise ChargeError(
                f"{call} would mix even and odd numbers of fermions, which a tree with charges "
                "cannot hold: use the dense form, tree.without_charges()"
            )
        names &= agreed(symmetry, codes)
    return tree if len(names) == len(symmetry.moduli) else keeping(tree, names)


def keeping(tree: T, names: set[str]) -> T:
    """With these charges and the parity alone. If that leaves nothing, the tree is dense."""
    old = symmetry_in(tree)
    if not names and not is_fermionic(tree):
        return unsigned(tree)
    if len(names) == len(old.moduli):
        return tree
    symmetry = symmetry_of({name: old.moduli[name] for name in names})
    tensors = [_under(as_charged(tensor), symmetry) for tensor in tree.values()]
    return rebuilt(tree, "fewer charges", tensors, canonical=tree.is_canonical)


def _under(tensor: ChargedTensor, symmetry: Symmetry) -> ChargedTensor:
    charge = {name: value for name, value in tensor.charge.items() if name in symmetry.moduli}
    spaces = tuple([space.under(symmetry) for space in tensor.layout.spaces])
    flux = int(symmetry.encode(charge, tensor.is_odd))
    layout = layout_of(symmetry, spaces, tensor.layout.split, flux)
    buffer = charged_entries.allowed(layout, tensor.to_dense().data)
    return charged(layout, buffer, tensor.indices, tensor.labels)


def with_nodes(tree: T, rule: str, new: Mapping[int, Tensor], exponent: int) -> T:
    """A copy with these tensors, which may have any charges and labels, in the standard gauge."""
    nodes = dict(enumerate(tree.values())) | dict(new)
    try:
        tensors = charged_nodes.standard(nodes, branches(tree, tree.centre))
    except NoEntry:
        return zero(tree, nodes.values())
    changed = {node: tensor for node, tensor in tensors.items() if tensor is not tree[node]}
    tree = tree.copy()  # which no one watches, so no bond on the way to the centre is stale
    ups = {node: tree.up[node] for node in changed}
    rewrite = Rewrite(rule, tuple(changed), changed, 0.0, exponent)
    commit(tree, rewrite, ups, isometric=changed.keys() <= {tree.centre})
    return tree


def zero(tree: T, factors: Iterable[Tensor]) -> T:
    """In the sector of these tensors' product; or in the tree's own, if no state is in that."""
    symmetry, flux = symmetry_in(tree), 0
    for tensor in factors:
        flux = int(symmetry.add(flux, as_charged(tensor).layout.flux))
    tensors: Iterable[Tensor] = tree.values()
    with suppress(ChargeError):
        fillings = Fillings(tree.spaces, tree.topology, symmetry.named(flux))
        if flux in fillings.fluxes():
            random = np.random.default_rng(0)
            tensors = construction.random_in_sector(fillings, flux, 1, tree.dtype, random)
    zeros = [tensor.to(tree.backend) * 0.0 for tensor in tensors]
    return rebuilt(tree, "zero", zeros, -tree.exponent)
