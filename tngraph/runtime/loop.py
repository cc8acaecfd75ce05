"""The tier with no plan: one pass over all the indices."""

import math
from collections.abc import Sequence
from string import ascii_letters

import numpy as np

from tngraph.backends import HOST, Array, Backend, DType
from tngraph.planner.problem import Problem
from tngraph.runtime.tiers import FEW_TENSORS, Tier


def can_loop(problem: Problem, dtype: DType, backend: Backend, forced: Tier | None) -> bool:
    fits = 2 <= len(problem.inputs) <= FEW_TENSORS and len(problem.sizes) <= len(ascii_letters)
    return fits and backend is HOST and dtype.kind in "fc" and forced in (None, "loop")


def turns(problem: Problem, dtype: DType) -> int:
    return math.prod(problem.sizes) * (4 if dtype.kind == "c" else 1)


class Loop:
    """It serves any sizes."""

    def __init__(self, problem: Problem, dtype: DType) -> None:
        *terms, output = (
            "".join([ascii_letters[index] for index in term])
            for term in (*problem.inputs, problem.output)
        )
        self.subscripts, self.dtype = f"{','.join(terms)}->{output}", dtype

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        """The one output, in a list as a launch gives it."""
        result = np.einsum(self.subscripts, *arrays, dtype=self.dtype, casting="same_kind")
        return [np.asarray(result)]
