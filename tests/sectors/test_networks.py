"""Networks of tensors with charges, on every back end, against dense arrays with their signs."""

import math
import pickle

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tngraph as tg
from tests import device
from tests.sectors import graded
from tests.sectors.graded import KINDS, random_network, random_space, random_tensor
from tngraph.cli import main

seeds, kinds = st.integers(0, 2**32), st.sampled_from(KINDS)
dtypes = st.sampled_from([float, complex])
few = settings(max_examples=max(settings().max_examples // 2, 1))
MODE = tg.Space({"N": [0, 1]}, odd=[False, True])


def assert_close(found, expected, atol=1e-11):
    assert_allclose(np.asarray(found), np.asarray(expected), atol=atol)


def living(seed, kind, count, dtype=float):
    """A random network that is not zero."""
    random = np.random.default_rng(seed)
    while True:
        tensors, output = random_network(random, kind, count, dtype)
        if tg.contract(*tensors).norm():
            return tg.Network(tensors, output), random


def random_path(random, count):
    return [tuple(random.choice(left, 2, replace=False)) for left in range(count, 1, -1)] or [(0,)]


def matrix(array, rows, columns, space=MODE):
    return tg.ChargedTensor(array, {rows: space, columns: space.dual})


def chain(*diagonals, dtype=float, output=None):
    matrices = [matrix(np.diag(own).astype(dtype), at, at + 1) for at, own in enumerate(diagonals)]
    return tg.Network(matrices, output)


@few
@given(seeds, kinds, st.integers(1, 5), dtypes)
def test_one_value_for_every_plan_and_order(backend, seed, kind, count, dtype):
    network, random = living(seed, kind, count, dtype)
    expected = graded.value(network.values(), list(network.output))
    shuffled = {name: network[name] for name in random.permutation(count).tolist()}
    network = tg.Network(shuffled, network.output).to(backend)
    path = random_path(random, count)
    for plan in (None, path, network.plan(), network.plan(path=path)):
        value = network.contract(plan)
        assert (value.backend, value.indices) == (backend, network.output)
        assert_close(value, expected)
    value, log_scale = network.contract_scaled()
    assert_close(value * math.exp(log_scale), expected)


@few
@given(seeds, kinds, st.integers(1, 4), dtypes)
def test_a_bra_closes_a_ket_to_its_squared_norm(backend, seed, kind, count, dtype):
    ket = living(seed, kind, count, dtype)[0].to(backend)
    square = np.linalg.norm(np.asarray(ket.contract())) ** 2
    for side in (ket, ket.bra()):
        assert (side.bra() @ side).contract().item() == pytest.approx(square)
    assert_close(ket.bra().bra().contract(), ket.contract())
    assert (ket.bra() @ ket).bra().contract().item() == pytest.approx(square)


@few
@given(seeds, kinds, st.integers(1, 4), dtypes, st.sampled_from(["ones", "array", "charged"]))
def test_gradients_by_differences(backend, seed, kind, count, dtype, form):
    network, random = living(seed, kind, count, dtype)
    value = network.contract()
    weights = np.ones(value.shape) if form == "ones" else random.standard_normal(value.shape)
    cotangent = None if form == "ones" else weights
    if form == "charged":
        cotangent = value.with_vector(random.standard_normal(value.entries) * 1j)
        weights, cotangent = np.asarray(cotangent), cotangent.transpose(value.indices[::-1])
    found = network.to(backend).gradients(random_path(random, count), cotangent=cotangent)
    for name, tensor in network.items():  # the value is linear in each, so any step is exact
        step = tensor.with_vector(random.standard_normal(tensor.entries))
        moved = {**network, name: tensor + step}.values()
        difference = graded.value(moved, list(network.output)) - np.asarray(value)
        assert found[name].spaces == tensor.spaces and found[name].backend is backend
        assert_close(
            np.sum(np.asarray(found[name]) * np.asarray(step)), np.sum(weights * difference)
        )


@few
@given(seeds, kinds)
def test_traces(backend, seed, kind):
    random = np.random.default_rng(seed)
    a, b, c = (random_space(random, kind, 4) for _ in range(3))
    legs = [("a", a), ("A", a.dual), ("b", b), ("B", b.dual), ("c", c)]
    tensor = random_tensor(random, dict([legs[at] for at in random.permutation(5)]))
    closed, other = (
        tensor.rename({"A": "a", "B": "b"}),
        random_tensor(random, {"c": c.dual, "d": c}),
    )
    expected = graded.value([closed, other], ["d"])
    network = tg.Network([other, closed]).to(backend)
    assert_close(network.contract(), expected)
    assert_close(tg.contract(*network.values()), expected)
    assert_close(network.simplify().contract(), expected)
    assert_close(np.sum(np.asarray(network.gradients()[1]) * np.asarray(closed)), expected.sum())


@few
@given(seeds, kinds, st.integers(1, 3))
def test_legs_without_charge_may_be_hyperedges(backend, seed, kind, count):
    """Against a sum over their values of the oracle's, with a dense tensor among the others."""
    network, random = living(seed, kind, count)
    sizes, tensors = {"x": 2, "y": 3}, []
    for tensor in network.values():
        names = random.choice(["x", "y"], random.integers(3)).tolist()
        extra = {f"{name}{at}": sizes[name] for at, name in enumerate(names)}
        array = np.multiply.outer(np.ones(list(extra.values())), np.asarray(tensor))
        wider = tg.ChargedTensor(array * random.random(array.shape), {**extra, **tensor.spaces})
        tensors.append(wider.rename({name: name[0] for name in extra}))
    weights, kept = random.random((2, 3)), ["y"][: random.integers(2)]
    terms = np.zeros((2, 3, *[network.sizes[index] for index in network.output]))
    for x, y in np.ndindex(2, 3):
        chosen = [tensor.select({"x": x, "y": y}) for tensor in tensors]
        terms[x, y] = weights[x, y] * graded.value(chosen, list(network.output))
    expected = terms.sum(0 if kept else (0, 1))
    mixed = tg.Network([*tensors, tg.Tensor(weights, "x y")], [*kept, *network.output]).to(backend)
    path = random_path(random, count + 1)
    assert_close(mixed.contract(path), expected)
    assert_close(mixed.simplify().contract(), expected)
    assert_close(tg.contract(*mixed.values(), output=mixed.output), expected)
    first, *rest = mixed.values()
    image = tg.bind(first, *rest, output=mixed.output)(first.vector())
    assert np.linalg.norm(backend.to_host(image)) == pytest.approx(np.linalg.norm(expected))
    gradients = mixed.gradients(path)
    assert_close(np.asarray(gradients[count]) * weights, terms.reshape(2, 3, -1).sum(2))
    for name, tensor in enumerate(tensors):
        assert_close(np.sum(np.asarray(gradients[name]) * np.asarray(tensor)), terms.sum())


@few
@given(seeds, kinds, dtypes)
def test_rewrites_keep_the_value(backend, seed, kind, dtype):
    network, random = living(seed, kind, 4, dtype)
    expected, network = np.asarray(network.contract()), network.to(backend)
    with tg.tracing() as tracer:
        changed = network.apply(tg.fuse(network, 3, 1))
        rows = changed[3].indices[: random.integers(1, 3)]
        changed = changed.apply(tg.split(changed, 3, rows, random.choice(["svd", "qr"])))
        assert_close(changed.contract(), expected)
        changed = changed.simplify()
    copies = pickle.loads(pickle.dumps(changed.to("numpy"))), tracer.of(changed).replay()
    for same in (changed, *copies, tg.Network.from_networkx(changed.to_networkx())):
        assert_close(same.contract(), expected)
    assert_close(network.rename({0: "new"}).contract(), expected)
    last = network.output[-1]
    for state in np.flatnonzero(~network.contract().space(last).odd):
        assert_close(network.select({last: state}).contract(), expected[..., state])


def test_a_large_network_of_free_fermions():
    """Its value is a determinant. With the sign of each mode's loop left out, it would not be."""
    random, count = np.random.default_rng(0), 6
    whole, tensors, wires = np.eye(count), [], [(mode, 0) for mode in range(count)]
    for step, (i, j) in enumerate([random.choice(count, 2, replace=False) for _ in range(30)], 1):
        u, gate = random.standard_normal((2, 2)), np.zeros((4, 4))
        gate[0, 0], gate[1:3, 1:3], gate[3, 3] = 1, u[::-1, ::-1], np.linalg.det(u)
        legs = {(i, step): MODE, (j, step): MODE, wires[j]: MODE.dual, wires[i]: MODE.dual}
        tensors.append(tg.ChargedTensor(gate.reshape(2, 2, 2, 2).swapaxes(2, 3), legs))
        whole[[i, j]], wires[i], wires[j] = u @ whole[[i, j]], (i, step), (j, step)
    ends = {wire: (mode, 0) for mode, wire in enumerate(wires)}
    network = tg.Network([tensor.rename(ends) for tensor in tensors])
    assert network.contract().item() == pytest.approx(np.linalg.det(np.eye(count) - whole))


def test_the_planner_sees_effective_sizes():
    many = tg.Space({"N": np.arange(400) % 100})
    network = tg.Network([tg.ChargedTensor.random({"a": many, "b": many.dual, "c": 7})])
    assert network.plan().shapes[2] == {"a": 40, "b": 40, "c": 7}
    assert "ChargedTensor" in repr(network) and "flops" in repr(network.plan())


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
def test_any_magnitude(backend, dtype):
    large = float(np.finfo(dtype).max) ** 0.9
    network = chain(*[[large, large / 2]] * 5, dtype=dtype).to(backend)
    with pytest.raises(OverflowError, match="contract_scaled"):
        network.contract()
    with pytest.raises(OverflowError, match="the gradient of 0"):
        network.gradients()
    with pytest.raises(OverflowError, match="the result, about 1e-"):
        chain(*[[1 / large] * 2] * 2, dtype=dtype).to(backend).contract()
    value, log_scale = network.contract_scaled()
    assert_close(value * math.exp(log_scale - 5 * math.log(large)), np.diag([1, 1 / 32]), 1e-6)
    lowered = tg.Network(network, None, -5 * math.frexp(large)[1])
    expected = np.diag([1, 1 / 32]) * math.frexp(large)[0] ** 5
    for same in (lowered, lowered.simplify(), lowered.apply(tg.fuse(lowered, 0, 1, 2))):
        assert same.contract().dtype == dtype
        assert_close(same.contract(), expected, 1e-6)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_a_sector_far_under_another_is_not_lost(backend, dtype):
    small = float(np.finfo(dtype).tiny) ** 0.7
    network = chain(*[[1, small]] * 4, [2, 3], *[[1, 1 / small]] * 4, dtype=dtype).to(backend)
    in_turn = [(0, 1)] + [(0, left) for left in range(7, 0, -1)]
    assert_close(network.contract(in_turn), np.diag([2, 3]), 1e-5)
    with pytest.raises(OverflowError, match="span more"):
        tg.fuse(network, 0, 1, 2, 3)
    assert_close(network.simplify().contract(), np.diag([2, 3]), 1e-5)
    network = chain(*[[1, small]] * 4, [2, 3], *[[1, 1 / small]] * 4, dtype=dtype)
    lost = tg.Network({**network, 0: network[0] * 0}).to(backend)
    assert lost.contract_scaled(in_turn)[1] == 0 == lost.contract(in_turn).norm()
    gradient = chain([1, small], [2, 3], [1, 1 / small], dtype=dtype).to(backend).gradients()[1]
    assert_close(gradient, np.eye(2), 1e-5)


@given(st.lists(st.lists(st.integers(-300, 300), min_size=2, max_size=2), min_size=1, max_size=6))
def test_every_entry_is_right_or_out_of_range(powers):
    network, totals = chain(*10.0 ** np.array(powers)), np.sum(powers, 0)
    if -323 <= totals.max() <= 308:
        assert_allclose(np.asarray(network.contract()), np.diag(10.0**totals), 1e-12, 1e-322)
    else:
        with pytest.raises(OverflowError):
            network.contract()


def test_the_inputs_are_not_changed():
    tensor = matrix(np.eye(2), "a", "b")
    assert_close(tg.Network([tensor], None, 3).contract(), 8 * np.eye(2))
    assert_close(tensor, np.eye(2))


def test_a_job_too_large_is_not_started():
    wide, rich = tg.Space({"N": np.arange(2**16) % 2}), tg.Space({"N": np.arange(50)})
    for space, count in [(wide, 3), (wide, 5), (rich, 11)]:
        vectors = [tg.ChargedTensor.random({at: space}) for at in range(count)]
        with pytest.raises(tg.TooLargeError):
            tg.Network(vectors).contract()
        with pytest.raises(tg.TooLargeError):
            tg.contract(*vectors)
    with pytest.raises(tg.TooLargeError):
        np.asarray(tg.ChargedTensor.random(dict.fromkeys(range(7), rich)))


def test_what_does_not_fit_is_named():
    one, other = matrix(np.eye(2), "a", "b"), tg.Space({"N": [1, 0]}, odd=[True, False])
    odd = tg.ChargedTensor([0, 1], {"c": MODE})
    for second, output, message in [
        (matrix(np.eye(2), "c", "b"), None, "'b' has the same space on tensor 'A' and .* 'B'"),
        (matrix(np.eye(2), "b", "c", other), None, r"\[0, 1\].* 'A', and .*\[1, 0\].* 'B'"),
        (tg.Tensor(np.eye(2), "b c"), None, "2 states without charge on tensor 'B'"),
        (matrix(np.eye(2), "b", "c"), "a b c", "'b' is a hyperedge.*'A', 'B', and the output"),
        (matrix(np.eye(2), "b", "c"), "a", "'c' is summed alone"),
        (tg.ChargedTensor([1], {"c": tg.Space({"Sz": [0]})}), None, "'A' has the charges.*'B'"),
        (tg.Tensor(np.ones(0), "c"), None, "'B' is empty"),
    ]:
        with pytest.raises(tg.ChargeError, match=message):
            tg.Network({"A": one, "B": second}, output)
        with pytest.raises(tg.ChargeError):
            tg.contract(one, second, output=output)
    with pytest.raises(tg.ChargeError, match="same space"):
        chain([1, 1], [1, 1]).replace([1], {1: matrix(np.eye(2), 2, 1)})
    with pytest.raises(tg.ChargeError, match="'A' and 'B' have the same label"):
        tg.Network({"A": odd, "B": odd.rename({"c": "d"})})
    with pytest.raises(ValueError, match="tensor 1 holds NaN"):
        tg.Network([odd, one * math.nan]).contract()
    with pytest.raises(ValueError, match="the plan does not fit"):
        chain([1, 1], [1, 1]).contract(chain([1, 1]).plan())
    with pytest.raises(tg.ChargeError, match="the value's spaces"):
        tg.Network([one]).gradients(cotangent=one.conj())
    with pytest.raises(ValueError, match="listed twice"):
        tg.contract(one, output="a b b")


def test_what_charges_lack_is_refused_by_name(tmp_path, capsys):
    network = chain([1, 2], [3, 4], [5, 6])
    tensor, shapes = network[0], ([[0, 1], [1, 2], [2, 3]], [0, 3], dict.fromkeys(range(4), 9))
    for name, call in {
        "marginals": network.marginals,
        "max_product": network.max_product,
        r"plan\(memory": lambda: network.plan(memory="1GB"),
        r"contract\(memory": lambda: network.contract(memory="1GB"),
        r"scaled\(checkpoint": lambda: network.contract_scaled(checkpoint=tmp_path / "run"),
        r"gradients\(executor": lambda: network.gradients(executor=object()),
        "slices": lambda: network.contract(tg.plan(*shapes, largest=9)),
        "einsum": lambda: tg.einsum("ab->ba", tensor),
        "Cell": lambda: tg.Cell(tensor, inputs=[[0]], output=[1]),
        "RandomisedSVD": lambda: tg.factor(tensor, [0], tg.RandomisedSVD(1)),
        "inverse_factors": lambda: tg.inverse_factors(tg.factor(tensor, [0])),
    }.items():
        with pytest.raises(tg.ChargeError, match=name):
            call()
    tg.save(network, tmp_path / "network.tng")
    for command in ("plan", "contract"):
        assert main([command, str(tmp_path / "network.tng")]) == 1
        assert "the command line does not take tensors with charges" in capsys.readouterr().err


def test_labels_order_odd_tensors():
    first, second = (tg.ChargedTensor([0, 1], {name: MODE}) for name in "ab")
    forwards = np.asarray(tg.Network([second, first], "a b").contract())
    backwards = tg.Network([first.labelled(11), second.labelled(10)], "a b").contract()
    assert_close(backwards, -forwards)
    assert abs(forwards[1, 1]) == 1


def test_a_picture_and_a_graph():
    pytest.importorskip("matplotlib")
    network = living(0, "fermions", 4)[0]
    assert (network.bra() @ network).draw().axes and network.plan().draw().axes
    assert nx.is_connected(network.to_networkx())


def test_a_bound_function_uploads_nothing_again():
    network = living(3, "fermions", 3)[0]
    first, *rest = network.to(device.STAND_IN).values()
    function = tg.bind(first, *rest, output=network.output)
    function(first.vector())
    before = device.counts["transfers"]
    function(first.vector())
    assert device.counts["transfers"] == before
    with pytest.raises(ValueError, match="mixed devices"):
        function(network[0].vector())


@pytest.mark.parametrize("backend", ["torch"], indirect=True)
@pytest.mark.parametrize("dtype", [float, complex])
def test_autograd(backend, dtype):
    torch = backend.xp
    network = living(5, "fermions", 3, dtype)[0].to(backend)
    vectors = [tensor.buffer.requires_grad_() for tensor in network.values()]

    def results(*vectors):
        tensors = [own.with_vector(v) for own, v in zip(network.values(), vectors, strict=True)]
        ket = tg.Network([tensors[0] * 1e-200, tensors[1] * 1e200, tensors[2]], network.output)
        again = tg.ChargedTensor(tensors[0].to_dense().data, tensors[0].spaces)
        found = ket.contract(), (ket.bra() @ ket).contract(), tg.contract(*tensors), again
        return torch.cat([tensor.to_dense().vector() for tensor in found])

    assert torch.autograd.gradcheck(results, vectors, fast_mode=True)
    with pytest.raises(tg.linalg.GradientError, match="factorisation"):
        tg.factor(network[0], network[0].indices[:1])


@pytest.mark.parametrize("backend", ["torch"], indirect=True)
def test_autograd_at_the_edges(backend):
    def tracked(network):
        network = network.to(backend)
        network[0].buffer.requires_grad_()
        return network

    network = tracked(chain([1, 1e-30], [1, 1e30], dtype="float32"))
    network.contract().vector().sum().backward()
    assert network[0].buffer.grad.tolist() == pytest.approx([1, 1e30])
    with pytest.raises(OverflowError, match="autograd cannot follow"):
        tracked(chain([1e-200, 1e200], [1, 1])).contract()
    space = tg.Space({"N": [0, 1]})
    ends = tg.ChargedTensor([1, 0], {"a": space}), tg.ChargedTensor([0, 1], {"a": space.dual})
    apart = tracked(tg.Network(ends))
    apart.contract().to_dense().data.backward()
    assert apart[0].buffer.grad.tolist() == [0]
