"""Random contractions, and their values from unoptimised numpy.einsum."""

from functools import cache

import numpy as np
from hypothesis import strategies as st

import tngraph as tg


def values(shape, dtype=float, seed=0):
    random, kind = np.random.default_rng(seed), np.dtype(dtype).kind
    if kind in "biu":
        return np.asarray(
            random.integers(-3 * (kind == "i"), 2 if kind == "b" else 4, shape), dtype
        )
    array = random.standard_normal(shape)
    return np.asarray(array + 1j * random.standard_normal(shape) if kind == "c" else array, dtype)


def host(array):
    return tg.backend_of(array).to_host(array)


def dense(network, output=None):
    numbers = {index: number for number, index in enumerate(network.sizes)}
    operands = []
    for tensor in network.values():
        operands += [np.asarray(tensor), [numbers[index] for index in tensor.indices]]
    kept = [numbers[index] for index in (network.output if output is None else output)]
    value = np.einsum(*operands, kept)
    return value * 2.0**network.exponent if network.exponent else value


def terms_size(network):
    """The largest sum of the terms' sizes, which sets the rounding where they cancel."""
    sizes = [tg.Tensor(abs(np.asarray(t, complex)), t.indices) for t in network.values()]
    return float(dense(tg.Network(sizes, network.output)).max(initial=0))


def assert_close(actual, expected, tolerance=None, least=0.0):
    """The tolerance follows the expected dtype, so a result that lost precision does not pass."""
    actual = np.asarray(actual) if isinstance(actual, tg.Tensor) else host(actual)
    expected = np.asarray(expected)
    assert actual.shape == expected.shape
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
        return
    tolerance = tolerance or 3000 * np.finfo(expected.dtype).eps
    np.testing.assert_allclose(actual, expected, 0, tolerance * abs(expected).max(initial=least))


@st.composite
def shapes(draw, most_tensors=7, sizes=(1, 2, 3)):
    """Hyperedges, traces, open indices, scalars and unconnected parts all occur."""
    term = st.lists(st.integers(0, 7), max_size=4)
    inputs = draw(st.lists(term, min_size=1, max_size=most_tensors))
    used = sorted({index for term in inputs for index in term})
    output = draw(st.lists(st.sampled_from(used), max_size=3, unique=True)) if used else []
    return inputs, output, {index: draw(st.sampled_from(sizes)) for index in used}


def filled(inputs, output, sizes, dtype=float, positive=False):
    arrays = [values([sizes[i] for i in term], dtype, at) for at, term in enumerate(inputs)]
    arrays = map(abs, arrays) if positive else arrays
    return tg.Network(list(map(tg.Tensor, arrays, map(list, inputs))), list(output))


def lattice(side, bond, dtype=float, seed=0):
    """A closed square lattice with positive entries, and its value row by row."""
    return _lattice(side, bond, dtype, seed), _lattice_value(side, bond, dtype, seed)


def _lattice(side, bond, dtype, seed):
    import networkx as nx

    network = tg.builders.on_graph(nx.grid_2d_graph(side, side), bond, dtype=dtype, seed=seed)
    return tg.Network(
        {k: tg.Tensor(abs(t.data).astype(dtype), t.indices) for k, t in network.items()}
    )


@cache
def _lattice_value(side, bond, dtype, seed):
    front, held = np.ones((), dtype), []
    for tensor in _lattice(side, bond, dtype, seed).values():
        shared = [index for index in tensor.indices if index in held]
        axes = [held.index(i) for i in shared], [tensor.indices.index(i) for i in shared]
        front = np.tensordot(front, tensor.data, axes)
        held = [index for index in (*held, *tensor.indices) if index not in shared]
    return front


