import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tngraph as tg
from examples import gaussians
from tests.oracles import assert_close, tree_array, values
from tngraph.algorithms import (
    BlackBox,
    ConvergenceWarning,
    GridFunction,
    Quantics,
    TTMatrix,
    tci,
)

LINE = Quantics((0, 1))
LAYOUTS = ["auto", "interleaved", "fused", "branches"]


def lookup(array):
    return lambda points: array[tuple(points.T)]


@given(st.integers(1, 9), st.integers(1, 9), st.integers(1, 5), st.sampled_from([float, complex]))
def test_lu_reveals_the_rank(rows, columns, rank, dtype):
    matrix = values((rows, rank), dtype) @ values((rank, columns), dtype, 1)
    found = tg.linalg.pivoted_lu(matrix, atol=1e-11, favoured=np.arange(rows) % 2 == 0)
    assert len(found.rows) == min(rows, columns, rank)
    assert_close(found.left @ matrix[found.rows], matrix)


def test_maxvol(backend):
    matrix = values((200, 6))
    found = tg.linalg.maxvol(backend.from_host(matrix))
    assert abs(left := backend.to_host(found.left)).max() <= 1.05
    assert_close(left @ matrix[found.rows], matrix)


@given(st.lists(st.integers(1, 4), min_size=1, max_size=5), st.sampled_from(["chain", "random"]))
def test_any_small_array(dims, topology):
    array = values(dims, complex if len(dims) % 2 else float)
    found = tci(lookup(array), dims, topology=topology)
    assert found.converged
    assert_close(tree_array(found.tree), array, 1e-10)


@pytest.mark.parametrize("topology", ["chain", "balanced", "random"])
@pytest.mark.parametrize(("size", "dtype"), [(2, float), (3, complex), (30, float)])
def test_known_ranks_and_no_point_twice(topology, size, dtype):
    truth, seen = tg.Tree.random([size] * 10, 5, topology, dtype), []

    def f(points):
        seen.extend(map(tuple, points.tolist()))
        return truth.evaluate(points)

    found = tci(f, [size] * 10, topology=truth.topology)
    assert found.converged and len(seen) == len(set(seen)) == found.evaluations
    ranks = [dict(zip(t.splits(), t.bond_sizes(), strict=True)) for t in (found.tree, truth)]
    assert ranks[0] == ranks[1]
    assert (found.tree - truth).norm() < 1e-10


@pytest.mark.parametrize("scale", [1e-100, 1, 1e100])
@pytest.mark.parametrize(
    ("f", "rank"),
    [
        (np.exp, 1),
        (lambda x: np.sin(40 * x), 2),
        (lambda x: (x - 0.3) ** 3 + x, 4),
        (lambda x: x > 0.4, 2),
        (lambda x: x > 0.50001, 2),
    ],
)
def test_exact_ranks_at_any_scale(f, rank, scale):
    learned = LINE.interpolate(lambda x: scale * f(x))
    assert learned.tree.max_bond == rank and learned.cross.converged
    x = np.r_[np.arange(1024) * 2**20, int(0.50001 * 2**30) + np.arange(-9, 9)] / 2**30
    assert_close(learned(x), scale * f(x), 1e-10)


@pytest.mark.parametrize("seed", range(3))
def test_gaussians_and_a_step(seed):
    f = gaussians.line(seed)
    assert gaussians.worst_error(f, LINE.interpolate(f), 5000) < 1e-8


@pytest.mark.parametrize("seed", range(4))
def test_narrow_distant_peaks(seed):
    def f(x):
        return np.exp(-(((x - 0.123) / 2e-4) ** 2)) + np.exp(-(((x - 0.877) / 2e-4) ** 2))

    assert_close(LINE.interpolate(f, seed=seed).integrate(), 4e-4 * np.pi**0.5, 1e-8)


def test_a_needle_is_found_only_from_a_start():
    def f(points):
        return (points == np.arange(80) % 2).all(axis=1)

    with pytest.warns(ConvergenceWarning, match="only zeros.*start"):
        blind = tci(f, [2] * 80, max_evaluations=20_000)
    assert (blind.converged, blind.reason, blind.tree.norm()) == (False, "only zeros", 0)
    assert tci(f, [2] * 80, start=[np.arange(80) % 2]).tree.sum() == 1


def test_budgets_and_honest_errors():
    noise = lookup(values([2] * 20))
    for options in ({"max_bond": 6}, {"max_evaluations": 9000}, {"max_evaluations": 30}):
        with pytest.warns(ConvergenceWarning, match=f"raise {next(iter(options))}") as warned:
            found = tci(noise, [2] * 20, **options)
        assert len(warned) == 1 and warned[0].filename == __file__
        assert not found.converged and found.reason in options and found.error > 0.1
        assert found.tree.max_bond <= options.get("max_bond", 512)
        assert found.evaluations <= options.get("max_evaluations", 10**7)


def test_warm_starts_and_paid_values():
    def f(points):
        return 1 / (1 + points.sum(axis=1))

    rough, cold = tci(f, [4] * 20, 1e-4), tci(f, [4] * 20)
    warm = tci(rough.black_box, [4] * 20, start=rough)
    assert warm.converged and warm.evaluations < cold.evaluations
    with ThreadPoolExecutor(2) as pool:
        assert tci(f, [4] * 20, executor=pool).evaluations == cold.evaluations


