"""Names what keeps some tensors with charges from having a product."""

from collections.abc import Collection, Mapping
from typing import Any

from tngraph.graph.charged import ChargedTensor
from tngraph.graph.charged_legs import described
from tngraph.graph.tensor import ChargeError, Index, Tensor
from tngraph.sectors.space import Space, plain
from tngraph.sectors.symmetry import Symmetry


def check_legs(tensors: Mapping[Any, Tensor], output: Collection[Index] | None) -> None:
    """A charged leg joins a space to its dual, or is open. Any other may be a hyperedge."""
    symmetry = _one_symmetry(tensors)
    ends: dict[Index, list[tuple[Any, Space]]] = {}
    for name, tensor in tensors.items():
        for index, space in zip(tensor.indices, _spaces(name, tensor, symmetry), strict=True):
            ends.setdefault(index, []).append((name, space))
    if output is None:
        output = [index for index, own in ends.items() if len(own) == 1]
    kept: set[Index] = set()
    for index in output:
        if index not in ends:
            raise ValueError(f"output index {index!r} is not held by any tensor")
        if index in kept:
            raise ValueError(f"output index {index!r} is listed twice")
        kept.add(index)
    for index, own in ends.items():
        _check_ends(index, own, index in kept)


def check_labels(tensors: Mapping[Any, Tensor]) -> None:
    owners: dict[int, Any] = {}
    for name, tensor in tensors.items():
        for label in tensor.labels if isinstance(tensor, ChargedTensor) else ():
            if label in owners:
                raise ChargeError(
                    f"the tensors {owners[label]!r} and {name!r} have the same label, so the sign "
                    "of their product is not defined: give each its own, by labelled()"
                )
            owners[label] = name


def _one_symmetry(tensors: Mapping[Any, Tensor]) -> Symmetry:
    owners = {t.layout.symmetry: n for n, t in tensors.items() if isinstance(t, ChargedTensor)}
    if len(owners) > 1:
        (ours, first), (theirs, second), *_ = owners.items()
        raise ChargeError(
            f"tensor {first!r} has the charges and moduli {ours.moduli}, but tensor {second!r} "
            f"has {theirs.moduli}"
        )
    return next(iter(owners))


def _spaces(name: Any, tensor: Tensor, symmetry: Symmetry) -> tuple[Space, ...]:
    if isinstance(tensor, ChargedTensor):
        return tensor.layout.spaces
    if 0 in tensor.shape:
        raise ChargeError(f"tensor {name!r} is empty, which none beside a charged one may be")
    return tuple([plain(symmetry, size) for size in tensor.shape])


def _check_ends(index: Index, ends: list[tuple[Any, Space]], is_open: bool) -> None:
    (first, ours), *others = ends
    if len(ends) + is_open != 2 and not all(space.is_plain for _, space in ends):
        what = "a hyperedge" if others else "summed alone"
        holders = ", ".join(repr(name) for name, _ in ends) + ", and the output" * is_open
        raise ChargeError(
            f"index {index!r} is {what}, which a charged leg cannot be: its ends are {holders}"
        )
    for second, theirs in others:
        if theirs is ours.dual:
            continue
        if theirs is ours:
            raise ChargeError(
                f"index {index!r} has the same space on tensor {first!r} and on tensor "
                f"{second!r}: one must have its dual"
            )
        raise ChargeError(
            f"index {index!r} has spaces that are not each other's duals: "
            f"{described(ours)} on tensor {first!r}, and {described(theirs)} on tensor {second!r}"
        )
