"""The product of some of a network's tensors, such that the network keeps its value.

The rest of the network may magnify any entry, so none may be lost, however small.
"""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from tngraph.backends import as_array, ranges
from tngraph.compiler.bounds import log2
from tngraph.graph import evaluation
from tngraph.graph.charged_evaluation import ChargedEvaluation
from tngraph.graph.graph import Graph, Name
from tngraph.graph.tensor import Index, Tensor


def product(network: Graph, names: Sequence[Name], kept: Sequence[Index]) -> tuple[Tensor, int]:
    """A tensor with the indices `kept`, and the power of two that was taken out of it."""
    tensors = {name: network[name] for name in names}
    if network.is_whole and not network.exponent:
        if network.dtype != bool:  # so booleans count their terms
            tensors = {n: t.to(dtype="uint8") if t.dtype == bool else t for n, t in tensors.items()}
        try:
            return evaluation.value(Graph(tensors, kept)), 0
        except OverflowError as error:
            if ranges.any_negative(network.arrays, network.backend):
                raise OverflowError(
                    f"the product of {names} is past 64 bits, and in floating point its terms "
                    "might not cancel as they should. Convert the network to accept that"
                ) from error
    dtype = evaluation.floating(network.dtype)
    part = Graph({name: tensor.to(dtype=dtype) for name, tensor in tensors.items()}, kept)
    if part.is_charged:
        return ChargedEvaluation(part).whole()
    with suppress(OverflowError):
        plain = evaluation.value(part)
        if dtype == np.float16 or _is_intact(plain, part):
            return plain, 0
    return _over_the_whole_range(part)


def _is_intact(result: Tensor, part: Graph) -> bool:
    """Whether it plainly has no entry that underflowed."""
    backend, floor = part.backend, np.finfo(part.dtype).minexp
    if 0 in part.sizes.values():
        return True
    least = ranges.extremes(result.data, backend)[0]
    if log2(least) > floor and not ranges.has_zero(result.data, backend):
        return True
    factors = ranges.all_extremes(part.arrays, backend)
    return sum(log2(least) for least, _ in factors) > floor


def _over_the_whole_range(part: Graph) -> tuple[Tensor, int]:
    backend, limits = part.backend, np.finfo(part.dtype)
    sizes = [Tensor(as_array(abs(backend.detached(t.data))), t.indices) for t in part.values()]
    _, log_scale = evaluation.Evaluation(Graph(sizes, part.output), None, None).scaled()
    # With the largest sum of terms just under the greatest float, the smallest has most room.
    exponent = round(log_scale / math.log(2)) - (limits.maxexp - 2)
    sums = evaluation.value(Graph(sizes, part.output, -exponent))
    has_terms = evaluation.value(Graph([size.to(dtype=bool) for size in sizes], part.output))
    lost = has_terms.data & (sums.data < float(limits.tiny))
    if part.dtype != np.float16 and ranges.extremes(as_array(lost), backend)[1]:
        raise OverflowError(
            f"the entries of the product of {tuple(part)} span more than {part.dtype} can hold"
        )
    least, most = ranges.extremes(sums.data, backend)
    if not most:
        return evaluation.value(part), 0
    exponent += math.floor((log2(least) + log2(most)) / 2)  # as much room above as below
    return evaluation.value(Graph(part, part.output, -exponent)), exponent
