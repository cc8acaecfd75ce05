"""Reads a sparse core as hops: each takes one state of its site to another, in one channel."""

from functools import lru_cache

import numpy as np

from tngraph.backends import DType
from tngraph.sectors.sandwich_records import CHANNEL, HOP, SOURCE, Terms
from tngraph.sectors.space import Space
from tngraph.sectors.sparse import Sparse, equal_keys, runs

_SCATTER = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9], np.uint64)


def terms_of(core: Sparse, identity: int | None, dtype: DType) -> Terms:
    """Its legs are the outgoing channel, the site's ket and bra, and any incoming channel.

    The incoming `identity` is kept out of sums, since it needs no product.
    """
    outgoing, site, _, *rest = core.spaces
    channel, (bra, ket) = core.states[:, 0], site.ranks[core.states[:, 1:3].T]
    values, source = core.values, core.states[:, 3] if rest else np.zeros(len(channel), np.int64)
    if rest and rest[0].is_fermionic:  # the site's bra passes the message, and a ket meets a bra
        is_negated = core.odd(3) & (core.odd(2) ^ (not rest[0].is_dual))
        values = np.where(is_negated, -values, values)
    keys = 2 * ((channel * site.size + bra) * site.size + ket) + (source == identity)
    order = np.lexsort((source, keys))
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    leaders, counts = order[firsts], np.diff(firsts, append=len(keys))

    # A matrix with several entries gives as many hops, whose sums differ by a factor at most.
    factors = _largest(values[order], firsts, counts)
    weights = (values[order] / np.repeat(factors, counts)).astype(dtype)
    sum_of_hop, distinct = equal_keys(_digests(source[order], weights, firsts))
    entries = runs(counts, distinct)[1]

    hops = np.empty(len(firsts), HOP)
    hops["bra"], hops["ket"], hops["sum"] = bra[leaders], ket[leaders], sum_of_hop
    channels = _channels(outgoing, np.searchsorted(channel[leaders], np.arange(outgoing.size + 1)))
    sources = _sources(rest[0])[source[order[entries]]] if rest else np.zeros(len(entries), SOURCE)
    starts = np.append(0, counts[distinct].cumsum())
    return Terms(channels, hops, factors.astype(dtype), starts, sources, weights[entries])


@lru_cache(256)
def passing(space: Space, dtype: DType) -> Terms:
    """For a side with no site: each channel of the message goes on as it is."""
    numbers, ones = np.arange(space.size + 1), np.ones(space.size, dtype)
    hops = np.zeros(space.size, HOP)
    hops["sum"] = numbers[:-1]
    return Terms(_channels(space, numbers), hops, ones, numbers, _sources(space), ones)


def _largest(values: np.ndarray, firsts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Of each run: its magnitude, with the phase of the run's first value."""
    if not len(values):
        return values
    sizes = abs(values)
    scaled = values[firsts] / sizes[firsts] * np.maximum.reduceat(sizes, firsts)
    return np.asarray(np.where(counts == 1, values[firsts], scaled))


def _digests(sources: np.ndarray, weights: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """Two words for each run, in which equal runs agree, and no others by chance."""
    if not len(firsts):
        return np.zeros((0, 2), np.uint64)
    words = (sources.astype(np.uint64)[:, None] + 1) * _SCATTER
    for part in (weights.real, weights.imag) if weights.dtype.kind == "c" else (weights,):
        words ^= (part + 0.0).astype(float).view(np.uint64)[:, None]
        for _ in range(2):
            words = (words ^ words >> 31) * _SCATTER
    return np.add.reduceat(words ^ words >> 29, firsts)


def _sources(space: Space) -> np.ndarray:
    sources, sizes = np.empty(space.size, SOURCE), space.sectors[:, 1]
    sources["sector"] = space.sector_of
    sources["place"] = np.arange(space.size) - (sizes.cumsum() - sizes)[space.sector_of]
    return sources


def _channels(space: Space, starts: np.ndarray) -> np.ndarray:
    channels = np.empty(space.size, CHANNEL)
    channels["sector"], channels["first"], channels["stop"] = (
        space.sector_of,
        starts[:-1],
        starts[1:],
    )
    return channels
