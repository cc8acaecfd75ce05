"""What the charged tensors of one tree must satisfy, and the gauge in which they are simplest.

In the standard gauge the root has the whole charge, every other node sees its bond up as a bra's,
and each sector of a bond can be reached from the leaves. Canonical form is a case of it.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tngraph.backends import move
from tngraph.graph import gauging
from tngraph.graph.charged import ChargedTensor, charged
from tngraph.graph.charged_legs import described
from tngraph.graph.graph import Graph
from tngraph.graph.tensor import ChargeError, Index, Tensor, primed
from tngraph.sectors import dummies
from tngraph.sectors.factors import left_layout, right_layout
from tngraph.sectors.layout import bond, layout_of
from tngraph.sectors.space import Space

ACTING = dummies.STATE + 1
"""The least label of what acts on a state. Tensors multiply from the highest label down, so the
result needs no sign when it takes the state's label."""


class NoEntry(ChargeError):
    """The charges allow no entry, so the tree is zero."""


def as_charged(tensor: Tensor) -> ChargedTensor:
    if not isinstance(tensor, ChargedTensor):
        raise ChargeError("the tree is dense: it has no charges")
    return tensor


def require_dense_tree(tree: Graph, call: str) -> None:
    if tree.is_charged:
        raise ChargeError(f"{call} needs a dense tree, which tree.without_charges() gives")


def leg_of(tensor: Tensor, index: Index) -> Any:
    """Its space, or its size if the tensor is dense, as `unfuse` takes it."""
    return tensor.space(index) if isinstance(tensor, ChargedTensor) else tensor.size(index)


def require_fitting(tensors: Mapping[Any, Tensor]) -> None:
    """Of nodes of which one at least has charges."""
    model = next(node for node, tensor in tensors.items() if tensor.is_charged)
    symmetry, ends = as_charged(tensors[model]).layout.symmetry, dict[Index, tuple[Any, Space]]()
    for node, tensor in tensors.items():
        if not isinstance(tensor, ChargedTensor):
            raise ChargeError(f"node {model} has charges, and node {node} has none")
        if tensor.layout.symmetry is not symmetry:
            raise ChargeError(
                f"node {model} has the charges {symmetry}, and node {node} {tensor.layout.symmetry}"
            )
        for leg, space in tensor.spaces.items():
            other, theirs = ends.setdefault(leg, (node, space))
            if other != node and theirs.dual is not space:
                raise ChargeError(
                    f"the bond between the nodes {other} and {node} needs a space on one, and its "
                    "dual on the other"
                )


def require_spaces(
    found: Mapping[Index, Space], wanted: Mapping[Index, Space], owner: str, model: str
) -> None:
    """On the legs that both have. The last two say whose they are."""
    for leg, space in found.items():
        if (other := wanted.get(leg, space)) is space:
            continue
        if other.symmetry is not space.symmetry:
            raise ChargeError(
                f"{owner} has the charges {space.symmetry}, and {model} {other.symmetry}"
            )
        raise ChargeError(
            f"leg {leg!r} has {described(space)} in {owner}, and {described(other)} in {model}"
        )


def as_state(tensor: Tensor) -> Tensor:
    """The one tensor of a tree that may be odd gets the label of states. It keeps its entries."""
    if not isinstance(tensor, ChargedTensor) or tensor.labels in ((), (dummies.STATE,)):
        return tensor
    return charged(tensor.layout, tensor.buffer, tensor.indices, (dummies.STATE,) * tensor.is_odd)


def labelled_nodes(tensors: Mapping[Any, Tensor]) -> list[Any]:
    return [node for node, tensor in tensors.items() if as_charged(tensor).labels]


def standard(
    tensors: Mapping[Any, Tensor], branches: Sequence[tuple[int, Any, int]]
) -> dict[int, Tensor]:
    """The nodes of these branches in the standard gauge. No entry is rounded."""
    found = {node: tensors[node] for node, _, _ in branches}
    require_entries(found.values())
    for node, up, parent in branches[:0:-1]:
        if not _is_standard(tensor := as_charged(found[node]), up):
            found[node], matrix = passed_on(tensor, up)
            found[parent] = gauging.absorbed(found[parent], matrix)
            require_entries([found[parent]])
    root = branches[0][0]
    found[root] = as_state(found[root])
    return found


def require_entries(tensors: Iterable[Tensor]) -> None:
    if not all(tensor.entries for tensor in tensors):
        raise NoEntry("the charges of the tensors allow no entry")


def _is_standard(tensor: ChargedTensor, up: Index) -> bool:
    space, layout = tensor.space(up), tensor.layout
    if layout.flux or tensor.labels or not (space.is_dual or space.is_plain):
        return False
    rows = [own for leg, own in tensor.spaces.items() if leg is not up]
    reached = layout_of(layout.symmetry, (*rows, space), len(rows), 0).matrices
    return len(reached) == len(space.sectors)


def passed_on(tensor: ChargedTensor, up: Index, whole: bool = False) -> tuple[Tensor, Tensor]:
    """As a neutral tensor of the same blocks, times identities on the bond up that have its charge
    and labels. With `whole`, the identities stay and the blocks pass. Autograd can follow both."""
    rows = [leg for leg in tensor.indices if leg is not up]
    matrix = tensor.arranged(rows, [up])
    layout, widths = matrix.layout, matrix.layout.matrices["rows" if whole else "columns"]
    space = bond(layout.symmetry, layout.matrices["code"], widths)
    identities = np.concatenate([np.eye(width, dtype=tensor.dtype).ravel() for width in widths])
    identities = move(identities, tensor.backend)
    left, right = (identities, matrix.buffer) if whole else (matrix.buffer, identities)
    neutral = charged(left_layout(layout, space), left, matrix.indices)
    passed = charged(right_layout(layout, space), right, (primed(up), up), tensor.labels)
    return neutral.arranged_as(tensor), passed
