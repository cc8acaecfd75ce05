"""Spaces and charged tensors as plain parts. The compiled loops check nothing, so reading does."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tngraph.graph.charged import ChargedTensor, charged
from tngraph.graph.tensor import Index
from tngraph.sectors.dummies import reserve
from tngraph.sectors.layout import Layout, layout_of
from tngraph.sectors.space import Space, restored
from tngraph.sectors.symmetry import Modulus, Symmetry, symmetry_of

Charges = tuple[Mapping[str, Sequence[float]], Sequence[bool]]
"""Several of them: a list for each name, and a list of parities."""
_MOST_STATES = 2**62  # of a matrix's rows or columns, which the tables count in 64 bits


def pack_space(space: Space) -> tuple[object, ...]:
    codes, sizes = (space.dual if space.is_dual else space).sectors.T
    return space.moduli, _named(space.symmetry, codes), sizes.tolist(), space.order, space.is_dual


def pack_tensor(tensor: ChargedTensor) -> tuple[object, ...]:
    layout, symmetry = tensor.layout, tensor.layout.symmetry
    _check_labels(tensor.labels, layout.flux)
    own, of_matrices = (_named(symmetry, c) for c in ([layout.flux], layout.matrices["code"]))
    legs = tensor.indices, layout.spaces, layout.split
    return tensor.buffer, *legs, dict(symmetry.moduli), own, of_matrices, tensor.labels


def unpack_space(
    moduli: Mapping[str, Modulus],
    charges: Charges,
    sizes: Sequence[int],
    order: np.ndarray | None,
    is_dual: bool,
) -> Space:
    symmetry = symmetry_of(moduli)
    codes = _codes(symmetry, charges)
    if not len(codes) or (codes[1:] <= codes[:-1]).any():
        raise ValueError("a space has no sectors, or they are out of order")
    if len(sizes) != len(codes) or not all(type(size) is int and size >= 1 for size in sizes):
        raise ValueError("a space needs a size >= 1 for each sector")
    if sum(sizes) >= _MOST_STATES or type(is_dual) is not bool:
        raise ValueError("a space has too many states, or no direction")
    if order is not None:
        is_listing = order.dtype.kind == "i" and order.shape == (sum(sizes),)
        if not is_listing or (np.sort(order) != np.arange(len(order))).any():
            raise ValueError("a space's order does not list each of its states once")
        order = None if (order[1:] > order[:-1]).all() else order.astype(np.int64)
    return restored(symmetry, np.column_stack([codes, sizes]).astype(np.int64), order, is_dual)


def unpack_tensor(
    entries: np.ndarray,
    indices: tuple[Index, ...],
    spaces: tuple[Space, ...],
    split: int,
    moduli: Mapping[str, Modulus],
    charge: Charges,
    of_matrices: Charges,
    labels: tuple[int, ...],
) -> ChargedTensor:
    symmetry = symmetry_of(moduli)
    (flux,) = _codes(symmetry, charge).tolist()
    layout = _layout(symmetry, spaces, split, flux)
    if type(indices) is not tuple or len(indices) != len(spaces):
        raise ValueError("a charged tensor needs an index for each space")
    hash(indices)
    if not np.array_equal(_codes(symmetry, of_matrices), layout.matrices["code"]):
        raise ValueError("a charged tensor's matrices are not those that its spaces allow")
    size = sum(rows * columns for rows, columns in layout.matrices[["rows", "columns"]].tolist())
    if entries.dtype.char not in "fdFD" or entries.shape != (size,):
        raise ValueError(f"a charged tensor needs {size} entries, of single or double precision")
    _check_labels(labels, flux)
    reserve(labels)
    return charged(layout, np.ascontiguousarray(entries, entries.dtype.char), indices, labels)


def _layout(symmetry: Symmetry, spaces: tuple[Space, ...], split: int, flux: int) -> Layout:
    if type(spaces) is not tuple or any(space.symmetry is not symmetry for space in spaces):
        raise ValueError("a tensor's spaces must have its own charges and moduli")
    if type(split) is not int or not 0 <= split <= len(spaces):
        raise ValueError(f"a tensor of {len(spaces)} legs cannot have {split!r} on its rows")
    for side in (spaces[:split], spaces[split:]):
        if math.prod([space.size for space in side]) >= _MOST_STATES:
            raise ValueError("a charged tensor's legs have too many states")
    try:
        return layout_of(symmetry, spaces, split, flux)
    except MemoryError as error:  # no such tensor can have been saved
        raise ValueError(str(error)) from error


def _check_labels(labels: tuple[int, ...], flux: int) -> None:
    are_numbers = all(type(label) is int and label for label in labels)
    if not are_numbers or labels != tuple(sorted(set(labels))) or len(labels) % 2 != flux & 1:
        raise ValueError(
            f"the labels {labels!r:.80} must ascend, and be odd in number just if the tensor is odd"
        )


def _named(symmetry: Symmetry, codes: Any) -> Charges:
    charges = {name: values.tolist() for name, values in symmetry.decode(codes).items()}
    return charges, (np.asarray(codes) % 2 == 1).tolist()


def _codes(symmetry: Symmetry, charges: Charges) -> np.ndarray:
    named, odd = charges
    if named.keys() != symmetry.moduli.keys() or not all(type(one) is bool for one in odd):
        raise ValueError("charges need a list for each name, and one of parities")
    codes: np.ndarray = symmetry.encode(named, odd)
    if codes.ndim != 1 or _named(symmetry, codes) != charges:
        raise ValueError("a charge is missing, or past its modulus")
    return codes
