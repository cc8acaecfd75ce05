"""Training of all the tensors at once, by Adam on batches, through the engine's reverse pass."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import tngraph as tg
from tngraph.algorithms.adam import Adam
from tngraph.algorithms.supervised.losses import Objective
from tngraph.algorithms.supervised.weights import LABEL

_BATCH, _RATE = 128, 0.1
_DROPOUT, _MANY_SITES = 0.1, 100


def epochs(
    tree: tg.Tree,
    encode: Callable[[np.ndarray], np.ndarray],
    objective: Objective,
    count: int,
    alpha: float,
    dropout: float | None,
    random: np.random.Generator,
) -> Iterator[tuple[tg.Tree, float]]:
    """After each pass over the samples, the tree and its mean loss on the way.

    `encode` gives the vectors of the samples with these numbers. `alpha` pulls the tensors back
    towards their start. Without a `dropout`, a classifier of many sites has some after its first
    pass, in which it cannot overfit.
    """
    tree = tree.rooted(tree.above[LABEL])
    backend, samples = tree.backend, objective.targets.shape[1]
    size = min(_BATCH, max(samples // 8, 1))
    batches, some = samples // size, encode(random.permutation(samples)[:1000])
    # Adam treats each entry alone, so it is given features that are uncorrelated.
    powers, axes = np.linalg.eigh(some @ some.mT / some.shape[2])
    turn, tree = np.ascontiguousarray(axes.mT), _turned(tree, axes)
    leaves = [tg.Tensor(own[:, :size], (site, tg.SAMPLE)) for site, own in enumerate(some)]
    network = tg.Network(
        [*tree.tensors, *(leaf.to(backend) for leaf in leaves)], (LABEL, tg.SAMPLE)
    )
    program = network.plan(runs=min(count * batches, 300)).compile(tree.dtype, backend)
    arrays, decay = [tensor.data for tensor in tree.tensors], alpha / objective.total
    adam = Adam(arrays, _rates(tree, powers), count * batches, decay)
    if objective.weights is not None:
        objective = objective._replace(weights=objective.weights / objective.weights.mean())
    cores, unit = range(len(tree.tensors)), 2.0**tree.exponent
    # Each batch takes a window of one mask, in its own order of samples.
    hides = bool(dropout)
    if dropout is None:
        dropout = _DROPOUT if objective.heads and len(some) >= _MANY_SITES else 0.0
    mask = (random.random((*powers.shape, 8 * size)) >= dropout) / (1 - dropout)
    mask = mask.astype(tree.dtype)
    mask[:, -1] = 1  # the constant
    while True:
        total = 0.0
        for rows in random.permutation(samples)[: batches * size].reshape(batches, size):
            vectors, offset = turn @ encode(rows), random.integers(7 * size)
            if hides:
                vectors *= mask[..., offset : offset + size]
            arrays = [*adam.arrays, *backend.from_host(vectors)]
            with np.errstate(all="ignore"):  # Adam steps back from an overflow
                scores = program(*arrays) * unit
                at = objective.at(rows).to(backend, tree.dtype).loss(scores)
                total += (value := at.value() / size)
                # A product of many factors has outliers, which must not steer a whole batch.
                cotangent = at.gradient / (backend.xp.amax(abs(scores), 0) / 20).clip(1, None)
                adam.step(program.gradients(*arrays, cotangent=cotangent, of=cores), value)
        hides = bool(dropout)
        found = tree.with_arrays(adam.result(), tree.exponent)
        yield _turned(found, turn), total / batches if math.isfinite(total) else adam.loss


def _turned(tree: tg.Tree, axes: np.ndarray) -> tg.Tree:
    """With each site's leg multiplied by its matrix."""
    return tree.apply(dict(enumerate(axes.mT)))


def _rates(tree: tg.Tree, powers: np.ndarray) -> list[Any]:
    """Steps that change the scores alike, whatever the tree's size and the features' scales."""
    floored = powers.clip(max(powers[:, -2:][:, 0].mean(), 1e-9 * powers.max(), 1e-30))
    shares = np.sqrt(powers.clip(0) / floored).sum(1, keepdims=True).clip(1)
    on_sites: dict[Any, np.ndarray] = dict(enumerate((floored * shares) ** -0.5))
    rates = []
    for tensor, up in zip(tree.tensors, tree.up, strict=True):
        parts = [
            np.ones(size) if leg in (up, LABEL) else on_sites.get(leg, np.full(size, size**-0.5))
            for leg, size in tensor.sizes.items()
        ]
        rates.append(math.prod(np.ix_(*parts)) * _RATE / math.sqrt(len(tree.tensors)))
    return rates
