import numpy as np
import pytest
from hypothesis import given

import tngraph as tg
from tests.oracles import assert_close, dense, filled, shapes, values


@given(shapes())
def test_fuse_keeps_the_value(shape):
    network = filled(*shape)
    fused = network.apply(tg.fuse(network, 0, len(network) - 1))
    assert len(fused) == max(len(network) - 1, 1)
    assert_close(dense(fused), dense(network))


@pytest.mark.parametrize("max_bond", [2, 3, 4])
def test_split_returns_its_error(max_bond):
    array = (values((6, 3), complex) @ values((3, 8), complex)).reshape(2, 3, 8)
    network = tg.Network({"T": tg.Tensor(array, "a b c")})
    step = tg.split(network, "T", "b a", max_bond=max_bond, names=("U", "V"), bond="x")
    after = network.apply(step)
    assert after.sizes["x"] == min(max_bond, 3)
    error = np.linalg.norm(dense(after) - array) / np.linalg.norm(array)
    assert step.error == pytest.approx(error, abs=1e-13)
    assert (error < 1e-13) == (max_bond >= 3)
    assert_close(dense(network.apply(tg.split(network, "T", "c", "qr"))), array)


def test_split_to_a_tolerance():
    network = tg.Network([tg.Tensor(np.diag([1, 1e-2, 1e-4, 1e-6]), "i j")])
    assert tg.split(network, 0, "i", tol=1e-3).new[0, 0].shape == (4, 2)


def test_split_names_a_tensor_with_nan():
    with pytest.raises(ValueError, match="tensor 'T'"):
        tg.split(tg.Network({"T": tg.Tensor(np.full((2, 2), np.nan), "i j")}), "T", "i")


def test_an_svd_that_fails_is_retried(monkeypatch):
    def failing(*_, **__):
        raise np.linalg.LinAlgError

    monkeypatch.setattr(np.linalg, "svd", failing)
    left, right, *_ = tg.linalg.truncated_svd(values((4, 5)))
    assert_close(left @ right, values((4, 5)))


@given(shapes())
def test_simplify_with_zeros_can_be_replayed(shape):
    masks = filled(*shape, bool)
    network = tg.Network(
        [tg.Tensor(t.data * masks[at].data, t.indices) for at, t in filled(*shape).items()],
        shape[1],
    )
    simple = network.simplify(trace := [])
    assert_close(dense(simple), dense(network))
    assert_close(dense(network.apply(*trace)), dense(network))
    simple.simplify(again := [])
    assert not again


def test_diagonal_gates_become_hyperedges():
    phase = np.diag([1, 1, 1, -1.0]).reshape(2, 2, 2, 2)
    network = tg.Network([tg.Tensor(values((2, 2, 2)), "a b x"), tg.Tensor(phase, "a b c d")])
    merged = tg.rewrite(network, [tg.rules.merge_diagonal, tg.rules.sum_within])
    assert merged[1].shape == (2, 2)
    assert_close(dense(merged), dense(network))


def test_simplify_loses_nothing_to_range():
    scalars = tg.Network([tg.Tensor(x) for x in [1e10] * 400 + [1e-10] * 400])
    assert len(scalars.simplify()) == 1 and scalars.simplify().contract().item() == pytest.approx(1)
    vectors = tg.Network([tg.Tensor(v, "i") for v in [[1, 1e-200]] * 3 + [[1e-300, 1e300]] * 2])
    assert vectors.simplify().contract().item() == pytest.approx(1)


def test_a_users_rule():
    def split_wide(network, name):
        indices = network[name].indices
        return tg.split(network, name, indices[:2]) if len(indices) > 3 else None

    network = tg.Network([tg.Tensor(values((2,) * 6), range(6))])
    result = tg.rewrite(network, [split_wide], trace := [])
    assert [step.rule for step in trace] == ["split"] * 3 and len(result) == 4
    assert_close(dense(result), dense(network))


def test_rules_that_cycle_are_stopped():
    with pytest.raises(RuntimeError, match="'same' keeps applying"):
        tg.rewrite(
            tg.Network([tg.Tensor(1)]), [lambda net, x: tg.Rewrite("same", (x,), {x: net[x]})]
        )
