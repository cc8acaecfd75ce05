"""The low modes of a spectrum as an array, and back."""

from functools import reduce

import numpy as np

import tngraph as tg
from tngraph.algorithms.calculus.digits import Digit, applied, without
from tngraph.algorithms.calculus.spectra import Torus
from tngraph.algorithms.cross.fourier import TRANSFORM_TOL


def frequencies(size: int) -> np.ndarray:
    """Of a band of so many modes, in the order of `numpy.fft`."""
    return np.fft.ifftshift(np.arange(size) - size // 2)


def resized(modes: np.ndarray, size: int) -> np.ndarray:
    """A band without its highest modes, or with zeros for more."""
    shared = np.ix_(*[frequencies(min(size, len(modes)))] * modes.ndim)
    other = np.zeros([size] * modes.ndim, complex)
    other[shared] = modes[shared]
    return other


def values_of(modes: np.ndarray) -> np.ndarray:
    """At as many points, evenly spread over the torus."""
    return np.fft.ifftn(modes, norm="forward")


def band(torus: Torus, spectrum: tg.Tree, size: int) -> np.ndarray:
    """So many modes along each variable, with their phases at the lower bounds."""
    bits = (size - 1).bit_length()
    tree = without(_cut(torus, spectrum, bits), _beyond(torus, bits))
    array = tg.Tensor(tree.to_dense(), tree.sites).transpose(_within(torus, bits)).data
    return resized(array.reshape([2**bits] * len(torus.axes)) / _phases(torus, bits), size)


def band_limited(torus: Torus, spectrum: tg.Tree, bits: int) -> tg.Tree:
    """With zeros for all but 2**bits modes along each variable."""
    return _restored(torus, _cut(torus, spectrum, bits), bits)


def spectrum_of(torus: Torus, modes: np.ndarray, tol: float = TRANSFORM_TOL) -> tg.Tree:
    """The spectrum that has this `band`, and nothing else."""
    bits = (len(modes) - 1).bit_length()
    modes, sites = resized(modes, 2**bits), _within(torus, bits)
    tensor = tg.Tensor((modes * _phases(torus, bits)).reshape([2] * len(sites)), sites)
    short = type(torus.grid)(torus.grid.bounds, bits - (not torus.periodic))
    count, nodes = len(torus.axes), []
    for site, legs in enumerate(short.branches().nodes):
        scale, axis = divmod(site, count)
        top = [Digit(axis, -1)] * (scale == 0 and not torus.periodic)
        nodes.append([*top, Digit(axis, scale), *legs[1:]])
    tree = tg.Tree.from_dense(tensor, tg.Topology(nodes, sites), tol=tol)
    tensors = list(tree.tensors)
    for axis in torus.axes:  # each branch grows by sites of one value
        node = tree.above[torus.digits(axis)[bits - 1]]
        for digit in torus.digits(axis)[bits:]:
            bond, leaf = tg.Bond(), tensors[node]
            tensors[node] = tg.Tensor(leaf.data[..., None], [*leaf.indices, bond])
            node = len(tensors)
            tensors.append(tg.Tensor(np.ones((1, 1)), [bond, digit]))
    whole = tg.Tree(tensors, [*sites, *_beyond(torus, bits)], exponent=tree.exponent)
    return _restored(torus, whole, bits)


def _within(torus: Torus, bits: int) -> list[Digit]:
    """The sites of a band, in the order of its array."""
    return [digit for axis in torus.axes for digit in torus.digits(axis)[:bits][::-1]]


def _beyond(torus: Torus, bits: int) -> list[Digit]:
    return [digit for axis in torus.axes for digit in torus.digits(axis)[bits:]]


def _phases(torus: Torus, bits: int) -> np.ndarray:
    """That each mode gains from a lower bound to the first point."""
    turns = frequencies(2**bits) * torus.grid.midpoints / 2 ** (torus.bits + 1)
    return np.asarray(reduce(np.multiply.outer, [np.exp(2j * np.pi * turns)] * len(torus.axes)))


def _cut(torus: Torus, spectrum: tg.Tree, bits: int) -> tg.Tree:
    """With one value at each site beyond the band."""
    cores = [core.transpose(0, 2, 1, 3) for core in _sign_extension(torus.bits - bits)]
    for axis in torus.axes:
        spectrum = applied(spectrum, torus.digits(axis)[bits - 1 :], cores)
    return spectrum


def _restored(torus: Torus, tree: tg.Tree, bits: int) -> tg.Tree:
    for axis in torus.axes:
        tree = applied(tree, torus.digits(axis)[bits - 1 :], _sign_extension(torus.bits - bits))
    return tree


def _sign_extension(count: int) -> list[np.ndarray]:
    """Copies a frequency's highest digit, which is its sign, to so many higher ones."""
    copy = np.eye(2)[:, :, None] * np.eye(2)
    cores = [copy[None], *[copy[:, :, None]] * count]
    cores[-1] = cores[-1].sum(-1, keepdims=True)
    return cores
