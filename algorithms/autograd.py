"""The refusal of gradients, for calls that would otherwise cut them without a word."""

import tngraph as tg


def refuse_gradients(call: str, *values: tg.Tree | tg.Array) -> None:
    """Raise if autograd is tracking any of these trees or arrays."""
    for value in values:
        arrays = [t.buffer for t in value.tensors] if isinstance(value, tg.Tree) else [value]
        tg.linalg.require_untracked(call, *arrays)
