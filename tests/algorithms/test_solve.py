import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tngraph as tg
from tests.oracles import host, sparse_operator, tree_array, values
from tests.trees.shapes import random_terms, trees
from tngraph.algorithms import ConvergenceWarning, Solution, TTMatrix, solve
from tngraph.algorithms.equations import search

pytestmark = pytest.mark.filterwarnings("error")
RAISE, X = np.array([[0.0, 0], [1, 0]]), np.array([[0.0, 1], [1, 0]])


def shift(bits, periodic=False):
    carries = [{at: RAISE} | dict.fromkeys(range(at + 1, bits), RAISE.T) for at in range(bits)]
    around = [dict.fromkeys(range(bits), RAISE.T)] * periodic
    return tg.OpSum([(1, carry) for carry in carries + around])


def laplacian(bits, periodic=False):
    return 2 - shift(bits, periodic) - shift(bits, periodic).adjoint()


def ones(bits):
    return tg.Tree.product([[1.0, 1.0]] * bits)


def true_residual(matrix, found, b):
    x, b = (host(tree.to_dense()).ravel() for tree in (found.tree, b))
    residual = np.linalg.norm(matrix @ x - b) / np.linalg.norm(b)
    assert found.residual == pytest.approx(residual, rel=0.2, abs=1e-12)
    return residual


def check(A, b, matrix=None, **options):
    found = solve(A, b, **options)
    assert found.converged
    matrix = A.to_dense(b.dims) if matrix is None else matrix
    assert true_residual(matrix, found, b) <= options.get("tol", 1e-8)
    return found


def unconverged(reason, *arguments, **options):
    with pytest.warns(ConvergenceWarning, match=reason) as caught:
        found = solve(*arguments, **options)
    assert len(caught) == 1 and caught[0].filename == __file__
    assert not found.converged and found.reason == reason
    return found


@settings(max_examples=4)
@given(trees(most=5), st.randoms(use_true_random=False), st.booleans())
def test_any_operator_on_any_tree(backend, made, random, as_tree):
    b = made[0].to(backend)
    terms = [*random_terms(list(b.dims.values()), random), (0.37, {})]
    A = tg.OpSum(terms)
    check(b.operator(A) if as_tree else A, b, sparse_operator(terms, b.dims))


@pytest.mark.parametrize("topology", ["chain", "balanced"])
@pytest.mark.parametrize("frequency", [-5, 0.3, 0.3 + 0.05j])
def test_a_resolvent_outside_and_inside_the_spectrum(topology, frequency):
    check(tg.models.heisenberg(9) - frequency, tg.Tree.random([2] * 9, 1, topology))


@pytest.mark.parametrize(("drift", "wave"), [(0, 0), (0.9, 0), (0, 1e-2)])
def test_diffusion_drift_and_waves(drift, wave):
    A = laplacian(9) + drift * (shift(9) - shift(9).adjoint()) - wave
    assert check(A, ones(9)).tree.max_bond < 10


@pytest.mark.parametrize("A", [shift(20, True), tg.OpSum([(1, dict.fromkeys(range(20), X))])])
def test_permutations_whose_projections_are_singular(A):
    b = tg.Tree.product([[1.0, 0.0]] * 20)
    assert (solve(A, b).tree - b.apply(A.adjoint())).norm() < 1e-8


@pytest.mark.parametrize("topology", ["chain", "balanced"])
@pytest.mark.parametrize("least_squares", [False, True])
def test_charges_and_fermions(monkeypatch, topology, least_squares):
    begin = search.Search.__init__

    def begun(self, *arguments):
        begin(self, *arguments)
        self.method = self.method._replace(least_squares=least_squares)

    monkeypatch.setattr(search.Search, "__init__", begun)
    H, sector = tg.models.hubbard(nx.cycle_graph(4)), {"N": 3, "Sz": 0.5}
    A = H - 0.3 - 0.2j
    A.add(0.4, [("cdag_up", 0), ("c_up", 2)])
    b = tg.Tree.random(H.spaces(["N", "Sz"]), 1, topology, sector=sector)
    for operator in A, b.operator(A):
        assert check(operator, b, A.to_dense()).tree.sector == sector


def test_an_operator_that_breaks_the_charges_gives_a_dense_tree():
    H = tg.models.heisenberg(6)
    b, A = tg.Tree.random(H.spaces(["Sz"]), 2, sector={"Sz": 0}), H + tg.OpSum([(1, {2: X})]) + 5
    assert not check(A, b).tree.is_charged
    check(b.operator(H + 5), b.without_charges(), (H + 5).to_dense())


def test_bonds_follow_the_tolerance():
    A, b = tg.models.heisenberg(10) + 8, tg.Tree.product([[1.0, 0], [0, 1]] * 5)
    coarse, fine = (check(A, b, tol=tol).tree.max_bond for tol in (1e-3, 1e-12))
    assert 2 * coarse < fine


def test_a_small_bond_gives_a_true_residual_and_a_warning():
    H, b = tg.models.heisenberg(8), tg.Tree.random([2] * 8, 2)
    for A, most in (H + 5, 0.05), (H - 0.3, 1):
        found = unconverged("max_bond", A, b, 4)
        assert found.tree.max_bond == 4 and true_residual(A.to_dense(), found, b) < most


