"""Statistics of numbers whose sums or squares would leave the range of their dtype."""

import numpy as np


def binary_scale(array: np.ndarray, axis: int | None = None) -> np.ndarray:
    """The power of two at or under the largest magnitude. Dividing by it rounds nothing."""
    largest = abs(array).max(axis, initial=0)
    exponents = np.where(largest > 0, np.frexp(largest)[1] - 1, 0)
    return np.asarray(np.ldexp(np.ones_like(largest), exponents))


def column_means(rows: np.ndarray) -> np.ndarray:
    scale = binary_scale(rows, 0)
    return (rows / scale).mean(0) * scale  # type: ignore[no-any-return]


def column_deviations(rows: np.ndarray) -> np.ndarray:
    scale = binary_scale(rows, 0)
    return (rows / scale).std(0) * scale  # type: ignore[no-any-return]
