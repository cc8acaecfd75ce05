"""What Python hands to the compiled loops of `sandwich`."""

from typing import NamedTuple

import numpy as np

from tngraph.sectors.records import record

CHANNEL = record("sector first stop")
"""Its sector, and its range of hops."""
HOP = record("bra ket sum")
"""Between two states of the site, as ranks. On the bond it has a multiple of this sum."""
SOURCE = record("sector place")
"""A channel of the message: its sector, and its number in that."""
STRIP = record("sector offset size twist sign")
"""The rows, or columns, of a matrix that have one state of the site: their sector of the bond, or
-1 if there are none. `twist` is -1 if that is odd. Their entries are stored times `sign`."""


class Terms(NamedTuple):
    """A core, as the hops of each of its outgoing channels."""

    channels: np.ndarray
    hops: np.ndarray
    factors: np.ndarray
    starts: np.ndarray
    """Of each sum of the message's channels, in the next two, and the end of the last."""
    sources: np.ndarray
    weights: np.ndarray
    """That of a sum of one channel is 1."""


class Operators(NamedTuple):
    """For each hop, a factor times an operator on the bond."""

    channels: np.ndarray
    hops: np.ndarray
    addresses: np.ndarray
    """0 for the identity."""
    factors: np.ndarray
    offsets: np.ndarray
    """From such an address, of the block [ket, bra] of each pair of the bond's sectors."""


def empty_terms(dtype: np.dtype[np.generic]) -> Terms:
    return Terms(*[np.empty(0, kind) for kind in (CHANNEL, HOP, dtype, np.int64, SOURCE, dtype)])


def empty_operators(dtype: np.dtype[np.generic]) -> Operators:
    channels, hops, factors = empty_terms(dtype)[:3]
    return Operators(channels, hops, np.empty(0, np.int64), factors, np.empty((0, 0), np.int64))
