"""Settings chosen on a few samples by kernel ridge regression, which a tree of full rank equals."""

import numpy as np

import tngraph as tg

_ALPHAS = np.geomspace(1e-7, 30, 26)  # relative to the kernel's diagonal


@tg.serial_blas
def best_ridge(
    vectors: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """The least squared error with each sample left out in turn, and the penalty that gives it."""
    roots = np.sqrt(weights)
    kernel = np.outer(roots, roots)
    with np.errstate(over="ignore", invalid="ignore"):
        for own in vectors:
            kernel *= own.T @ own
    if not np.isfinite(kernel).all():
        raise ValueError("the product of the features overflowed: scale them to a length near 1")
    values, axes = np.linalg.eigh(kernel)
    means = targets @ weights / (weights.sum() or 1.0)
    along, squares = (targets - means[:, None]) * roots @ axes, axes**2

    def left_out(alpha: float) -> tuple[float, float]:
        inverse = 1 / (values.clip(0) + alpha)
        return float((((along * inverse) @ axes.T / (squares @ inverse)) ** 2).sum()), alpha

    return min(map(left_out, (_ALPHAS * max(values.mean(), 1e-30)).tolist()))
