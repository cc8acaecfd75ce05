"""The largest product of a network's entries, and the assignment that gives it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tngraph.backends import HOST, Array, Backend, ranges
from tngraph.graph.graph import Graph
from tngraph.graph.planning import chosen_plan
from tngraph.graph.tensor import Index
from tngraph.runtime import max_product
from tngraph.support.results import Result


class _BestFields(NamedTuple):
    log_value: float
    """The natural logarithm of the largest product."""
    assignment: dict[Index, int]


class Best(_BestFields, Result):
    __slots__ = ()


def _are_weights(arrays: Sequence[Array], backend: Backend) -> bool:
    if any(backend.dtype(array).kind == "c" for array in arrays):
        return False
    finite = all(most < math.inf for _, most in ranges.all_extremes(arrays, backend))
    return finite and not ranges.any_negative(arrays, backend)


def solve(network: Graph, given: Any, memory: float | str | None) -> Best:
    if 0 in network.sizes.values():
        raise ValueError("an index has size 0, so there is no assignment")
    backend = network.backend
    if not _are_weights(network.arrays, backend):
        name = next(n for n, tensor in network.items() if not _are_weights([tensor.data], backend))
        raise ValueError(
            f"max-product needs finite, real entries >= 0, which tensor {name!r} lacks"
        )
    if given is None and network.output:
        network = Graph(network, (), network.exponent)
    plan = chosen_plan(network, given, memory, np.dtype(float), HOST)
    arrays = list(map(backend.readable, network.arrays))
    log_value, values = max_product.solve(plan, arrays)
    if log_value == -math.inf:
        raise ValueError("every product is zero, so no assignment is the best")
    labels = network.numbered[1]
    assignment = {labels[index]: value for index, value in values.items()}
    return Best(log_value + network.exponent * math.log(2), assignment)
