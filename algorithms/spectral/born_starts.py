"""The points from which a uniform Born machine descends."""

import math
from collections.abc import Callable, Iterator

import numpy as np

import tngraph as tg
from tngraph.algorithms.observations import FEW_ROWS
from tngraph.algorithms.spectral.born_likelihood import Pieces, Weights
from tngraph.algorithms.spectral.hankel import Hankel

_BASIS, _VOCABULARY_BASIS = 300, 1000
_LEAST_NOISE = 1e-4  # without any, a finite language's automaton has no weight at greater lengths
_MOST_LONE_SHARE = 0.1  # of a vocabulary's observations, whose strings occur once
_MOST_STATES, _MOST_ENTRIES = 128, 2**18  # of a vocabulary's automaton


def is_vocabulary(pieces: Pieces) -> bool:
    """Whether there are a few strings, which come again and again."""
    lone = np.count_nonzero(pieces.counts == 1)
    is_short = len(pieces.counts) <= FEW_ROWS and not pieces.cuts.any()
    return bool(is_short and lone <= _MOST_LONE_SHARE * pieces.counts.sum())


def memorised(
    pieces: Pieces, symbols: int, bond: int, may_grow: bool, random: np.random.Generator
) -> np.ndarray:
    """The automaton whose squared values are the strings' weights, as nearly as the bond allows.
    It `may_grow` past that only to be exact, since a long descent there would be slow."""
    most = max(bond, min(_MOST_STATES, math.isqrt(_MOST_ENTRIES // symbols))) if may_grow else bond
    amplitudes, longest = np.sqrt(pieces.weights), max(pieces.strings.lengths.max(), 1)
    hankel = Hankel(pieces.strings, amplitudes, symbols, "string", _VOCABULARY_BASIS, longest)
    start, core, final = hankel.weights(_VOCABULARY_BASIS, most + 1, tg.get_backend("numpy"))
    is_exact = len(start) <= most
    point = _truncated(start, core, final, most if is_exact else bond)
    # Truncation drops whole strings, and a descent finds them again only from some noise.
    noise = _LEAST_NOISE if is_exact else 0.15 / bond**0.5
    return np.asarray(point + noise * random.standard_normal(len(point)))


def spectral(
    pieces: Pieces,
    symbols: int,
    bond: int,
    loss: Callable[[np.ndarray], float],
    random: np.random.Generator,
) -> Iterator[np.ndarray]:
    """The least rank that is nearly the best. Strings of one length may give none."""
    half = max((pieces.strings.lengths.max() - 1) // 2, 1)
    hankel = Hankel(pieces.strings, pieces.weights, symbols, "string", _BASIS, half)
    if not hankel.block(_BASIS).count_nonzero():
        return
    start, core, final = hankel.weights(_BASIS, bond, tg.get_backend("numpy"))
    points = [_truncated(start, core, final, rank) for rank in range(1, len(start) + 1)]
    points = [point + _LEAST_NOISE * random.standard_normal(len(point)) for point in points]
    losses = np.array([loss(point) for point in points])
    yield points[int(np.argmax(losses <= losses.min() + 0.01 * abs(losses.min())))]


def near_identity(symbols: int, bond: int, random: np.random.Generator) -> np.ndarray:
    noise = 0.1 / bond**0.5 * random.standard_normal((symbols, bond, bond))
    return _point(np.eye(bond)[0], np.eye(bond) + noise, np.eye(bond)[0])


def near_independent(frequencies: np.ndarray, bond: int, random: np.random.Generator) -> np.ndarray:
    """One state, with noise in the others."""
    first = np.eye(bond)[0]
    noise = 0.1 / bond**0.5 * random.standard_normal((len(frequencies), bond, bond))
    matrices = np.sqrt(frequencies)[:, None, None] * (np.outer(first, first) + noise)
    return _point(first, matrices, first)


def _truncated(start: np.ndarray, core: np.ndarray, final: np.ndarray, rank: int) -> np.ndarray:
    return _point(start[:rank], core[:rank, :, :rank].swapaxes(0, 1), final[:rank])


def _point(start: np.ndarray, matrices: np.ndarray, final: np.ndarray) -> np.ndarray:
    start, matrices, final = (a / (np.linalg.norm(a) or 1) for a in (start, matrices, final))
    matrices = matrices * (len(matrices) * len(start)) ** 0.5
    return Weights(np.stack([start, start]), matrices, np.stack([final, final])).point()
