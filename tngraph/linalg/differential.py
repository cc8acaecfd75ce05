"""An array's differential in PyTorch, for factors whose derivative is given by a formula."""

from typing import Any

import torch

from tngraph.backends import Array
from tngraph.linalg.tracking import GradientError


class _Refusal(torch.autograd.Function):  # type: ignore[misc]
    """Zero, with a derivative that raises."""

    @staticmethod
    def forward(array: Array) -> Array:
        return torch.zeros_like(array)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Array], output: Array) -> None:
        context.save_for_backward(*inputs)

    @staticmethod
    def backward(context: Any, cotangent: Array) -> Array:
        raise GradientError(
            "autograd has no second derivative of an SVD, or of a QR of deficient rank: "
            "detach() the first derivative"
        )


class _Differential(_Refusal):
    @staticmethod
    def backward(context: Any, cotangent: Array) -> Array:
        return cotangent + _Refusal.apply(*context.saved_tensors)


def differential(array: Array) -> Array:
    """Zero, with the array's gradient. A formula in it is right only to first order, so a second
    derivative raises."""
    return _Differential.apply(array)
