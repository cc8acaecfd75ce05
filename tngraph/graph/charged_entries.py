"""From what users give for a charged tensor to its layout and buffer, and back to an array."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from tngraph.backends import HOST, Array, backend_of
from tngraph.graph.charged_legs import as_space
from tngraph.graph.tensor import ChargeError, Tensor
from tngraph.linalg import scaling
from tngraph.runtime.memory import TooLargeError, limit_for
from tngraph.sectors import dense
from tngraph.sectors.layout import Layout, layout_of
from tngraph.sectors.space import Space
from tngraph.sectors.symmetry import merged

_ROUNDING = 64  # units of precision of the largest entry, under which another counts as zero
_PRECISIONS = frozenset(map(np.dtype, "fdFD"))


def require_legs(legs: Mapping[Any, Space | int]) -> None:
    if not isinstance(legs, Mapping):
        raise TypeError("legs must map each index to its Space, or to its size")
    for index, leg in legs.items():
        if not (isinstance(leg, Space) or (isinstance(leg, Integral) and leg >= 1)):
            raise TypeError(f"index {index!r} needs a Space, or a size >= 1, not {leg!r}")


def _neutral_layout(legs: Mapping[Any, Space | int]) -> Layout:
    require_legs(legs)
    symmetry = merged(leg.symmetry for leg in legs.values() if isinstance(leg, Space))
    spaces = [as_space(symmetry, leg) for leg in legs.values()]
    return layout_of(symmetry, tuple(spaces), (len(spaces) + 1) // 2, 0)


def _with_flux(layout: Layout, flux: int) -> Layout:
    return layout_of(layout.symmetry, layout.spaces, layout.split, flux)


def layout_for(legs: Mapping[Any, Space | int], charge: Mapping[str, float]) -> Layout:
    """It is odd only if the charge allows no even entry."""
    neutral = _neutral_layout(legs)
    for is_odd in (False, True):
        if (layout := _with_flux(neutral, int(neutral.symmetry.encode(charge, is_odd)))).size:
            return layout
    raise ChargeError(f"no entry on the legs {list(legs)} has the charge {dict(charge) or 0}")


def fitting_layout(
    array: np.ndarray, legs: Mapping[Any, Space | int], charge: Mapping[str, float] | None
) -> Layout:
    """That of the array's largest entry. All the others must be of its charge, or be rounding."""
    neutral, sizes = _neutral_layout(legs), abs(array)
    for index, space, size in zip(legs, neutral.spaces, array.shape, strict=True):
        if space.size != size:
            raise ValueError(f"index {index!r} has {space.size} states, but its axis {size}")
    if not math.isfinite(most := sizes.max()):
        raise ValueError(f"the tensor with indices {tuple(legs)} holds NaN or infinity")
    if not most:
        return neutral if charge is None else layout_for(legs, charge)
    symmetry, fluxes = neutral.symmetry, np.zeros((), np.int64)
    for space in neutral.spaces:
        fluxes = symmetry.add(fluxes[..., None], space.codes)
    flux = int(fluxes.flat[sizes.argmax()])
    flux = flux if charge is None else int(symmetry.encode(charge, flux & 1))
    if (forbidden := sizes * (fluxes != flux)).max() > _ROUNDING * np.finfo(array.dtype).eps * most:
        entry = tuple(map(int, np.unravel_index(forbidden.argmax(), array.shape)))
        own, wanted = symmetry.named(fluxes[entry]), symmetry.named(flux)
        found = f"the charge {own}, not {wanted}" if own != wanted else "the other parity"
        raise ChargeError(f"the entry {entry} of the tensor with indices {tuple(legs)} has {found}")
    return _with_flux(neutral, flux)


def as_buffer(array: Array, size: int) -> Array:
    """So many entries, as the compiled loops read them. Those check nothing."""
    is_host_vector = type(array) is np.ndarray and array.shape == (size,)
    if is_host_vector and array.dtype in _PRECISIONS and array.flags.c_contiguous:
        return array
    flat = scaling.floating(Tensor(array if array.ndim == 1 else array.reshape(-1), (0,)).data)
    if len(flat) != size:
        raise ValueError(f"the tensor holds {size} entries, not {len(flat)}")
    backend = backend_of(flat)
    return flat if backend.is_contiguous(flat) else backend.copy(flat)


def allowed(layout: Layout, array: Array) -> Array:
    """The buffer of a dense array, on any back end."""
    if (backend := backend_of(array)) is HOST:
        return dense.from_array(layout, array)
    numbers = dense.from_array(layout, np.arange(1, math.prod(layout.shape) + 1))
    signs = backend.from_host(np.sign(numbers).astype(np.int8))
    return array.reshape(-1)[backend.from_host(abs(numbers) - 1)] * signs


def as_array(layout: Layout, buffer: Array) -> Array:
    """The inverse."""
    backend = backend_of(buffer)
    needed = math.prod(layout.shape) * backend.dtype(buffer).itemsize
    if needed > limit_for(needed, None, backend):
        raise TooLargeError(f"a dense array of shape {layout.shape} is too large for the memory")
    if backend is HOST:
        return dense.to_array(layout, buffer)
    numbers = dense.to_array(layout, np.arange(1, layout.size + 1))
    padded = backend.xp.concatenate([backend.zeros((1,), backend.dtype(buffer)), buffer])
    signs = backend.from_host(np.sign(numbers).astype(np.int8))
    return padded[backend.from_host(abs(numbers).ravel())].reshape(layout.shape) * signs
