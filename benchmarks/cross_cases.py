"""Hard functions for cross interpolation, each with the points at which to judge an answer.

Those are the whole grid, or else uniform points and many more where the features are known to lie.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import networkx as nx
import numpy as np

import tngraph as tg
from tngraph.algorithms import Quantics, tci

LAYOUTS = "auto", "interleaved", "fused", "branches"
_WHOLE_GRID = 2**20  # the most points of a grid that is judged in full
_UNIFORM, _AT_FEATURES = 10_000, 20_000


@dataclass(frozen=True)
class Case:
    f: Callable
    """Of coordinates if there is a grid, or else of (n, sites) integers."""
    dims: list
    judged: np.ndarray
    """(n, sites) integers."""
    tol: float
    grid: Any = None
    start: Any = None
    topology: Any = None
    clean: Callable | None = None
    """`f` without its noise."""
    noise: float = 0.0
    """The noise's standard deviation where it is greatest, as a share of the largest value."""

    def values(self, points, clean=False):
        f = self.clean if clean and self.clean else self.f
        parts = np.array_split(points, len(points) // 50_000 + 1)
        return np.concatenate([f(*self.grid.coordinates(p)) if self.grid else f(p) for p in parts])

    def learn(self, seed=0):
        if self.grid:
            return self.grid.interpolate(self.f, self.tol, self.start, seed=seed).cross
        return tci(self.f, self.dims, self.tol, seed, topology=self.topology, start=self.start)


def _judged(random, dims, at_features):
    if np.prod(dims, dtype=float) <= _WHOLE_GRID:
        return np.indices(dims, np.int16).reshape(len(dims), -1).T
    return np.concatenate([random.integers(dims, size=(_UNIFORM, len(dims))), at_features])


def _on_grid(random, layout, f, count, bits, places=None, tol=1e-8, start=None, midpoints=False):
    """On the unit cube. The points judged lie at every distance from `places`."""
    grid = Quantics([(0, 1)] * count, bits, layout, **{"midpoints": True} if midpoints else {})
    places = random.random((100, count)) if places is None else np.reshape(places, (-1, count))
    nearest = 2.0 ** -random.uniform(3, bits + 1, (_AT_FEATURES, 1))
    if len(places) >= _AT_FEATURES:  # they trace a curve, so stay beside it
        nearest = 2.0**-bits
    near = random.choice(places, _AT_FEATURES) + nearest * random.normal(size=(_AT_FEATURES, count))
    judged = _judged(random, grid.dims, grid.points(*near.clip(0, 1).T))
    return Case(f, grid.dims, judged, tol, grid, start)


def _squares(x, centre):
    return sum((along - at) ** 2 for along, at in zip(x, centre, strict=True))


def _gaussians(centres, widths, heights=1.0, background=0.0):
    terms = list(
        zip(centres, *np.broadcast_arrays(widths, heights, centres[:, 0])[:2], strict=True)
    )

    def f(*x):
        peaks = sum(height * np.exp(-_squares(x, at) / width**2) for at, width, height in terms)
        return peaks + background * np.cos(2 * sum(x))

    return f


def _log_uniform(random, low, high, size=None):
    return np.exp(random.uniform(np.log(low), np.log(high), size))


def _binary_boundaries(random, shape):
    cells = 2 ** random.integers(1, 5, shape)
    return (2 * random.integers(cells // 2) + 1) / cells


# Peaks


def peaks(random, layout, count, number, width, where="anywhere", background=0.0, named=False):
    widths = width * _log_uniform(random, 1, 3, number)
    centres = random.uniform(0.05, 0.95, (number, count))
    if where != "anywhere":
        centres = _binary_boundaries(random, (number, count))
    if where == "beside":  # only a tail crosses the boundary
        centres += widths[:, None] * random.uniform(-3.5, 3.5, centres.shape)
    f = _gaussians(centres, widths, random.uniform(0.3, 1, number), background)
    bits, tol = {1: (30, 1e-10), 2: (20, 1e-6), 3: (12, 1e-4)}[count]
    return _on_grid(random, layout, f, count, bits, centres, tol, centres if named else None)


def lorentzians(random, layout):
    centres, widths = random.random(5), _log_uniform(random, 1e-7, 1e-4, 5)

    def f(x):
        return (widths / (x[:, None] - centres + 1j * widths)).sum(1)

    return _on_grid(random, layout, f, 1, 36, centres)


def ridge(random, layout):
    shift, width = random.uniform(-0.3, 0.3), _log_uniform(random, 1e-4, 1e-3)
    along = random.uniform(0.3, 0.7, 500)

    def f(x, y):
        return np.exp(-(((x - y - shift) / width) ** 2))

    return _on_grid(random, layout, f, 2, 20, np.c_[along, along - shift])


def ring(random, layout):
    centre, radius = random.uniform(0.45, 0.55, 2), random.uniform(0.2, 0.4)

    def f(*x):
        return np.exp(-(((_squares(x, centre) ** 0.5 - radius) / 0.03) ** 2))

    return _on_grid(random, layout, f, 2, 14, centre + radius * _directions(random, 2)[:500], 1e-5)


def chirp(random, layout):
    rate = random.uniform(500, 3000)
    return _on_grid(random, layout, lambda x: np.sin(rate * x * x), 1, 30)


# Jumps and kinks


def _directions(random, count):
    vectors = random.normal(size=(_AT_FEATURES, count))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def steps(random, layout, beside=False):
    places, heights = random.random(25), random.normal(size=25)
    if beside:
        places = _binary_boundaries(random, 25) + random.normal(size=25) * 1e-6
    return _on_grid(random, layout, lambda x: (x[:, None] > places) @ heights + x, 1, 30, places)


def staircase(random, layout):
    count = random.uniform(40, 90)
    places = np.arange(count) / count
    return _on_grid(random, layout, lambda x: np.floor(count * x), 1, 30, places)


def ball(random, layout, count, bits, radii=(0.25, 0.4), profile=lambda depth, x: depth > 0):
    centre, axes = random.uniform(0.42, 0.58, count), random.uniform(*radii, count)

    def f(*x):
        return 1.0 * profile(1 - (((np.transpose(x) - centre) / axes) ** 2).sum(1), x)

    return _on_grid(random, layout, f, count, bits, centre + axes * _directions(random, count))


def half_plane(random, layout, bits, diagonal=False):
    slope, height = 1.0 if diagonal else random.uniform(0.3, 0.9), random.uniform(0.8, 1)
    along = random.random(_AT_FEATURES)
    edge = np.c_[along, height - slope * along]
    return _on_grid(random, layout, lambda x, y: 1.0 * (slope * x + y < height), 2, bits, edge)


def wavy_edge(random, layout):
    rate, phase = random.uniform(5, 12), random.uniform(0, 6)
    return _on_grid(random, layout, lambda x, y: y > 0.5 + 0.2 * np.sin(rate * x + phase), 2, 9)


def boxes(random, layout, count, number, side):
    lows, sides = random.uniform(0, 0.7, (number, count)), random.uniform(1, 2, (number, count))
    highs, heights = lows + side * sides, random.uniform(0.5, 1, number)

    def f(*x):
        places = np.transpose(x)[:, None]
        return ((lows < places) & (places < highs)).all(2) @ heights

    shares = random.choice([0, 0, 0.5, 1, 1], (50, number, count))
    return _on_grid(random, layout, f, count, 24 // count + 6, lows + shares * (highs - lows))


def bumps(random, layout):
    centres, width = random.uniform(0.05, 0.95, 4), _log_uniform(random, 5e-4, 2e-3)

    def f(x):
        return (np.maximum(1 - ((x[:, None] - centres) / width) ** 2, 0) ** 2).sum(1)

    return _on_grid(random, layout, f, 1, 30, np.r_[centres - width, centres, centres + width])


# Singular ends and cusps


def singular_end(random, layout, f):
    power = random.uniform(0.3, 0.7)
    return _on_grid(random, layout, partial(f, power), 1, 30, [0, 1], 1e-10, midpoints=True)


def singular_corner(random, layout):
    power = random.uniform(0.2, 0.6)

    def f(x, y):
        return (x * x + y * y) ** -power

    return _on_grid(random, layout, f, 2, 16, [0, 0], midpoints=True)


def cusps(random, layout, count):
    centres = random.random((3 if count == 1 else 1, count))

    def f(*x):
        return sum(_squares(x, centre) ** 0.25 for centre in centres)

    return _on_grid(random, layout, f, count, 30 // count, centres, 1e-8 if count == 1 else 1e-6)


# Noise


def _noisy(random, case, level, relative=False):
    draws = np.random.default_rng(random.integers(2**32))
    largest = abs(case.values(case.judged)).max()

    def f(*arguments):
        clean = case.f(*arguments)
        return clean + level * (clean if relative else largest) * draws.normal(size=len(clean))

    return replace(case, f=f, clean=case.f, noise=level, tol=1e-10)


def noisy(random, layout, kind, levels, relative=False):
    return _noisy(random, kind(random, layout), _log_uniform(random, *levels), relative)


def single_precision(random, layout, kind, dtype=np.float32):
    case = kind(random, layout)

    def f(*arguments):
        return case.f(*arguments).astype(np.float32).astype(dtype)

    return replace(case, f=f, clean=case.f, noise=2.0**-24, tol=1e-10)


def single_arithmetic(random, layout):
    rate = np.float32(random.uniform(10, 30))
    case = _on_grid(random, layout, lambda x: np.sin(rate * x.astype(np.float32)), 1, 30, tol=1e-10)
    return replace(case, clean=lambda x: np.sin(rate * x), noise=rate * 2.0**-25)


# Integer sites


def _near(random, dims, centres):
    """The centres, with a few sites changed."""
    points = random.choice(np.array(centres), _AT_FEATURES)
    changed = random.random(points.shape) < random.uniform(0, 0.4, (len(points), 1))
    return (points + changed * random.integers(-2, 3, points.shape)).clip(0, np.array(dims) - 1)


def _boltzmann(random, graph, field, coupling, tol=1e-8, scrambled=False):
    """exp(-energy) on a tree, judged at samples that its transfer matrices give, also hotter."""
    count, size = len(graph), len(field)
    edges = list(nx.bfs_edges(graph, 0))
    states = np.array([random.permutation(size) if scrambled else range(size) for _ in graph])

    def f(points):
        values = states[np.arange(count), points]
        pairs = sum(coupling[values[:, a], values[:, b]] for a, b in edges)
        return np.exp(-field[values].sum(1) - pairs)

    def sample(temperature):
        transfer = np.exp(-coupling / temperature)
        below = np.tile(np.exp(-field / temperature), (count, 1))
        for parent, child in reversed(edges):
            below[parent] *= transfer @ below[child] / below[child].max()
        drawn = np.zeros((_AT_FEATURES // 4, count), int)
        for parent, child in [(None, 0), *edges]:
            weights = below[child] * (1 if parent is None else transfer[drawn[:, parent]])
            drawn[:, child] = (weights / random.exponential(size=(len(drawn), size))).argmax(1)
        return states.argsort(1)[np.arange(count), drawn]

    dims = [size] * count
    judged = _judged(random, dims, np.concatenate([sample(t) for t in (1, 2, 4, 8)]))
    return Case(f, dims, judged, tol, topology=tg.topologies.from_networkx(graph, count))


def _random_tree(random, count):
    return nx.Graph([(int(random.integers(max(n - 2, 0), n)), n) for n in range(1, count)])


def double_well(random, layout, shifted=False, on_tree=False, scrambled=False):
    count, beta = int(random.integers(10, 21)), random.uniform(12, 25)
    x = np.linspace(-1.5, 2.5, 21) if shifted else np.linspace(-2, 2, 21)
    field = beta * (x * x - 1) ** 2 + shifted * random.uniform(-0.1, 0.1) * x
    graph = _random_tree(random, 10) if on_tree else nx.path_graph(count)
    return _boltzmann(random, graph, field, beta * (x[:, None] - x) ** 2 / 2, 1e-8, scrambled)


def potts(random, layout, size, on_tree=False, scrambled=False):
    graph = _random_tree(random, 16) if on_tree else nx.path_graph(24)
    coupling = random.uniform(20, 30) * (1 - np.eye(size))
    return _boltzmann(random, graph, random.uniform(0, 0.1, size), coupling, 1e-8, scrambled)


def mixture(random, layout, count, number, width, topology=None):
    dims, centres = [16] * count, random.integers(16, size=(number, count))
    f = _gaussians(centres, width, random.uniform(0.3, 1, number))
    judged = _judged(random, dims, _near(random, dims, centres))
    return Case(lambda points: f(*points.T), dims, judged, 1e-8, topology=topology)


def needles(random, layout):
    dims, places = [4] * 20, random.integers(4, size=(6, 20))

    def f(points):
        return (points[:, None] == places).all(2).sum(1) + np.cos(points.sum(1))

    return Case(f, dims, _judged(random, dims, _near(random, dims, places)), 1e-10, start=places)


def few_ones(random, layout):
    dims, most = [2] * 30, int(random.integers(3, 7))
    sparse = random.random((_AT_FEATURES, 30)) < random.uniform(0, 0.3, (_AT_FEATURES, 1))
    return Case(lambda points: points.sum(1) <= most, dims, _judged(random, dims, sparse), 1e-10)


def threshold(random, layout):
    dims, weights = [4] * 12, random.integers(1, 4, 12)
    limit = random.uniform(1, 2) * weights.sum()
    leaning = random.binomial(3, random.random((_AT_FEATURES, 1)), (_AT_FEATURES, 12))
    return Case(lambda p: p @ weights > limit, dims, _judged(random, dims, leaning), 1e-10)


def reciprocal(random, layout, topology=None):
    dims, weights = [8] * 12, random.uniform(0.5, 2, 12)
    judged = _judged(random, dims, _near(random, dims, [[0] * 12]))
    return Case(lambda p: 1 / (1 + p @ weights), dims, judged, 1e-8, topology=topology)


def low_rank(random, layout, topology, rank):
    dims = [3] * 14
    tree = tg.Tree.random(dims, rank, topology, seed=int(random.integers(2**31)))
    judged = _judged(random, dims, tree.sample(1000, seed=0))
    return Case(tree.evaluate, dims, judged, 1e-10, topology=tree.topology)


def faint_high_rank(random, layout):
    """It looks like noise until the bond reaches its rank."""
    case = low_rank(random, layout, "chain", 40)
    size = 1e-5 / abs(case.values(case.judged)).max()
    return replace(case, f=lambda points: np.cos(points.sum(1)) + size * case.f(points))


def ball_of_integers(random, layout):
    centre, radius = random.uniform(40, 60, 3), random.uniform(15, 35)
    dims = [100] * 3
    return Case(lambda p: _squares(p.T, centre) < radius**2, dims, _judged(random, dims, []), 1e-10)


_p = partial
_smooth_line = _p(peaks, count=1, number=4, width=0.05, background=0.5)
_smooth_plane = _p(peaks, count=2, number=2, width=0.15)
_narrow_plane = _p(peaks, count=2, number=2, width=0.005)
_lone_peak = _p(peaks, count=1, number=1, width=1e-3)

# Each takes a generator and a layout.
KINDS = {
    "narrow peaks": _p(peaks, count=1, number=3, width=5e-5),
    "peaks on boundaries": _p(peaks, count=1, number=3, width=5e-5, where="on"),
    "peaks beside boundaries": _p(peaks, count=1, number=3, width=5e-5, where="beside"),
    "peaks on a background": _p(peaks, count=1, number=5, width=1e-4, background=1),
    "named needles": _p(peaks, count=1, number=3, width=1e-8, where="beside", named=True),
    "Lorentzians": lorentzians,
    "chirp": chirp,
    "2-D peak": _p(peaks, count=2, number=1, width=3e-4),
    "2-D peaks": _p(peaks, count=2, number=4, width=1e-3),
    "2-D peaks on boundaries": _p(peaks, count=2, number=2, width=1e-3, where="on"),
    "2-D peaks beside boundaries": _p(peaks, count=2, number=2, width=1e-3, where="beside"),
    "2-D peaks on a background": _p(peaks, count=2, number=3, width=3e-3, background=1),
    "2-D named peaks": _p(peaks, count=2, number=2, width=1e-5, where="beside", named=True),
    "3-D peak on a boundary": _p(peaks, count=3, number=1, width=2e-3, where="on"),
    "3-D peaks": _p(peaks, count=3, number=2, width=3e-3),
    "ridge": lambda random, layout: ridge(random, layout.replace("branches", "auto")),
    "ring": ring,
    "steps": steps,
    "steps beside boundaries": _p(steps, beside=True),
    "staircase": staircase,
    "disc, 8 bits": _p(ball, count=2, bits=8),
    "disc, 10 bits": _p(ball, count=2, bits=10),
    "disc, 11 bits": _p(ball, count=2, bits=11, radii=(0.15, 0.25)),
    "small disc": _p(ball, count=2, bits=13, radii=(0.01, 0.02)),
    "wave in a disc": _p(ball, count=2, bits=9, profile=lambda d, x: (d > 0) * np.cos(3 * x[0])),
    "faint disc": _p(ball, count=2, bits=9, profile=lambda d, x: 1e-4 * (d > 0) + np.exp(sum(x))),
    "kink on a circle": _p(ball, count=2, bits=9, profile=lambda depth, x: depth.clip(0)),
    "half plane": _p(half_plane, bits=10),
    "triangle": lambda random, layout: half_plane(
        random, layout.replace("branches", "auto"), 24, diagonal=True
    ),
    "wavy edge": wavy_edge,
    "ball, 6 bits": _p(ball, count=3, bits=6),
    "small ball, 8 bits": _p(ball, count=3, bits=8, radii=(0.04, 0.07)),
    "narrow intervals": _p(boxes, count=1, number=4, side=5e-4),
    "rectangles": _p(boxes, count=2, number=5, side=0.15),
    "small rectangles": _p(boxes, count=2, number=3, side=0.015),
    "3-D boxes": _p(boxes, count=3, number=2, side=0.1),
    "bumps": bumps,
    "singular end": _p(singular_end, f=lambda power, x: x**-power),
    "two singular ends": _p(singular_end, f=lambda power, x: np.log(x) * (1 - x) ** (power - 1.5)),
    "singular corner": singular_corner,
    "cusps": _p(cusps, count=1),
    "2-D cusp": _p(cusps, count=2),
    "faint noise": _p(noisy, kind=_smooth_line, levels=(1e-9, 1e-6)),
    "loud noise": _p(noisy, kind=_smooth_line, levels=(1e-4, 1e-3)),
    "2-D noise": _p(noisy, kind=_smooth_plane, levels=(1e-7, 1e-4)),
    "noisy peak": _p(noisy, kind=_lone_peak, levels=(1e-7, 1e-4), relative=True),
    "noise on integers": _p(noisy, kind=reciprocal, levels=(1e-8, 1e-5)),
    "float32": _p(single_precision, kind=_smooth_line),
    "float32 peak": _p(single_precision, kind=_lone_peak),
    "2-D float32, as float64": _p(single_precision, kind=_smooth_plane, dtype=float),
    "float32 arithmetic": single_arithmetic,
    "float32 on integers": _p(single_precision, kind=reciprocal),
    "two wells": double_well,
    "unequal wells": _p(double_well, shifted=True),
    "wells, values shuffled": _p(double_well, shifted=True, scrambled=True),
    "wells on a tree": _p(double_well, shifted=True, on_tree=True),
    "cold Ising chain": _p(potts, size=2, scrambled=True),
    "cold Potts chain": _p(potts, size=5, scrambled=True),
    "cold Potts tree": _p(potts, size=4, on_tree=True),
    "mixture": _p(mixture, count=10, number=4, width=1.5),
    "mixture on a tree": _p(mixture, count=8, number=6, width=2.0, topology="balanced"),
    "named entries": needles,
    "few ones": few_ones,
    "threshold": threshold,
    "reciprocal on a tree": _p(reciprocal, topology="random"),
    "low rank on a tree": _p(low_rank, topology="random", rank=8),
    "faint part of high rank": faint_high_rank,
    "ball of integers": ball_of_integers,
    "2-D noisy peaks": _p(noisy, kind=_narrow_plane, levels=(1e-6, 1e-4), relative=True),
}


def draw(name, seed):
    """Four even seeds in a row meet every layout, and so do four odd ones.

    A ridge or a triangle on so many bits has no small tree on "branches", and skips that layout.
    """
    number = list(KINDS).index(name)
    layout = LAYOUTS[(number + seed // 2) % len(LAYOUTS)]
    return KINDS[name](np.random.default_rng([seed, number]), layout)
