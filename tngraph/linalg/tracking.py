"""Tells which arrays autograd follows, so that no call cuts a gradient silently."""

import numpy as np

from tngraph.backends import Array, backend_of
from tngraph.backends.base import GradientError as GradientError

_PLAIN = frozenset([np.ndarray, np.float64, float, complex, int])


def tracked(value: object) -> bool:
    return type(value) not in _PLAIN and backend_of(value).tracks_gradient(value)


def detached(array: Array) -> Array:
    return backend_of(array).detached(array) if tracked(array) else array


def refusal(call: str) -> GradientError:
    return GradientError(
        f"autograd cannot follow {call}: detach() its inputs, or call it under torch.no_grad()"
        ". The transformations of torch.func follow contractions, but no factorisation or norm"
    )


def require_untracked(call: str, *values: object) -> None:
    """Raise GradientError, which names the call, if autograd follows any of these arrays."""
    if any(map(tracked, values)):
        raise refusal(call)
