"""The tree of weights: how it starts, and the scores that it gives."""

import math
from collections.abc import Iterator
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

import tngraph as tg

if TYPE_CHECKING:  # `learn_rnn` needs this module, and must not wait for scikit-learn
    from tngraph.algorithms.supervised.feature_map import Features

LABEL = "label"
"""The site whose values are the classes or outputs."""
_NOISE, _LN2 = 0.3, math.log(2)
_CHUNK_ENTRIES, _CHUNK_ROWS = 2**23, 4096


def start(
    shape: tg.Topology, vectors: np.ndarray, outputs: int, bond: int, random: np.random.Generator
) -> tg.Tree:
    """Each bond carries a constant, and random sums of the features behind it.

    So the scores are of order 1 at any length, and nearly linear in the features.
    """
    centre = shape.middle()
    constants, variations = _directions(vectors)
    sizes: dict[Any, Any] = {LABEL: outputs, **dict.fromkeys(shape.sites, vectors.shape[1])}
    tensors = [tg.Tensor(0.0)] * len(shape.nodes)
    for node, up in reversed(shape.downwards(centre)):
        legs: list[Any] = [leg for leg in shape.nodes[node] if leg is not up]
        if up is not None:
            sizes[up] = min(bond, math.prod([sizes[leg] for leg in legs]))
        width = sizes[up or LABEL]
        ones = [np.eye(sizes[i])[0] if isinstance(i, tg.Bond) else constants[i] for i in legs]
        array = reduce(np.multiply.outer, [*ones, np.eye(width)[0] * (up is not None)])
        for at, leg in enumerate(legs):
            mixing = random.standard_normal((sizes[leg], width))
            if isinstance(leg, tg.Bond):
                side = max(mixing.shape) - 1
                rotation = np.linalg.qr(random.standard_normal((side, side)))[0]
                mixing = np.pad(rotation, (1, 0))[: sizes[leg], :width]
            else:
                mixing = _NOISE * variations[leg] @ mixing * (np.arange(width) > 0)
            parts = [*ones[:at], mixing, *ones[at + 1 :]]
            term = np.moveaxis(reduce(np.multiply.outer, parts), at + 1, -1)
            array = array + term * (1 if up else 0.1)
        tensors[node] = tg.Tensor(array, (*legs, up or LABEL))
    return tg.Tree(tensors, (*shape.sites, LABEL), centre)


def _directions(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each site, the weights that come nearest to the constant 1, and a map of any weights
    to those of mean zero, scaled so that all the sites' variances sum to about 1."""
    means = vectors.mean(2, dtype=float)
    gram = vectors.astype(float) @ vectors.mT / vectors.shape[2]
    ridge = 1e-2 * np.trace(gram, 0, 1, 2)[:, None, None] + 1e-30
    constants = np.linalg.solve(gram + ridge * np.eye(len(gram[0])), means[..., None])
    constants /= np.exp(np.log(abs(constants.mT @ vectors).clip(1e-3)).mean(2, keepdims=True))
    variance = np.trace(gram, 0, 1, 2).sum() - (means**2).sum()
    variations = np.eye(len(gram[0])) - constants * means[:, None]
    return constants[..., 0], variations / math.sqrt(max(variance, 1e-12))


def chunks(tree: tg.Tree, rows: int) -> Iterator[slice]:
    """Runs of rows whose vectors take little memory."""
    step = max(min(_CHUNK_ENTRIES // sum(tree.dims.values()), _CHUNK_ROWS), 1)
    return (slice(start, start + step) for start in range(0, rows, step))


def scores(tree: tg.Tree, features: "Features", rows: np.ndarray) -> np.ndarray:
    """Of (outputs, samples), from the rows as the features have read them."""
    tree = tree.rooted(tree.above[LABEL])
    parts = (features.vectors(rows[part], tree.dtype) for part in chunks(tree, len(rows)))
    return np.concatenate([_overlaps(tree, vectors) for vectors in parts], 1)


def _overlaps(tree: tg.Tree, vectors: np.ndarray) -> np.ndarray:
    given = tree.backend.from_host(vectors)
    messages = tg.sample_messages(tree, given.__getitem__, vectors.shape[2], LABEL)
    found, logs = tg.fold(tree, messages.leaf, messages.combine)
    logs = (logs if isinstance(logs, float) else tree.backend.to_host(logs)) + tree.exponent * _LN2
    return np.asarray(np.asarray(found) * np.exp(np.minimum(logs, 600)))
