import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tngraph as tg
from tests.oracles import assert_close, host, values
from tngraph.graph import cell_products
from tngraph.graph import dag as dag_module

SIZES = {"s": 3, "a": 2, "b": 2, "c": 2, "d": 2, "x": 4, "y": 3}
# Each cell's tensors, inputs and output. The leg "s" is the symbol.
CELLS = {
    "matrices": (["asb"], ["a"], "b"),
    "one matrix": (["ba"], ["a"], "b"),
    "binary": (["cab"], ["a", "b"], "c"),
    "ternary, with symbols": (["dasbc"], ["a", "b", "c"], "d"),
    "two copies": (["xab", "xcd"], ["ac"], "bd"),
    "factored, with a leg of its own": (["sax", "xby"], ["a"], "b"),
    "two legs from each side": (["sabc", "xd"], ["ab", "x"], "cd"),
}


class Case:
    """A random graph, in which nodes share their inputs, and its values one node at a time."""

    def __init__(self, kind, sources=2, inner=12, dtype=float, seed=0):
        self.terms, self.inputs, self.output = CELLS[kind]
        random = np.random.default_rng(seed)
        self.arrays = [
            values([SIZES[leg] for leg in term], dtype, seed + at)
            for at, term in enumerate(self.terms)
        ]
        self.symbol = "s" if "s" in "".join(self.terms) else None
        earlier = np.maximum((sources + np.arange(inner)) // 3 * 3, sources)
        self.feeds = [random.integers(earlier) for _ in self.inputs]
        self.symbols = random.integers(2, size=inner) * 2 if self.symbol else None
        size = np.prod([SIZES[leg] for leg in self.output])
        self.sources = values((sources, size), dtype, seed + 7)
        self.dag = tg.Dag(sources, self.feeds, self.symbols)

    def cell(self, backend="numpy"):
        pairs = zip(self.arrays, self.terms, strict=True)
        tensors = [tg.Tensor(array, list(term)).to(backend) for array, term in pairs]
        inputs = list(map(list, self.inputs))
        return tg.Cell(*tensors, inputs=inputs, output=list(self.output), symbol=self.symbol)

    def dense(self, sources, arrays):
        rows, terms = list(sources), [*self.terms, *self.inputs, "s"]
        for at, feeds in enumerate(zip(*self.feeds, strict=True)):
            given = [
                rows[node].reshape([SIZES[leg] for leg in legs])
                for node, legs in zip(feeds, self.inputs, strict=True)
            ]
            hot = np.eye(3)[self.symbols[at] if self.symbol else 0]
            made = np.einsum(f"{','.join(terms)}->{self.output}", *arrays, *given, hot)
            rows.append(made.ravel())
        return np.array(rows)

    def check(self, backend, outputs=(), tolerance=1e-6):
        """The values, and the derivative of a sum of them along a random direction of each part."""
        cell, dag, send = self.cell(backend), self.dag, backend.from_host
        states = dag.forward(cell, send(self.sources))
        wide = np.promote_types(cell.dtype, float)
        readout = values((cell.size, *outputs), cell.dtype, 8)
        parts = [part.astype(wide) for part in (self.sources, *self.arrays, readout)]
        scales = np.exp(dag.log_scales(states))[:, None]
        assert backend.dtype(states.vectors) == cell.dtype
        assert_close(states.vectors, self.dense(parts[0], parts[1:-1]) / scales, tolerance)

        weights = values((dag.size, *outputs), cell.dtype, 9)
        by = dag.backward(cell, states, send(readout), send(weights))
        assert [t.indices for t in by.tensors] == list(map(tuple, self.terms))

        def loss(at, change):
            sources, *arrays, final = (*parts[:at], parts[at] + change, *parts[at + 1 :])
            return (self.dense(sources, arrays) / scales @ final * weights).sum()

        for at, found in enumerate([by.sources, *(t.data for t in by.tensors), by.readout]):
            direction = values(parts[at].shape, wide, 10)
            slope = (loss(at, 1e-7 * direction) - loss(at, -1e-7 * direction)) / 2e-7
            terms = host(found) * direction
            assert abs(terms.sum() - slope) <= tolerance * (1 + abs(terms).sum())


@pytest.mark.parametrize("kind", CELLS)
@pytest.mark.parametrize("dtype", ["float64", "complex128", "float32"])
def test_values_and_gradients_on_every_back_end(kind, dtype, backend):
    Case(kind, inner=7, dtype=dtype).check(backend, tolerance=1e-3 if dtype == "float32" else 1e-6)


@given(
    st.sampled_from(list(CELLS)),
    st.integers(1, 4),
    st.integers(0, 10),
    st.sampled_from([(), (1,), (3,)]),
    st.integers(0, 1000),
)
def test_any_graph(kind, sources, inner, outputs, seed):
    Case(kind, sources, inner, seed=seed).check(tg.get_backend("numpy"), outputs, 1e-5)


@pytest.mark.parametrize("kind", ["matrices", "binary"])
def test_wide_levels_are_cut(kind, monkeypatch):
    monkeypatch.setattr(dag_module, "_ROWS", 2)
    monkeypatch.setattr(dag_module, "_BRANCHING_ROWS", 2)
    case = Case(kind)
    assert max(level.stop - level.start for level in case.dag.levels) == 2
    case.check(tg.get_backend("numpy"))


@pytest.mark.parametrize("kind", ["one matrix", "two copies", "factored, with a leg of its own"])
def test_large_cells_stay_in_factors(kind, backend, monkeypatch):
    monkeypatch.setattr(cell_products, "_DENSE_SIZE", 0)
    Case(kind, dtype=complex).check(backend)


def test_derivatives_pass_through_vectors_of_zeros(backend):
    case = Case("matrices", sources=1)
    case.arrays[0][:, case.symbols[0]] = 0
    case.check(backend)


def scalar_cell(weights):
    tensor = tg.Tensor(weights[:, None, None], "s a b")
    return tg.Cell(tensor, inputs=["a"], output="b", symbol="s")


@pytest.mark.parametrize("weight", [1e-300, 1e300, np.float32(1e-30)])
def test_long_products_stay_in_range(weight, backend):
    chain, one = tg.Dag(1, [np.arange(500)], np.zeros(500, int)), backend.from_host(np.ones(1))
    cell = scalar_cell(backend.from_host(np.array([weight])))
    states = chain.forward(cell, one[None])
    assert_close(chain.log_scales(states), np.arange(501) * np.log(float(weight)), 1e-6)
    by = chain.backward(cell, states, one, backend.from_host(np.eye(501)[-1]))
    assert_close(host(by.tensors[0].data).ravel() * weight, [500.0], 1e-4)


def test_one_step_and_its_floor(backend):
    cell = scalar_cell(backend.from_host(np.array([-2, 0, 1e-9])))
    rows, symbols = backend.from_host(np.array([[1], [2], [3], [4]])), [0, 2, 1, 0]
    assert_close(cell.step(rows, symbols=symbols).norms, [2, 2e-9, 1, 8])
    assert_close(cell.step(rows, symbols=symbols).vectors[:, 0], [-1.0, 1, 0, -1])
    assert_close(cell.step(rows, symbols=symbols, floor=1e-6).vectors[:, 0], [-1.0, 0, 0, -1])


@pytest.mark.parametrize("kind", ["matrices", "binary", "ternary, with symbols"])
def test_moments(kind, backend):
    case = Case(kind)
    below, above = values((2, 14)).T, values((12, 2), complex)
    legs, hot = "".join(case.inputs), np.eye(3)[case.symbols if case.symbol else [0] * 12]
    terms = ",".join("n" + leg for leg in f"s{legs}z")
    expected = np.einsum(f"{terms}->s{legs}z", hot, *(below[f] for f in case.feeds), above)
    found = case.dag.moments(*map(backend.from_host, (below, above)), case.symbol and 3)
    assert_close(found, expected if case.symbol else expected[0])


def test_sums_count_every_path():
    case, numbers, edges = Case("binary"), values(14), np.zeros((14, 14))
    for feeds in case.feeds:
        edges[np.arange(2, 14), feeds] += 1
    paths = np.linalg.inv(np.eye(14) - edges)
    assert_close(case.dag.sum_below(numbers), paths @ numbers)
    assert_close(case.dag.sum_above(numbers), numbers @ paths)


def test_a_graph_of_no_nodes(backend):
    cell, dag = Case("binary").cell(backend), tg.Dag(0, [[], []])
    empty = backend.from_host(np.zeros((0, 2)))
    by = dag.backward(cell, dag.forward(cell, empty), backend.from_host(np.ones(2)), empty[:, 0])
    assert_close(by.tensors[0], np.zeros((2, 2, 2)))


def test_bad_input():
    cell, chain, row = scalar_cell(np.ones(2)), tg.Dag(1, [[0, 1]], [0, 1]), np.ones((1, 1))
    states, wide = chain.forward(cell, row), tg.Tensor(np.ones((2, 3)), "a b")
    for cause, call in {
        "node 2 must be earlier": lambda: tg.Dag(1, [[0, 2]]),
        "integers >= 0": lambda: tg.Dag(1, [[0, -1]]),
        "list of 2 integers": lambda: tg.Dag(1, [[0, 1], [0]]),
        "a list of nodes for each": lambda: tg.Dag(1, [0, 1]),
        "number of nodes": lambda: tg.Dag(row, [[0]]),
        "no symbol 2": lambda: tg.Dag(1, [[0]], [2]).forward(cell, row),
        "give symbols": lambda: tg.Dag(1, [[0]]).forward(cell, row),
        "1 inputs, not 2": lambda: tg.Dag(1, [[0], [0]], [0]).forward(cell, row),
        "give 1 rows": lambda: chain.forward(cell, np.ones((2, 1))),
        "rows of 1 entries": lambda: chain.forward(cell, np.ones(1)),
        "mixed devices": lambda: chain.forward(cell, tg.get_backend("stand-in").from_host(row)),
        "complex vectors": lambda: chain.forward(cell, row * 1j),
        "complex cotangent": lambda: chain.backward(cell, states, row[0], np.ones(3) * 1j),
        "does not fit 3 nodes": lambda: chain.backward(cell, states, row[0], np.ones(2)),
        "later nodes": lambda: chain.moments(row, np.ones((2, 1)), 2),
        "each of 3 nodes": lambda: chain.sum_below([1]),
        "equally many rows": lambda: cell.step(row, row, symbols=[0]),
        "one size": lambda: tg.Cell(wide, inputs=["a"], output="b"),
        "distinct legs": lambda: tg.Cell(wide, inputs=["a"], output="a"),
        "a list of its inputs": lambda: tg.Cell(wide, inputs="a", output="b"),
    }.items():
        with pytest.raises((ValueError, TypeError), match=cause):
            call()


@pytest.mark.parametrize("which", range(4))
def test_autograd_is_refused(which):
    torch = pytest.importorskip("torch")
    weights, source, readout, cotangent = given = [torch.ones(n) for n in (2, 1, 1, 2)]
    given[which].requires_grad_()
    cell, chain = scalar_cell(weights), tg.Dag(1, [[0]], [1])
    with pytest.raises(tg.linalg.GradientError):
        chain.backward(cell, chain.forward(cell, source[None]), readout, cotangent)
