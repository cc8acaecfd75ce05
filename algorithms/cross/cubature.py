"""The product of the variables' rules, summed through a cross interpolation, and its errors."""

import math
from typing import Any, NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.convergence import inner_runs
from tngraph.algorithms.cross.black_box import BlackBox
from tngraph.algorithms.cross.fibres import Fibres
from tngraph.algorithms.cross.integrand import InfiniteValue
from tngraph.algorithms.cross.interpolation import Cross, tci
from tngraph.algorithms.cross.panels import Panels

_CHECKED, _LEAST_CHECKED = 2**15, 200  # points between the nodes: in a plane, twice over; at least
_MOST_ENTRIES = 2**22  # of one node, at all of those points
_FEW_VARIABLES, _ALLOWANCES = 4, (130_000, 700_000, 2_000_000)  # evaluations, tried in turn
_LOST_BOND, _LOST_ERROR = 5, 1e-3  # a tree that is over both will not come right with more
_STANDARD_ERRORS = 3
_CROWDED = 3  # of the coordinates of a point, if it has many
_TINY = np.finfo(float).tiny


class Check(NamedTuple):
    """What random points between the nodes say of an interpolant."""

    error: float
    """Of its integral."""
    mass: float
    """The integral of the function's magnitude."""
    misses: np.ndarray
    """The points, with those that add most to the error first."""


