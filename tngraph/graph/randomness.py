"""Random entries. They are drawn on the host, so that one seed serves every back end."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from tngraph.backends import DType

Seed: TypeAlias = "int | np.random.Generator | None"


def random_array(shape: Sequence[int], dtype: DType, random: "np.random.Generator") -> np.ndarray:
    """Standard normal entries, real or complex."""
    if dtype.kind not in "fc":
        raise TypeError(f"random tensors must be real or complex, not {dtype}")
    array = random.standard_normal(shape)
    if dtype.kind == "c":
        array = (array + 1j * random.standard_normal(shape)) / math.sqrt(2)
    return np.asarray(array, dtype)
