"""Alternating least squares on the known entries of a tensor.

The plain method mostly stalls, since a few entries of a tensor of low rank are far larger than the
rest. So each site's states are scaled alike, entries of high leverage count for less, and a penalty
that falls with the residual suppresses each bond's weak directions.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.observations import Observations
from tngraph.algorithms.supervised.hats import Tabular
from tngraph.algorithms.supervised.training import Task
from tngraph.algorithms.supervised.weights import LABEL

_LEVERAGE = 30.0  # an entry of the mean leverage counts so many times less than one of none
_LEAST_RESIDUAL, _LEAST_RIDGE = 1e-22, 1e-12  # which keep the systems regular
_MOST_VOLUME = 1e100


class _Groups(NamedTuple):
    """The entries, sorted by their states on the sites of one node."""

    order: np.ndarray
    states: np.ndarray
    """Those that occur, as flat indices."""
    runs: list[slice]


class Entries:
    """The label is one more site. The values and the tree are scaled so that entries are near 1."""

    def __init__(self, task: Task, training: Observations, offsets: np.ndarray) -> None:
        assert isinstance(task.features, Tabular)
        self.features, self.generator, outputs = task.features, task.random, len(offsets)
        sizes = [axis.unknown for axis in self.features.axes_]
        self.dims: dict[Hashable, int] = {**dict(enumerate(sizes)), LABEL: outputs}
        self.volume = math.prod(map(float, self.dims.values()))
        """The number of all the entries, which is about the tensor's squared norm."""
        if self.volume > _MOST_VOLUME:
            raise ValueError(f"solver='als' cannot complete a tensor of {len(sizes)} columns")
        is_known = (task.rows[training.rows] < sizes).all(1)  # a warm start may meet new values
        training = Observations._make(part[is_known] for part in training)
        places = np.tile(task.rows[training.rows].T.astype(np.intp), outputs)
        self.points = dict(
            zip(self.dims, [*places, np.arange(outputs).repeat(is_known.sum())], strict=True)
        )
        self.weights = np.tile(task.weights_of(training), outputs)
        self.values = (task.objective_of(training).targets + offsets[:, None]).ravel()
        self.mean_square = float(np.average(self.values**2, weights=self.weights))
        self.scales = self._equilibrate()
        self._groups: dict[tuple[Hashable, ...], _Groups] = {}

    @property
    def loss(self) -> float:
        """About the mean loss of a row, in the targets' units."""
        return self.error**2 * self.mean_square * self.dims[LABEL] / 2

    def relative_error(self, loss: float) -> float:
        """That goes with a row's mean loss."""
        return math.sqrt(2 * loss / self.dims[LABEL] / (self.mean_square or 1.0))

    def random(self, shape: tg.Topology, bond: int, size: float) -> tg.Tree:
        """With entries of about that size, half of which is a constant."""
        noise = tg.Tree.random(self.dims, bond, shape, seed=self.generator)
        ones = tg.Tree.product({site: np.ones(n) for site, n in self.dims.items()}, shape)
        return (noise + ones.normalised()).compress(bond)[0] * (size * math.sqrt(self.volume / 2))

    def to_weights(self, tree: tg.Tree) -> tg.Tree:
        """As the weights of the features' vectors."""
        matrices = [*self.features.converters(), np.eye(self.dims[LABEL])]
        pairs = zip(self.scales.items(), matrices, strict=True)
        return _mapped(tree, {site: m[:, : len(scales)] * scales for (site, scales), m in pairs})

    def from_weights(self, tree: tg.Tree) -> tg.Tree:
        columns, states = self.features.shares.shape
        vectors = self.features.vectors(np.arange(states)[:, None].repeat(columns, 1))
        pairs = zip(self.scales.items(), [*vectors, np.eye(self.dims[LABEL])], strict=True)
        return _mapped(
            tree, {site: (m[:, : len(scales)] / scales).T for (site, scales), m in pairs}
        )

    def begin(self, tree: tg.Tree, error: float) -> None:
        """Let the next sweeps change a copy of this tree, whose relative error is about that."""
        self.tree, self.error = tree.canonical().copy(), error
        self._messages = tg.sample_messages(self.tree, self._one_hot, len(self.values))

    def sweep(self, alpha: float) -> None:
        """`alpha` is a penalty on the mean square of all the tensor's entries."""
        for block in tg.sweep(self.tree, 1):
            sites = tuple(leg for leg in block.tensor.indices if leg in self.dims)
            bonds = [leg for leg in block.tensor.indices if leg not in self.dims]
            unit = 2.0**self.tree.exponent
            core = block.tensor.transpose([*sites, *bonds]).data * unit
            penalty = self._penalty(core, len(sites))
            penalty += np.eye(len(penalty)) * (alpha + _LEAST_RIDGE) / self.volume
            solved = self._solved(sites, self._messages.into(bonds), penalty)
            block.commit(tg.Tensor(solved.reshape(core.shape) / unit, [*sites, *bonds]))

    def _solved(
        self, sites: tuple[Hashable, ...], incoming: Sequence[tg.Vectors], penalty: np.ndarray
    ) -> np.ndarray:
        """Of (states, bonds): each state of the node's sites has its own small system."""
        order, states, runs = self._grouped(sites)
        vectors = [message.tensor.data.take(order, 1) for message in incoming]
        logs = sum((message.log_scale for message in incoming), np.zeros(len(order)))
        scales = np.exp(logs[order])
        leverages = math.prod([np.einsum("ij,ij->j", v, v) for v in vectors], start=scales**2)
        trust = 1 / (1 + _LEVERAGE * leverages / (leverages.mean() or 1.0))
        roots = np.sqrt(self.weights[order] * trust / trust.mean())
        design = reduce(_row_products, vectors, (scales * roots)[None])
        wanted = self.values[order] * roots
        grams = np.array([design[:, run] @ design[:, run].T for run in runs])
        sums = np.array([design[:, run] @ wanted[run] for run in runs])
        # In proportion, so that a state with fewer entries than unknowns survives rounding.
        grams *= 1 + _LEAST_RIDGE * np.eye(len(design))
        found = np.linalg.solve(grams + penalty, sums[..., None])[..., 0]
        fitted = np.concatenate([x @ design[:, run] for x, run in zip(found, runs, strict=True)])
        self.error = float(np.linalg.norm(fitted - wanted) / np.sqrt(self.weights.sum()))
        solved = np.zeros((math.prod(self.dims[site] for site in sites), len(design)))
        solved[states] = found
        return solved

    def _penalty(self, core: np.ndarray, sites: int) -> np.ndarray:
        """Each bond's directions are as costly as their singular values are small."""
        sizes, residual = core.shape[sites:], max(self.error**2, _LEAST_RESIDUAL)
        penalty = np.zeros((math.prod(sizes),) * 2)
        for at, size in enumerate(sizes):
            unfolded = np.moveaxis(core, sites + at, 0).reshape(size, -1)
            squares, axes = np.linalg.eigh(unfolded @ unfolded.T)
            costs = residual * unfolded.shape[1] / (squares.clip(0) + residual * self.volume)
            before, after = np.eye(math.prod(sizes[:at])), np.eye(math.prod(sizes[at + 1 :]))
            penalty += np.kron(np.kron(before, axes * costs @ axes.T), after)
        return penalty

    def _equilibrate(self) -> dict[Hashable, np.ndarray]:
        """Divide the values by a factor for each state, which changes no rank."""
        scales = {site: np.ones(size) for site, size in self.dims.items()}
        roots = np.sqrt(abs(self.values))
        for site in [*self.dims] * 3:
            own, usual = self.points[site], roots.mean() or 1.0
            # As if each state had one more entry, of the usual size.
            sums = np.bincount(own, roots, self.dims[site]) + usual
            factors = sums / (np.bincount(own, minlength=self.dims[site]) + 1)
            roots /= factors[own]
            scales[site] *= factors**2
        unit = math.sqrt((roots**4).mean()) or 1.0
        scales[LABEL] *= unit
        self.values = np.sign(self.values) * roots**2 / unit
        return scales

    def _one_hot(self, site: Hashable) -> np.ndarray:
        return np.eye(self.dims[site]).take(self.points[site], 1)

    def _grouped(self, sites: tuple[Hashable, ...]) -> _Groups:
        if sites not in self._groups:
            flat = np.zeros(len(self.values), np.intp)
            for site in sites:
                flat = flat * self.dims[site] + self.points[site]
            order = np.argsort(flat, kind="stable")
            states, starts = np.unique(flat[order], return_index=True)
            runs = list(map(slice, starts, [*starts[1:], len(flat)]))
            self._groups[sites] = _Groups(order, states, runs)
        return self._groups[sites]


def _row_products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first[:, None] * second).reshape(-1, first.shape[1])  # type: ignore[no-any-return]


def _mapped(tree: tg.Tree, matrices: Mapping[Hashable, np.ndarray]) -> tg.Tree:
    """With each site's leg multiplied by a matrix, which may change its size."""
    tensors = list(tree.tensors)
    for site, matrix in matrices.items():
        old, factor = tensors[tree.above[site]], tg.Tensor(matrix, (site, (site,)))
        renamed = old.rename({site: (site,)})
        tensors[tree.above[site]] = tg.contract(renamed, factor, output=old.indices)
    return tg.Tree(tensors, tree.sites, tree.centre, tree.exponent)
