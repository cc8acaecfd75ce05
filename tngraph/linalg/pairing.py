"""Two arrays as one, axis by axis.

`axes` says of each pair whether it is joined; the others must be equal in size, and are shared.
"""

from functools import lru_cache

import numpy as np

from tngraph.backends import Array, backend_of

Shape = tuple[int, ...]
Axes = tuple[bool, ...]
_Block = tuple[slice, ...]


def direct_sum(upper: Array, lower: Array, axes: Axes) -> Array:
    """The two as blocks along the diagonal of the joined axes."""
    if True not in axes:
        return upper + lower
    shape, upper_block, lower_block = _blocks(upper.shape, lower.shape, axes)
    backend = backend_of(upper)
    array = backend.zeros(shape, np.promote_types(backend.dtype(upper), backend.dtype(lower)))
    array[upper_block], array[lower_block] = upper, lower
    return array


@lru_cache(4096)
def _blocks(first: Shape, second: Shape, axes: Axes) -> tuple[Shape, _Block, _Block]:
    starts = [size if joined else 0 for size, joined in zip(first, axes, strict=True)]
    shape = tuple([start + size for start, size in zip(starts, second, strict=True)])
    return shape, tuple(map(slice, first)), tuple([slice(start, None) for start in starts])


def kronecker(first: Array, second: Array, axes: Axes) -> Array:
    """The product entry by entry, with each joined pair fused. The second varies fastest."""
    outer, inner, shape = _spread(first.shape, second.shape, axes)
    product = first.reshape(outer) * second.reshape(inner)
    return product.reshape(shape)


@lru_cache(4096)
def _spread(first: Shape, second: Shape, axes: Axes) -> tuple[Shape, Shape, Shape]:
    outer, inner, shape = list[int](), list[int](), list[int]()
    for ours, theirs, joined in zip(first, second, axes, strict=True):
        outer += (ours, 1) if joined else (ours,)
        inner += (1, theirs) if joined else (theirs,)
        shape.append(ours * theirs if joined else ours)
    return tuple(outer), tuple(inner), tuple(shape)
