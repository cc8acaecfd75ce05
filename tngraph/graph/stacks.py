"""Between several arrays of one tensor, stacked for a solver, and a tensor with a leg for them."""

from tngraph.backends import Array, backend_of
from tngraph.graph.charged import ChargedTensor, charged
from tngraph.graph.charged_entries import as_buffer
from tngraph.graph.tensor import Index, Tensor
from tngraph.sectors.layout import layout_of
from tngraph.sectors.space import plain


def stacked(like: Tensor, arrays: Array, index: Index) -> Tensor:
    """From arrays like that tensor's `buffer`, along a first axis, which this index names."""
    if tuple(arrays.shape[1:]) != tuple(like.buffer.shape) or not len(arrays):
        raise ValueError(
            f"stacked() needs one or more arrays of shape {tuple(like.buffer.shape)} along a first "
            f"axis, not the shape {tuple(arrays.shape)}"
        )
    if not isinstance(like, ChargedTensor):
        return Tensor(arrays, (index, *like.indices))
    own = like.layout
    spaces = (*own.spaces, plain(own.symmetry, len(arrays)))
    layout = layout_of(own.symmetry, spaces, own.split, own.flux)  # the last leg varies fastest
    buffer = as_buffer(backend_of(arrays).copy(arrays.T), layout.size)
    return charged(layout, buffer, (*like.indices, index), like.labels)


def unstacked(tensor: Tensor, index: Index, like: Tensor) -> Array:
    """The inverse."""
    if not isinstance(like, ChargedTensor):
        return tensor.transpose((index, *like.indices)).data
    rows, columns = like.indices[: like.layout.split], like.indices[like.layout.split :]
    entries = tensor.arranged(rows, (*columns, index)).buffer.reshape(-1, tensor.size(index))
    return like.backend.copy(entries.T)
