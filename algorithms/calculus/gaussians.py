"""Sums of Gaussians of the wavenumber, on the sites of a spectrum."""

import numpy as np

import tngraph as tg
from tngraph.algorithms.calculus.digits import Cores, applied
from tngraph.algorithms.calculus.spectra import Torus
from tngraph.algorithms.cross.arithmetic import compressed

_TOL = 1e-14  # of each Gaussian, against the highest
_PER_OCTAVE = 16
_UNDERFLOW = 100  # past this exponent nothing is left, and subnormal numbers are slow
MULTIPLIER_ERROR = 1e-12  # of a sum of them, and of the transforms, against its largest value


def gaussians(like: tg.Tree, torus: Torus, times: np.ndarray, weights: np.ndarray) -> tg.Tree:
    """The sum of weights * exp(-times * (|k|**2 - least_decay)), on the topology of another tree.

    So the lowest mode keeps its size, and its accuracy, at any time.
    """
    tree = tg.Tree.product({site: [1.0] for site in like.sites}, like.topology)
    count, terms = len(torus.axes), np.eye(len(times))
    # The lowest digit of each frequency first holds the number of the term, the same for all.
    copies = [terms[:, :, None, None] * terms[:, None, None, :]] * count
    copies[0] = copies[0].sum(0, keepdims=True)
    copies[-1] = copies[-1].sum(-1, keepdims=True)
    tree = applied(tree, [torus.digits(axis)[0] for axis in torus.axes], copies)
    heights = weights ** (1 / count)
    for axis, wavenumber in enumerate(torus.wavenumbers):
        tree = applied(tree, torus.digits(axis), _family(torus, times * wavenumber**2, heights))
    return compressed(tree)


def _family(torus: Torus, rates: np.ndarray, heights: np.ndarray) -> Cores:
    """From the number of a term to its values at the frequencies, the lowest digit first.

    It is a cross interpolation that needs no search. A Gaussian is smooth in log k, so a few values
    of the higher digits in each octave stand for all.
    """
    lowest = int(not torus.periodic)
    terms, lows, cores = np.arange(len(rates)), np.zeros(len(rates)), []
    for bit in range(torus.bits):
        higher_bits = torus.bits - bit - 1
        # The highest digit is the sign.
        terms, lows = np.tile(terms, 2), np.append(lows, lows + 2**bit * (1 if higher_bits else -1))
        frequencies = lows[:, None] + 2.0 ** (bit + 1) * _spread(higher_bits)
        excess = np.maximum(frequencies**2 - lowest, 0)
        values = heights[terms, None] * np.exp(-np.minimum(rates[terms, None] * excess, _UNDERFLOW))
        found = tg.linalg.pivoted_lu(values, atol=_TOL * heights.max())
        core = found.left if higher_bits else values
        cores.append(core.reshape(2, -1, core.shape[1]).transpose(1, 0, 2)[:, :, None])
        terms, lows = terms[found.rows], lows[found.rows]
    return [cores[0].transpose(2, 1, 0, 3), *cores[1:]]


def _spread(bits: int) -> np.ndarray:
    """Some integers of so many bits, sign included, that are evenly spaced in the logarithm."""
    if not bits:
        return np.zeros(1)
    sizes = np.unique(np.rint(np.geomspace(1, 2.0 ** (bits - 1), _PER_OCTAVE * bits)))
    return np.concatenate([sizes - 1, -sizes])
