"""The local problems of a Born machine. `vectors` are the samples' messages on a tensor's legs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import tngraph as tg
from tngraph.linalg import dot

_STRIDES = np.array([0.0, 0.5, 1, 1.6, 3, 8, 30, 200])  # in Newton steps
_TINY = 1e-30


def improved(
    tensor: tg.Tensor, vectors: Sequence[tg.Tensor], weights: tg.Tensor, steps: int
) -> tuple[tg.Tensor, float]:
    """Lower |tensor|^2 - mean ln amplitude^2, whose minimum has norm 1, by conjugate gradients.

    Amplitudes are linear along a direction, so many strides are tried for the price of one.
    Returns the tensor, normalised, and the loss, without the vectors' scales.
    """
    backend, dtype, w = tensor.backend, tensor.dtype, weights.data
    amplitudes_of = tg.bind(tensor, *vectors, output=[tg.SAMPLE])
    sum_of_rows = tg.bind(weights, *vectors, output=tensor.indices)
    point = tensor.data / tensor.norm()
    amplitudes, directions = amplitudes_of(point), tg.linalg.Directions()
    for _ in range(steps):
        inverses = amplitudes / (amplitudes * amplitudes + _TINY**0.5)
        downhill = sum_of_rows(w * inverses) - point
        change = amplitudes_of(direction := directions.after(downhill))
        ratios, length = change * inverses, dot(direction, direction)
        strides = _STRIDES * (dot(downhill, direction) / (length + dot(w * ratios, ratios) + _TINY))
        tried = amplitudes + backend.from_host(strides[:, None].astype(dtype)) * change
        norms = 1 + strides * (2 * dot(point, direction) + strides * length)
        means = backend.to_host(backend.xp.log(tried * tried + _TINY) @ w)
        # A stride that nearly cancels the tensor leaves only rounding errors.
        losses = np.where(norms > 1e-4, np.log(norms.clip(_TINY)) - means, np.inf)
        best = int(losses.argmin())
        scale = float(norms[best]) ** -0.5
        point, amplitudes = (point + float(strides[best]) * direction) * scale, tried[best] * scale
        if losses[0] - losses[best] < 1e-6:
            break
    return tg.Tensor(point, tensor.indices), float(losses[best])


def least_informative(
    tensor: tg.Tensor,
    vectors: Sequence[tg.Tensor],
    weights: tg.Tensor,
    groupings: Sequence[tuple[Any, ...]],
    margin: float,
) -> tuple[Any, ...]:
    """The grouping whose two sides share the least information; the first, within the margin.

    That is the mean of ln p(a, b) - ln p(a) - ln p(b), whose first term is the same for all.
    """
    on, log = dict(zip(tensor.indices, vectors, strict=True)), tensor.backend.xp.log

    def surprise(side: Sequence[Any], rest: Sequence[Any]) -> float:
        open_ = tg.contract(tensor, *[on[leg] for leg in side], output=(*rest, tg.SAMPLE))
        return -dot(log(tg.contract(open_, open_, output=[tg.SAMPLE]).data + _TINY), weights.data)

    costs: list[float] = []
    for side in groupings:
        rest = [leg for leg in on if leg not in side]
        costs.append(surprise(side, rest) + surprise(rest, side) + margin * bool(costs))
    return groupings[int(np.argmin(costs))]