def sparse_operator(terms, dims):
    """A list of (coefficient, {site: matrix}) as a sum of Kronecker products."""
    from scipy import sparse

    total = 0
    for coefficient, matrices in terms:
        product, idle = sparse.identity(1), 1  # the states of the sites since the last matrix
        for site, size in dims.items():
            if site in matrices:
                product = sparse.kron(product, sparse.identity(idle), "coo")
                product, idle = sparse.kron(product, matrices[site], "coo"), 1
            else:
                idle *= size
        total = total + coefficient * sparse.kron(product, sparse.identity(idle), "csr")
    return total


def tree_array(tree):
    """A tree's entries, one tensor at a time with numpy.tensordot."""
    front, held, waiting = np.ones(()), [], list(tree.tensors)
    while waiting:
        tensor = waiting.pop(
            max(range(len(waiting)), key=lambda at: len({*held} & {*waiting[at].indices}))
        )
        shared = [index for index in tensor.indices if index in held]
        axes = [held.index(i) for i in shared], [tensor.indices.index(i) for i in shared]
        front = np.tensordot(front, np.asarray(tensor), axes)
        held = [index for index in (*held, *tensor.indices) if index not in shared]
    return front.transpose([held.index(site) for site in tree.sites]) * 2.0**tree.exponent


def all_points(dims):
    return np.indices(dims).reshape(len(dims), -1).T


def assert_frequencies(counts, probabilities):
    from scipy.stats import chi2

    expected = np.sum(counts) * np.asarray(probabilities)
    assert not np.any(counts[expected < 1e-9])
    common = expected > 5
    assert chi2.sf(((counts - expected)[common] ** 2 / expected[common]).sum(), common.sum()) > 1e-4


DTYPES = [
    "float64",
    "float32",
    "complex128",
    "complex64",
    "float16",
    "int8",
    "int64",
    "uint8",
    "bool",
]


def mixed_dtypes(count):
    """For so many tensors: mostly of few kinds, so that narrow networks occur too."""
    palettes = st.lists(st.sampled_from(DTYPES), min_size=1, max_size=3)
    return palettes.flatmap(
        lambda palette: st.lists(st.sampled_from(palette), min_size=count, max_size=count)
    )


class Joint:
    """The table of all products of some arrays' entries, in double precision.

    A result must be within a few roundings, in the inputs' dtype, of the sum of its terms' sizes.
    """

    def __init__(self, arrays, inputs, sizes):
        self.arrays, self.inputs, self.sizes = arrays, inputs, sizes
        self.dtype = np.result_type(*arrays)
        limits = np.finfo(self.dtype if self.dtype.kind in "fc" else float)
        self.rounding = 100 * float(limits.eps) if limits.bits > 16 else 4 * float(limits.eps)
        self.smallest = float(limits.smallest_subnormal)
        self.table = self._products(zip(arrays, inputs, strict=True))

    def _products(self, factors):
        ones = [(np.ones(size), [index]) for index, size in self.sizes.items()]
        operands = [np.ones(()), []]
        for array, term in (*factors, *ones):
            operands += [np.asarray(array, complex), list(term)]
        return np.einsum(*operands, list(self.sizes))

    def summed(self, kept, table=None):
        """The sum over all other indices, and that of the terms' sizes."""
        table = self.table if table is None else table
        return [np.einsum(terms, list(self.sizes), list(kept)) for terms in (table, abs(table))]

    def check(self, found, kept, table=None, floor=1.0):
        expected, size = self.summed(kept, table)
        assert found.shape == expected.shape
        assert np.all(abs(found - expected) <= self.rounding * size + floor * self.smallest)

    def check_gradient(self, found, at, cotangent, output):
        others = [
            pair for k, pair in enumerate(zip(self.arrays, self.inputs, strict=True)) if k != at
        ]
        table = self._products([*others, *[(cotangent, output)] * (cotangent is not None)])
        term, distinct = list(self.inputs[at]), list(dict.fromkeys(self.inputs[at]))
        diagonal = np.einsum(found, term, distinct)
        self.check(diagonal, distinct, table)
        assert np.count_nonzero(found) == np.count_nonzero(diagonal)