class _Profiles:
    """A density of t in each panel. It has a step around each node, as wide as its weight."""

    def __init__(self, heights: np.ndarray, weights: np.ndarray) -> None:
        self.heights, self.weights, self.edges = heights, weights, weights.cumsum()[:-1]

    def drawn(self, rows: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """A t in each of these panels."""
        # With the panels end to end, both running sums reach a panel's row at its start.
        masses = np.append(0, (self.heights * self.weights).cumsum())
        places = np.append(0, np.tile(self.weights, len(self.heights)).cumsum())
        return np.asarray(np.interp(rows + uniform, masses, places) - rows).clip(0, 1)

    def density(self, rows: np.ndarray, t: np.ndarray) -> np.ndarray:
        return np.asarray(self.heights[rows, np.searchsorted(self.edges, t)])


class Cubature:
    """The grid of all the panels' nodes.

    The tree holds f times dx/dt, in which each panel has the same width. So its entries are large
    where there is much mass, and not merely where f is large, as it is at a singularity.
    """

    def __init__(self, fibres: Fibres, panels: Panels) -> None:
        """The panels are those of the fibres, but may have another rule."""
        self.f, self.panels, self.rule = fibres.f, panels, panels.rule
        x, slopes = panels.nodes
        self.x, self.offsets = x.ravel(), self.rule.order * panels.starts[:-1]
        self.dims = (self.rule.order * np.diff(panels.starts)).tolist()
        # With dx/dt as 1 at each variable's heaviest node, products of many stay in range.
        self.units = fibres.heaviest_slopes()[panels.variable, None]
        self.scales = (slopes / self.units).ravel()
        self.weights = self.units * self.rule.weights
        self._is_scaled = bool((self.scales != 1).any())
        self.size = math.prod(self.dims)
        wanted = max(_CHECKED // len(self.dims) ** 2, _LEAST_CHECKED)
        self.checks = int(min(wanted, self.f.room // 8))
        """How many evaluations `check` takes."""

    def _entries(self, points: np.ndarray) -> np.ndarray:
        places = points + self.offsets
        values = self.f(self.x.take(places))
        if self._is_scaled:
            values = _times(values, self.scales.take(places).prod(1))
            if not np.isfinite(values).all():
                raise InfiniteValue("the function overflows, with the weights of its nodes")
        return values

    def tabulate(self) -> tg.Tree:
        """The whole grid, as a tree of one node."""
        parts, step = [], _MOST_ENTRIES // (8 * len(self.dims))
        for start in range(0, self.size, step):
            positions = np.arange(start, min(start + step, self.size))
            parts.append(self._entries(np.transpose(np.unravel_index(positions, self.dims))))
        sites = range(len(self.dims))
        return tg.Tree([tg.Tensor(np.concatenate(parts).reshape(self.dims), sites)], sites)

    def interpolate(
        self, tol: float, places: np.ndarray, budget: float, options: dict[str, Any]
    ) -> Cross:
        """`places` are coordinates that must not be missed."""
        columns = [
            np.searchsorted(self.x[offset : offset + size], column)
            for offset, size, column in zip(self.offsets, self.dims, places.T, strict=True)
        ]
        above = np.transpose(columns)
        start = np.concatenate([above - 1, above]).clip(0, np.subtract(self.dims, 1))
        if options.get("start") is not None:
            start = np.vstack([start, options["start"]])
        settings: dict[str, Any] = {**options, "start": start}
        box = BlackBox(self._entries, self.dims)
        # With few variables, tci spends much of any budget on a search that `check` repeats.
        allowances = _ALLOWANCES if len(self.dims) <= _FEW_VARIABLES else ()
        with inner_runs():
            for allowed in [*(count for count in allowances if count < budget), budget]:
                left = max(allowed - len(box), 1)
                cross = tci(box, self.dims, tol, max_evaluations=left, **settings)
                is_lost = cross.tree.max_bond > _LOST_BOND and cross.error > _LOST_ERROR
                if cross.reason != "max_evaluations" or (is_lost and allowed > _ALLOWANCES[0]):
                    break
        return cross

    def value(self, tree: tg.Tree) -> Any:
        return tree.sum(
            {at: self.weights[rows].ravel() for at, rows in enumerate(self.panels.rows)}
        )

    def marginals(self, tree: tg.Tree, random: np.random.Generator) -> np.ndarray:
        """At each node, the integral over the other variables, as `Panels.errors` takes it.

        There are two: the second has its weights shaken, so that no symmetry cancels it.
        """
        shakes = random.uniform(0.5, 1.5, self.weights.shape)
        weights = np.stack(
            [self.weights, self.weights * shakes / (shakes @ self.rule.weights)[:, None]], -1
        )

        def leaf(site: int) -> tg.Tensor:
            return tg.Tensor(weights[self.panels.rows[site]].reshape(-1, 2), (site, tg.SAMPLE))

        def combine(node: int, incoming: list[tg.Tensor], leg: Any) -> tg.Tensor:
            return tg.contract(tree.tensors[node], *incoming, output=(leg, tg.SAMPLE))

        inwards = tg.Messages(tree, leaf, combine)
        outwards: dict[Any, tg.Tensor] = {}
        for node, up in tree.downwards():
            legs = tree.tensors[node].indices
            arriving = {leg: outwards[leg] if leg is up else inwards[leg] for leg in legs}
            for leg in legs:
                if leg is not up:
                    outwards[leg] = combine(node, [arriving[i] for i in legs if i != leg], leg)
        found = np.concatenate([outwards[site].data for site in range(len(self.dims))])
        return np.asarray(
            found.reshape(-1, self.rule.order, 2) * self.units[..., None] * 2.0**tree.exponent
        )

    def check(
        self, tree: tg.Tree, marginals: np.ndarray, depth: int, random: np.random.Generator
    ) -> Check:
        """Integrate the difference between f and the interpolant, by importance sampling.

        The points come within `depth` decades of the panels' ends.
        """
        width = max(tensor.data.size // max(tensor.shape) for tensor in tree.tensors)
        count = max(min(self.checks, _MOST_ENTRIES // width), 1)
        rows, t, log_density = self._drawn(count, marginals, depth, random)
        x, slopes = self.panels.at(rows, t)
        units = self.units[rows, 0]
        exact = _times(self.f(x, probing=True), (slopes / units).prod(1))
        importance = np.exp(np.log(units).sum(1) - log_density)
        gaps = np.nan_to_num(_times(exact - self._between_nodes(tree, rows, t), importance))
        mass = np.nan_to_num(_times(abs(exact), importance)).mean()
        largest = abs(gaps).max() or 1.0  # so that the squares stay in range
        error = (
            abs(gaps.mean()) + _STANDARD_ERRORS * largest * (gaps / largest).std() / len(x) ** 0.5
        )
        return Check(float(error), float(mass), x[np.argsort(-abs(gaps))])

    def _drawn(
        self, count: int, marginals: np.ndarray, depth: int, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each point's panels, its t in those, and the logarithm of its density.

        A third follow the marginals, even within a panel, or in many variables no point would meet
        the mass. A third choose panels by their width. The rest take all panels alike, and crowd
        towards their ends.
        """
        panels, first, last = self.panels, self.panels.starts[:-1], self.panels.starts[1:] - 1
        heights = np.nan_to_num(abs(marginals).sum(2)) + _TINY
        masses = heights @ self.rule.weights
        profiles = _Profiles(heights / masses[:, None], self.rule.weights)
        widths = panels.nodes[1][:, self.rule.order // 2]
        laws = [
            sizes / panels.totals(sizes)[panels.variable]
            for sizes in (masses, widths, np.ones(len(panels)))
        ]
        uniform, t = random.random((2, len(laws), -(-count // len(laws)), len(first)))
        # Each variable's shares add up to 1, so their running sum is its number at its start.
        uniform += np.arange(len(first))
        rows = np.concatenate(list(map(np.searchsorted, np.cumsum(laws, 1), uniform)))
        rows = rows.clip(first, last)
        t[0] = profiles.drawn(rows[: len(t[0])], t[0])
        t[-1] = _crowded(t[-1], depth, random)
        t = t.reshape(rows.shape)
        log_densities = np.log(laws)[:, rows].sum(2)
        log_densities[0] += np.log(profiles.density(rows, t)).sum(1)
        log_densities[-1] += np.log(_crowded_density(t, depth)).sum(1)
        return rows, t, np.logaddexp.reduce(log_densities) - np.log(len(laws))

    def _between_nodes(self, tree: tg.Tree, rows: np.ndarray, t: np.ndarray) -> np.ndarray:
        """The tree, continued by each panel's polynomial."""
        from scipy.sparse import csr_array

        count = len(t)
        bases, pointers = self.rule.lagrange(t.T), self.rule.order * np.arange(count + 1)
        nodes = (self.rule.order * rows - self.offsets).T[..., None] + np.arange(self.rule.order)

        def leaf(site: int) -> Any:
            parts = bases[site].ravel(), nodes[site].ravel(), pointers
            return csr_array(parts, shape=(count, self.dims[site]))

        def combine(node: int, incoming: list[Any], bond: Any) -> tg.Tensor:
            tensor = tree.tensors[node]
            legs = [leg for leg in tensor.indices if leg is not bond]
            given = dict(zip(legs, incoming, strict=True))
            sites = [leg for leg in legs if not isinstance(given[leg], tg.Tensor)]
            for site in sites[1:]:
                given[site] = tg.Tensor(given[site].toarray(), (tg.SAMPLE, site))
            if sites:  # its basis is sparse, which saves a factor of the number of panels
                rest = {leg: size for leg, size in tensor.sizes.items() if leg != sites[0]}
                product = given.pop(sites[0]) @ tensor.matrix(sites[:1])
                tensor = tg.Tensor(product.reshape(count, *rest.values()), (tg.SAMPLE, *rest))
            output = [tg.SAMPLE] if bond is None else [tg.SAMPLE, bond]
            return tg.contract(tensor, *given.values(), output=output)

        return np.asarray(tg.fold(tree, leaf, combine).data * 2.0**tree.exponent)


def _crowded(t: np.ndarray, depth: int, random: np.random.Generator) -> np.ndarray:
    """Move a few of each point's uniform coordinates geometrically near to 0 or to 1."""
    distances = 10 ** (-depth * t)
    near = np.where(random.integers(2, size=t.shape), distances, 1 - distances)
    return np.where(random.random(t.shape) < _crowded_share(t), near, t)


def _crowded_density(t: np.ndarray, depth: int) -> np.ndarray:
    near = sum((distances >= 10.0**-depth) / (distances + _TINY) for distances in (t, 1 - t))
    return np.asarray(1 + _crowded_share(t) * (near / (2 * depth * math.log(10)) - 1))


def _crowded_share(t: np.ndarray) -> float:
    return _CROWDED / (_CROWDED + len(t.T))


def _times(values: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Zero stays zero, even if its factor has overflowed."""
    return np.where(values == 0, 0, values * factors)
