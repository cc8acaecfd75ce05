import math

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import tngraph as tg
from tests.oracles import Joint, assert_close, dense, filled, mixed_dtypes, shapes, values

REWRITES = ["fuse", "svd", "qr", "simplify", *(rule.__name__ for rule in tg.rules.RULES)]


def rewritten(network, kind, data):
    if kind == "simplify":
        return network.simplify()
    if kind not in ("fuse", "svd", "qr"):
        return tg.rewrite(network, [getattr(tg.rules, kind)])
    names = data.draw(st.lists(st.sampled_from(list(network)), min_size=1, max_size=4))
    if kind == "fuse":
        return network.apply(tg.fuse(network, *names))
    indices = network[names[0]].indices
    assume(len(set(indices)) == len(indices) and network.dtype != bool)
    left = data.draw(st.permutations(indices))[: data.draw(st.integers(0, len(indices)))]
    return network.apply(tg.split(network, names[0], left, kind))


@settings(max_examples=8 * settings().max_examples)
@given(shapes(), st.sampled_from(REWRITES), st.data())
def test_every_exact_rewrite_keeps_the_value(backend, shape, kind, data):
    inputs, output, sizes = shape
    dtypes, seed = data.draw(mixed_dtypes(len(inputs))), data.draw(st.integers(0, 999))
    arrays = []
    for at, (term, dtype) in enumerate(zip(inputs, dtypes, strict=True)):
        lengths = [sizes[index] for index in term]
        zeros = values(lengths, bool, seed + 50 + at) if seed % 2 else False
        arrays.append(np.where(zeros, False, values(lengths, dtype, seed + at)))
    joint = Joint(arrays, inputs, sizes)
    doubles = [at for at, array in enumerate(arrays) if array.dtype.char in "dD"]
    power = data.draw(st.sampled_from([0, 0, 600, -600]))
    scaled = [a * 2.0**power if at in doubles else a for at, a in enumerate(arrays)]
    network = tg.Network(list(map(tg.Tensor, scaled, inputs)), output, -power * len(doubles))
    after = rewritten(network.to(backend), kind, data)
    found = np.asarray(after.contract())
    if kind in ("svd", "qr"):  # a factorisation is right to its norm, not entry by entry
        norms = math.prod(np.linalg.norm(array.astype(complex).ravel()) for array in arrays)
        allowed = joint.rounding * norms * math.prod(sizes.values()) ** 0.5 + joint.smallest
        assert abs(found - joint.summed(output)[0]).max() <= allowed
        return
    assert found.dtype == network.contract().dtype
    if found.dtype == bool:
        assert np.array_equal(found, joint.summed(output)[0] != 0)
    else:
        joint.check(found, output, floor=100)
    if (
        kind != "fuse" or found.dtype != bool
    ):  # nor may the count of a logical network's terms change
        value, log_scale = after.contract_scaled()
        scale = 2.0 ** round(log_scale / math.log(2))
        joint.check(np.asarray(value, complex) * scale, output, floor=100 * max(scale, 1))


def test_a_part_is_fused_in_the_networks_dtype():
    mask, weights = np.ones((3, 3), bool), values((3, 3))
    ring = [tg.Tensor(mask, "i j"), tg.Tensor(mask, "j k"), tg.Tensor(weights, "k i")]
    network = tg.Network(ring)
    assert_close(network.apply(tg.fuse(network, 0, 1)).contract(), 3 * weights.sum())


@pytest.mark.parametrize(
    ("dtype", "small", "large"), [("d", 1e-200, 1e300), ("f", 1e-25, 1e30), ("D", 1e-200, 1e300)]
)
def test_fusing_loses_no_entry_to_underflow(backend, dtype, small, large):
    vectors = np.array([[small, -1, 0]] * 4 + [[large, 0, 0]], dtype)
    network = tg.Network([tg.Tensor(vector, "i") for vector in vectors], "i").to(backend)
    pair = network.replace([2, 3], {})
    found = np.asarray(pair.apply(tg.fuse(pair, 0, 1)).contract())
    assert found.tolist() == pytest.approx([large * small * small, 0, 0], rel=1e-5, abs=0)
    with pytest.raises(OverflowError, match="span more"):
        tg.fuse(network, 0, 1, 2, 3)


def test_integers_stay_exact_or_the_rewrite_is_refused():
    unsigned = np.array([2**63 + 1, 2**63], np.uint64)
    mixed = tg.Network(
        [tg.Tensor(unsigned, "i"), tg.Tensor(np.array([1, -1], np.int8), "i"), tg.Tensor(True)]
    )
    for network in (mixed, mixed.simplify(), mixed.apply(tg.fuse(mixed, 0, 2))):
        assert network.contract().item() == 1
    wide = tg.Network([tg.Tensor(v, "i") for v in ([2**62 + 1, 2**62], [4, 4], [1, -1])], ())
    assert wide.contract().item() == 4
    with pytest.raises(OverflowError, match="past 64 bits"):
        tg.fuse(wide, 0, 1)


def test_a_logical_network_keeps_its_marginals():
    network = tg.Network([tg.Tensor(np.tril(np.ones((3, 3), bool)), "i j")], "i")
    assert_close(network.simplify().marginals()["i"], np.array([1, 2, 3]) / 6)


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