@pytest.mark.parametrize("fault", [RuntimeError, KeyboardInterrupt])
def test_nothing_paid_for_is_lost(fault):
    seen, calls = [], iter(range(10**6))

    def f(points):
        if next(calls) == 12:
            raise fault
        seen.extend(map(tuple, points.tolist()))
        return np.cos(points.sum(axis=1))

    with pytest.raises(fault) as caught:
        tci(f, [3] * 20)
    box = caught.value.black_box
    assert len(box) == len(seen) > 0
    assert tci(box, [3] * 20).converged and len(seen) == len(set(seen))


def test_bad_functions_and_grids():
    with pytest.raises(ValueError, match=r"nan at the point \[1, 2\]"):
        tci(lambda p: np.where((p == [1, 2]).all(1), np.nan, 1.0), [3, 3])
    with pytest.raises(ValueError, match=r"inf at the point \[0.0\]"):
        LINE.interpolate(lambda x: np.where(x == 0, np.inf, x))
    with pytest.raises(ValueError, match="the first of which is"):
        tci(lambda points: points.T, [3, 3])
    with pytest.raises(ValueError, match="outside"):
        LINE.interpolate(np.exp)(1.5)
    with pytest.raises(ValueError, match="different grids"):
        LINE.interpolate(np.exp) + Quantics((0, 2)).interpolate(np.exp)
    with pytest.raises(ValueError, match="bits"):
        Quantics((0, 1), 64)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_arithmetic_and_files(layout, tmp_path):
    grid = Quantics([(0, 1), (-1, 1), (2, 3)], 24, layout)
    f = grid.interpolate(lambda x, y, z: np.cos(x + y) * z)
    g = grid.interpolate(lambda x, y, z: np.exp(x - z) + y)
    (2 * f * g - f + 1).save(tmp_path / "h")
    x, y, z = np.random.default_rng(0).random((3, 50)) + [[0], [-1], [2]]
    expected = np.cos(x + y) * z * (2 * (np.exp(x - z) + y) - 1) + 1
    assert_close(GridFunction.load(tmp_path / "h")(x, y, z), expected, 1e-6)
    assert_close(f.integrate(), 5 * np.sin(1) ** 2, 1e-6)


def test_a_large_product_is_interpolated():
    f, g = (LINE.interpolate(gaussians.line(seed)) for seed in (0, 1))
    x = np.random.default_rng(0).random(1000)
    assert_close((f * g)(x), f(x) * g(x), 1e-9)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("count", "bits"), [(1, 1), (1, 8), (2, 4), (3, 2)])
def test_fft(layout, count, bits):
    array, at = values([2**bits] * count, complex), np.indices([2**bits] * count)
    grid = Quantics([(0, 2**bits)] * count, bits, layout)
    learned = grid.interpolate(lambda *j: array[tuple(np.array(j, int))])
    assert_close(learned.fft()(*at), np.fft.fftn(array), 1e-10)
    assert_close(learned.fft().fft(inverse=True)(*at), array, 1e-10)


def test_the_fourier_transform_of_a_gaussian():
    learned = Quantics((-7, 9)).interpolate(lambda x: np.exp(-np.pi * (x - 0.3) ** 2))
    spectrum, k = learned.fourier(), np.r_[-80:80, 10**6] / 16
    assert_close(spectrum(k), np.exp(-np.pi * k**2 - 0.6j * np.pi * k), 1e-9)
    assert abs((spectrum.fourier(inverse=True) - learned)(k[:-1])).max() < 1e-9


@pytest.mark.parametrize("shape", [(1, 1), (64, 64), (97, 30), (3, 500)])
def test_matrices(shape, backend):
    matrix, batch = values(shape, complex), values((2, 5, shape[0]))
    whole = TTMatrix.from_dense(backend.from_host(matrix))
    assert_close(backend.from_host(batch) @ whole, batch @ matrix)
    assert_close(whole @ backend.from_host(matrix.T), matrix @ matrix.T)
    cut = TTMatrix.from_dense(matrix, 0.3)
    lost = np.linalg.norm(cut.to_dense() - matrix) / np.linalg.norm(matrix)
    assert lost <= 0.3 and cut.error == pytest.approx(lost, abs=1e-12)


def test_a_smooth_matrix_is_small():
    hilbert = 1 / (1 + np.add.outer(*[np.arange(512)] * 2))
    assert TTMatrix.from_dense(hilbert, 1e-8).parameters < hilbert.size / 25


def test_batches_that_finish_after_a_failed_one_are_kept():
    second_is_done = threading.Event()

    def f(points):
        if points[0, 0] == 0:
            second_is_done.wait(10)
            raise RuntimeError("the first batch")
        second_is_done.set()
        return points[:, 0]

    with ThreadPoolExecutor(2) as pool, pytest.raises(RuntimeError, match="first batch"):
        (box := BlackBox(f, [2], pool))(np.array([[0], [1]]))
    assert len(box) == 1