@pytest.mark.parametrize("kind", ["smooth", "boundary", "rough"])
def test_a_hopeless_system_has_not_converged(kind):
    """The last two have wrong solutions of a small residual."""
    A = laplacian(30)
    b = {
        "smooth": ones(30),
        "boundary": tg.Tree.product([[1.0, 0.0]] * 30),
        "rough": (tg.Tree.random([2] * 30, 2) + ones(30).normalised()).apply(A),
    }[kind]
    unconverged("singular", A, b, tol=1e-6)


def test_a_singular_system_has_not_converged():
    assert unconverged("singular", laplacian(6, True), ones(6)).residual > 0.5
    b = tg.Tree.product([[1.0, -1.0]] + [[1.0, 1.0]] * 5)
    assert unconverged("singular", laplacian(6, True), b).residual < 1e-8


def test_rounding_ends_it_with_the_solution_that_can_be_had():
    found, points = unconverged("rounding", laplacian(15), ones(15)), np.arange(1, 2**15 + 1)
    exact = points * (2**15 + 1 - points) / 2
    assert np.linalg.norm(found.tree.to_dense().ravel() - exact) < 1e-5 * np.linalg.norm(exact)


def test_magnitudes_and_single_precision():
    A, b = tg.models.heisenberg(5) + 3, tg.Tree.random([2] * 5, 2)
    exact = check(A, b).tree
    for operator in A * 1e-200, b.operator(A) * 1e-200:
        found = solve(operator, b * 1e300 * 1e100).tree
        assert (found * 1e-300 * 1e-300 - exact).norm() < 1e-8
    single = solve(A, b.to(dtype="float32"), tol=1e-5).tree
    assert single.dtype == np.float32 and (single - exact).norm() < 1e-5


def test_a_long_chain():
    A = tg.OpSum([(1, {}), (0.5, {0: X, 99: X})])
    b = tg.Tree.product([[3.0, 1.0]] * 100)
    assert (solve(A, b).tree - b.apply(2 - A) / 0.75).norm() < 1e-8 * b.norm()


def test_a_tensor_train_matrix():
    matrix = values((64, 64))
    A = TTMatrix.from_dense(matrix, dims=([4] * 3, [4] * 3))
    check(A, tg.Tree.random([4] * 3, 2), matrix)
    with pytest.raises(ValueError, match="padded"):
        solve(TTMatrix.from_dense(np.eye(11)), ones(2))


def test_a_start_a_callback_and_an_interrupt(tmp_path):
    A, b = tg.models.heisenberg(8) + 4, tg.Tree.random([2] * 8, 1) * 1e10
    stopped = solve(A, b, callback=lambda record: record["sweep"] == 1)
    assert stopped.reason == "callback" and stopped.history[0]["residual"] == stopped.residual
    limited = unconverged("limit", A, b, max_sweeps=1)
    assert np.array_equal(tree_array(limited.tree), tree_array(stopped.tree))
    found = check(A, b, start=stopped.tree)
    assert not check(A, b, start=found.tree).history
    found.save(tmp_path / "solution")
    assert Solution.load(tmp_path / "solution").residual == found.residual

    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        solve(A, b, callback=interrupt)
    assert (caught.value.result.reason, caught.value.result.residual) == (
        "interrupted",
        stopped.residual,
    )


def test_zeros_and_bad_input():
    A, b = laplacian(4), ones(4)
    zero = solve(A, 0 * b)
    assert zero.converged and zero.tree.norm() == zero.residual == 0
    check(A, b, start=0 * b)
    for call, kind, message in [
        (lambda: solve(0 * A, b), ValueError, "A is zero"),
        (lambda: solve(np.eye(16), b), TypeError, "A must be"),
        (lambda: solve(A, np.ones(16)), TypeError, "from_dense"),
        (lambda: solve(A, ones(3)), ValueError, "site"),
        (lambda: solve(A, b * np.nan), ValueError, "NaN"),
        (lambda: solve(A, b, tol=-1), ValueError, "tol"),
        (lambda: solve(A, b, start=ones(5)), ValueError, "start"),
    ]:
        with pytest.raises(kind, match=message):
            call()


@pytest.mark.parametrize("dtype", [float, complex])
def test_gmres(backend, dtype):
    matrix, target = values((30, 30), dtype), values((5, 6), seed=1)
    for own, steps in (matrix, 30), (matrix, 10), (matrix[:, :3] @ matrix[:3], 30):
        moved = backend.from_host(own)

        def apply(x, moved=moved):
            return (moved @ backend.cast(x, np.dtype(dtype)).reshape(-1)).reshape(5, 6)

        found, left = tg.linalg.gmres(apply, backend.from_host(target), steps)
        missed = np.linalg.norm(host(apply(found)) - target) / np.linalg.norm(target)
        assert left == pytest.approx(missed, abs=1e-9)
        assert (left < 1e-9) == (own is matrix and steps == 30)
