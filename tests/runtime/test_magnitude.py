import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tngraph as tg
from tests import device
from tests.oracles import assert_close, filled, shapes

pytestmark = pytest.mark.usefixtures("each_tier")


def exact(network):
    """In rational numbers."""
    operands = []
    for tensor in network.values():
        entries = [Fraction(float(entry)) for entry in tensor.data.flat]
        operands += [np.array(entries, object).reshape(tensor.shape), list(tensor.indices)]
    return np.einsum(*operands, [])


@settings(max_examples=3 * settings().max_examples)
@given(shapes(6, (1, 2, 2)), st.sampled_from("fd"), st.sampled_from([math.inf, 1]), st.data())
def test_any_magnitudes(shape, dtype, largest, data):
    reach, tensors = np.finfo(dtype).maxexp - 10, []
    random = np.random.default_rng(data.draw(st.integers(0, 99)))
    for tensor in filled(*shape, positive=True).values():
        powers = random.integers(-reach, reach, data.draw(st.sampled_from([(), tensor.shape])))
        array = np.ldexp(tensor.data, powers) * (random.random(tensor.shape) < 0.85)
        tensors.append(tg.Tensor(np.asarray(array, dtype), tensor.indices))
    network = tg.Network(tensors, [])
    plan, expected = tg.plan(shape[0], [], shape[2], largest=largest), Fraction(exact(network))
    value, log_scale = network.contract_scaled(plan)
    found = Fraction(value.item()) * Fraction(2) ** round(log_scale / math.log(2))
    assert abs(found - expected) <= expected * Fraction(100 * float(np.finfo(dtype).eps))
    if Fraction(2) ** -int(reach) < expected < Fraction(2) ** int(reach):
        assert network.contract(plan).item() == pytest.approx(float(expected), rel=1e-5, abs=0)


@pytest.mark.parametrize("factor", [10.0, 0.1])
def test_a_result_out_of_range_names_contract_scaled(factor):
    network = tg.Network([tg.Tensor(-factor) for _ in range(401)])
    with pytest.raises(OverflowError, match="contract_scaled"):
        network.contract()
    value, log_scale = network.contract_scaled()
    assert value.item() < 0
    assert math.log(-value.item()) + log_scale == pytest.approx(401 * math.log(factor), rel=1e-13)


def test_a_tiny_slice_survives_beside_a_zero_one():
    vectors = [[1.0, 1e-100]] * 4 + [[0.0, 1.0]]
    network = tg.Network([tg.Tensor(vector, "i") for vector in vectors])
    plan = tg.plan(["i"] * 5, "", {"i": 2}, largest=1)
    value, log_scale = network.contract_scaled(plan)
    assert plan.sliced and math.log(value.item()) + log_scale == pytest.approx(-400 * math.log(10))


def test_marginals_of_a_network_that_overflows():
    bond = 1e100 * np.array([[2.0, 1.0], [1.0, 2.0]])
    chain = [tg.Tensor([1.0, 0.0], [0]), *(tg.Tensor(bond, [at, at + 1]) for at in range(50))]
    marginals = tg.Network(chain).marginals()
    assert_close(np.array([marginals[at][0] for at in range(51)]), (1 + 3.0 ** -np.arange(51)) / 2)


def test_nan_and_zero_are_named():
    with pytest.raises(ValueError, match="tensor 'B' holds NaN"):
        tg.Network({"A": tg.Tensor([1.0], "i"), "B": tg.Tensor([np.nan], "i")}).contract()
    zero = tg.Network([tg.Tensor([1.0, 0.0], "i"), tg.Tensor([0.0, 1.0], "i")])
    assert zero.contract().item() == zero.contract_scaled()[0].item() == 0
    with pytest.raises(ValueError, match="sums to zero"):
        zero.marginals()


def test_zero_has_no_scale():
    value, log_scale = tg.Network([tg.Tensor(0.0)], exponent=5000).contract_scaled()
    assert (value.item(), log_scale) == (0, 0)


def test_a_gradient_that_underflows_is_zero():
    network = tg.Network([tg.Tensor(x) for x in (1e-200, 1e-200, 1e300)])
    assert [g.item() for g in network.gradients().values()] == pytest.approx(
        [1e100, 1e100, 0], abs=0
    )


def test_an_exponent_costs_no_entry_its_range():
    network = tg.Network([tg.Tensor([1e300, 1e-300], "i")], exponent=1)
    assert network.contract().data.tolist() == [2e300, 2e-300]


def test_narrow_integers_do_not_hide_an_underflow():
    wrapping = np.full(256, 64, np.int8)  # its squares add up to 0 in its own dtype
    gains = [tg.Tensor(wrapping, [at]) for at in range(8)]
    tiny = [tg.Tensor(1e-170), tg.Tensor(1e-150)]
    in_turn = [(0, 1), *((0, left) for left in range(8, 0, -1))]
    found = tg.Network([*tiny, *gains], ()).contract(in_turn).item()
    assert found == pytest.approx(2.0**112 * 1e-170 * 1e-150, rel=1e-13, abs=0)


def test_a_device_that_flushes_subnormal_numbers(monkeypatch):
    def flushed(array):
        if isinstance(array, np.ndarray | np.generic) and array.dtype == np.float32:
            return np.where(abs(array) < np.finfo("f").tiny, np.float32(0), array)
        return array

    for name in ("__mul__", "__imul__"):

        def multiply(a, b):
            return device.DeviceArray(
                np.asarray(flushed(flushed(a._host) * flushed(device._inner(b))))
            )

        monkeypatch.setattr(device.DeviceArray, name, multiply)
    for factors in ([1e-20, 1e-20], [1e-40, 1e30]):
        factors = np.array(factors, np.float32)
        found = tg.Network(list(map(tg.Tensor, factors))).contract(backend="stand-in").item()
        assert found == pytest.approx(float(factors.prod()), rel=1e-4, abs=0)
