"""Training of all the tensors at once, by Adam on batches, through the engine's reverse pass."""

import math
from collections.abc import Callable, Iterator

import numpy as np

import tngraph as tg
from tngraph.algorithms.adam import Adam
from tngraph.algorithms.supervised.losses import Loss
from tngraph.algorithms.supervised.weights import LABEL

BATCH = 128
RATE = 0.03
FEATURE = 1.0


def epochs(
    tree: tg.Tree,
    encode: Callable[[np.ndarray], np.ndarray],
    targets: np.ndarray,
    loss: Loss,
    count: int,
    random: np.random.Generator,
) -> Iterator[tuple[tg.Tree, float]]:
    """After each pass over the samples, the tree and its mean loss on the way.

    `encode` gives the vectors of the samples with these numbers.
    """
    backend, samples = tree.backend, targets.shape[1]
    size = min(BATCH, samples)
    first = backend.from_host(encode(np.arange(size)))
    leaves = [tg.Tensor(vectors, (site, tg.SAMPLE)) for site, vectors in enumerate(first)]
    network = tg.Network([*tree.tensors, *leaves], (LABEL, tg.SAMPLE))
    program = network.plan().compile(tree.dtype, backend)
    batches = samples // size
    adam = Adam(
        [tensor.data for tensor in tree.tensors],
        _rates(tree, encode(np.arange(min(samples, 2000)))),
        count * batches,
    )
    cores, unit = range(len(tree.tensors)), 2.0**tree.exponent
    while True:
        total = 0.0
        for rows in random.permutation(samples)[: batches * size].reshape(batches, size):
            arrays = (*adam.arrays, *backend.from_host(encode(rows)))
            at = loss(program(*arrays) * unit, backend.from_host(targets[:, rows]))
            adam.step(program.gradients(*arrays, cotangent=at.gradient, of=cores))
            total += at.value()
        tensors = [
            tg.Tensor(backend.copy(a), t.indices)
            for a, t in zip(adam.arrays, tree.tensors, strict=True)
        ]
        yield tg.Tree(tensors, tree.sites, tree.centre, tree.exponent), total / (batches * size)


def _rates(tree: tg.Tree, vectors: np.ndarray) -> list[np.ndarray]:
    """Steps that change the scores alike, whatever the tree's size and the features' scales."""
    rates = []
    rms = np.sqrt((vectors**2).mean(2))
    rms = np.maximum(rms, np.sqrt((rms**2).mean(0)))
    for tensor in tree.tensors:
        rate = np.full(tensor.shape, RATE / math.sqrt(len(tree.tensors)))
        for axis, (leg, size) in enumerate(tensor.sizes.items()):
            shape = [-1 if at == axis else 1 for at in range(rate.ndim)]
            if isinstance(leg, tg.Bond):
                rate /= size**0.5 if leg is not tree.up[tree.tensors.index(tensor)] else 1
            elif leg != LABEL:
                rate /= (rms[leg] ** FEATURE * size**0.5).reshape(shape)
        rates.append(rate)
    return rates
