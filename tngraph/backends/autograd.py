"""Joins to PyTorch's autograd what was computed out of its sight."""

from typing import Any

import torch

from tngraph.backends.base import Array, Arrays, Function, Reverse


class Attachment(torch.autograd.Function):  # type: ignore[misc]
    """See `Backend.attached`."""

    @staticmethod
    def forward(
        context: Any, results: Arrays, function: Function, reverse: Reverse | None, *inputs: Array
    ) -> Arrays:
        context.function, context.reverse = function, reverse
        context.save_for_backward(*inputs)
        return tuple(results)

    @staticmethod
    def backward(context: Any, *cotangents: Array) -> Arrays:
        inputs = context.saved_tensors
        if context.reverse is None or torch.is_grad_enabled():  # as it is for second derivatives
            found = _by_computing_again(context.function, inputs, cotangents)
        else:
            (cotangent,) = cotangents
            found = list(map(_as_gradient, context.reverse(cotangent.conj_physical()), inputs))
        return None, None, None, *found


def _as_gradient(derivative: Array, array: Array) -> Array:
    """PyTorch's gradient is the conjugate of the derivative."""
    if not array.requires_grad:
        return None
    return (derivative.conj_physical() if array.is_complex() else derivative.real).to(array.dtype)


def _by_computing_again(function: Function, inputs: Arrays, cotangents: Arrays) -> list[Array]:
    keep_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        aliases = [array.view_as(array) for array in inputs]  # one tensor may be given twice
        pairs = zip(function(aliases), cotangents, strict=True)
        moving = [(result, cotangent) for result, cotangent in pairs if result.requires_grad]
    if not moving:
        return [None] * len(inputs)
    results, weights = zip(*moving, strict=True)
    wanted = [alias for alias in aliases if alias.requires_grad]
    found = iter(
        torch.autograd.grad(results, wanted, weights, create_graph=keep_graph, allow_unused=True)
    )
    return [next(found) if alias.requires_grad else None for alias in aliases]
