"""What every back end must do alike."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tngraph as tg
from tests import device
from tests.oracles import assert_close, dense, filled, host, lattice, shapes, terms_size, values

DTYPES = ["float64", "float32", "complex128", "complex64", "int64", "bool"]


@pytest.fixture(autouse=True)
def planned(request):
    """On a GPU the kernels run even the smallest job; elsewhere a plain loop would."""
    on_a_gpu = "cupy" in request.node.name
    with tg.tier("fused" if on_a_gpu else "eager"):
        yield


@given(shapes(), st.sampled_from(DTYPES))
def test_contraction(backend, shape, dtype):
    network = filled(*shape, dtype)
    result = network.contract(backend=backend)
    assert (result.backend, result.dtype, result.indices) == (backend, dtype, network.output)
    assert_close(result, dense(network), least=terms_size(network))


@given(shapes(), st.sampled_from(DTYPES[:4]), st.integers(1, 4))
def test_sliced_program(backend, shape, dtype, largest):
    network = filled(*shape, dtype)
    program = tg.plan(*shape, largest=largest).compile(dtype, backend)
    assert_close(program(*network.to(backend).arrays), dense(network), least=terms_size(network))


@given(shapes(), st.sampled_from(["float64", "complex128"]), st.sampled_from([math.inf, 2]))
def test_gradients(backend, shape, dtype, largest):
    network = filled(*shape, dtype)
    cotangent = values([shape[2][index] for index in shape[1]], dtype, 99)
    found = network.to(backend).gradients(tg.plan(*shape, largest=largest), cotangent=cotangent)
    for name, tensor in network.items():  # the value is linear in each tensor
        direction = values(tensor.shape, dtype, 7)
        change = dense(network.replace([name], {name: tg.Tensor(direction, tensor.indices)}))
        expected = (change * cotangent).sum()
        assert (np.asarray(found[name]) * direction).sum() == pytest.approx(expected, abs=1e-9)


@given(shapes(), st.sampled_from([math.inf, 2]))
def test_marginals(backend, shape, largest):
    network = filled(*shape, positive=True)
    found = network.to(backend).marginals(tg.plan(*shape, largest=largest))
    assert found.keys() == network.sizes.keys()
    for index, marginal in found.items():
        assert_close(marginal, dense(network, [index]) / dense(network, []))


@pytest.mark.parametrize("dtype", DTYPES[:4])
@pytest.mark.parametrize(
    ("equation", "sizes"),
    [
        ("ij,jk->ik", (131, 300, 77)),
        ("ij,kj->ki", (700, 600, 500)),
        ("bij,bjk->bik", (3001, 3, 5, 2)),
        ("bij,bkj->kbi", (9, 70, 80, 90)),
        ("ij,ij->", (1000, 333)),
        ("ij,ij->i", (17, 9001)),
        ("ij,ij->j", (9001, 17)),
        ("abcdefgh,hbx->xgfedca", (5, 4, 3, 6, 2, 7, 3, 4, 3)),
        ("na,ns,asb->nb", (20011, 9, 2, 11)),
        ("abc,cd,bde,ef->fa", (40, 33, 21, 52, 9, 65)),
        ("iijk->kj", (30, 41, 52)),
    ],
)
def test_large_steps_with_strided_operands(backend, fused, equation, sizes, dtype):
    terms, output = equation.split("->")
    terms = terms.split(",")
    size = dict(zip(dict.fromkeys("".join(terms)), sizes, strict=True))
    arrays = [values([size[i] for i in term], dtype, at) for at, term in enumerate(terms)]
    expected = np.einsum(equation, *arrays, optimize=True)
    program = tg.plan(terms, output, size).compile(dtype, backend)
    assert_close(program(*map(backend.from_host, arrays)), expected)
    turned = [backend.from_host(np.repeat(array.T, 2, axis=0))[::2] for array in arrays]
    assert_close(program(*(backend.transpose(a, range(a.ndim)[::-1]) for a in turned)), expected)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "int64"])
def test_einsum_wraps_integers_as_numpy_does(backend, dtype):
    a = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (40, 50), dtype)
    assert_close(tg.einsum("ij,kj->ik", a, a, backend=backend), np.einsum("ij,kj->ik", a, a))


@pytest.mark.parametrize("dtype", ["float64", "float32", "complex128"])
def test_intermediates_out_of_range(backend, dtype):
    factors = [10 * np.eye(2, dtype=dtype)] * 400 + [np.eye(2, dtype=dtype) / -10] * 401
    ring = tg.Network([tg.Tensor(f, [at, (at + 1) % 801]) for at, f in enumerate(factors)])
    in_turn = [(0, 1), *((0, left) for left in range(799, 0, -1))]
    assert ring.contract(in_turn, backend=backend).item() == pytest.approx(-0.2, rel=1e-4)


def test_more_than_64_axes_in_a_step(backend):
    a = tg.Tensor(values((2,) * 3 + (1,) * 40), range(43))
    b = tg.Tensor(values((2,) * 3 + (1,) * 40), [0, 1, 2, *range(50, 90)])
    network = tg.Network([a, b], output=[])
    assert_close(network.contract(backend=backend), np.vdot(a.data, b.data))


def test_memory_limit_slices(backend):
    network, expected = lattice(6, 6)
    limit = network.plan().peak_bytes // 2
    assert network.plan(memory=limit).sliced
    assert_close(network.contract(memory=limit, backend=backend), expected)


def test_inputs_are_unchanged_and_results_are_not_reused(backend):
    network = filled([[0, 1], [1, 2], [2, 3]], [0, 3], dict.fromkeys(range(4), 30))
    arrays, program = network.to(backend).arrays, network.plan().compile(backend=backend)
    first = program(*arrays)
    for array, original in zip(arrays, network.arrays, strict=True):
        np.testing.assert_array_equal(host(array), original)
    expected = dense(network)
    arrays[0][...] *= 2
    assert_close(program(*arrays), 2 * expected)
    assert_close(first, expected)


@pytest.mark.parametrize("dtype", DTYPES[:4])
@pytest.mark.parametrize("rows", [12, 600])
def test_factorisations(backend, dtype, rows):
    matrix = values((rows, 5), dtype) @ values((5, rows // 2), dtype, 1)
    for factoriser in (tg.linalg.qr, tg.linalg.truncated_svd):
        left, right = map(host, factoriser(backend.from_host(matrix))[:2])
        assert_close(left @ right, matrix)
        assert_close(left.conj().T @ left, np.eye(left.shape[1], dtype=dtype))
    assert left.shape[1] == 5


@given(shapes(), st.sampled_from(DTYPES))
def test_simplify(backend, shape, dtype):
    network = filled(*shape, dtype)
    assert_close(
        network.to(backend).simplify().contract(), dense(network), least=terms_size(network)
    )


def test_mixed_devices_are_named():
    a, b = tg.Tensor(np.ones(2), "i"), tg.Tensor(np.ones(2), "i").to("stand-in")
    with pytest.raises(ValueError, match="tensor 'A' is on numpy, but tensor 'B' is on stand-in"):
        tg.Network({"A": a, "B": b})
    for x, y in itertools.permutations([a.data, b.data]):
        tg.einsum("i,i", x, x)
        with pytest.raises(ValueError, match="mixed devices"):
            tg.einsum("i,i", x, y)


def test_a_program_neither_transfers_nor_synchronises():
    network = lattice(4, 3)[0].to("stand-in")
    for largest in (math.inf, 27):
        plan = tg.plan(*network.plan().shapes, largest=largest)
        program = plan.compile(backend="stand-in")
        device.counts.clear()
        program(*network.arrays)
        assert device.counts["transfers"] == device.counts["synchronisations"] == 0
        assert device.counts["launches"] <= 3 * len(network) * plan.slices


def test_missing_cupy_says_what_to_install(monkeypatch):
    monkeypatch.setitem(__import__("sys").modules, "cupy", None)
    with pytest.raises(ImportError, match="pip install cupy"):
        tg.get_backend("cupy")
