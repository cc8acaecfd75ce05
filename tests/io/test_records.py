"""Operators, traces and results in files."""

import dataclasses
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given

import tngraph as tg
from tests.io.equality import assert_same
from tests.operators.cases import X, Y, Z, term_lists
from tngraph import algorithms
from tngraph.support import archive

DATA = Path(__file__).parents[1] / "data"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("records") / "file"


def again(value, path):
    tg.save(value, path)
    return tg.load(path)


def bowl(points):
    return ((points - 1.0) ** 2).sum(axis=1) + 1


def samples():
    """What tests/data/version2.tng holds."""
    network = tg.Network([tg.Tensor([[1.0, 2], [3, 4]], "i j"), tg.Tensor([5.0, 6], "j")])
    return {
        "operator": tg.OpSum([(0.5, {("a", 1): X, None: Y}), (2j, {None: Z}), (3, {})]),
        "trace": tg.Trace(network, [tg.fuse(network, 0, 1)]),
        "states": algorithms.excited_states(tg.models.heisenberg(2), 2),
        "cross": algorithms.tci(bowl, [3, 4, 2]),
        "integral": algorithms.integrate(bowl, [(0, 1)] * 2),
        "optimum": algorithms.minimise(bowl, [3, 4, 2]),
        "best": network.max_product(),
    }


@pytest.fixture(scope="module")
def made():
    return samples()


def check_samples(found):
    expected = 0.5 * np.kron(X, Y) + 2j * np.kron(np.eye(2), Z) + 3 * np.eye(4)
    assert (found["operator"].to_dense() == expected).all()
    assert found["trace"].replay().contract().data.tolist() == [17, 39]
    assert found["trace"][0].rule == "fuse"
    for result, energy in zip(found["states"], [-0.75, 0.25], strict=True):
        assert result.energy == pytest.approx(energy)
        assert result.state.expectation(tg.models.heisenberg(2)) == pytest.approx(energy)
    assert found["cross"].tree.evaluate([[0, 3, 1]]) == pytest.approx(6)
    assert found["cross"].black_box(np.array([[0, 3, 1]])) == 6
    assert found["integral"].value == pytest.approx(5 / 3)
    assert found["optimum"].point.tolist() == [1, 1, 1]
    assert found["best"].assignment == {"i": 1, "j": 1}


def test_round_trip(made, path):
    check_samples(again(made, path))


def test_version_2_opens():
    check_samples(tg.load(DATA / "version2.tng"))


def test_a_fresh_process_needs_only_tngraph():
    script = "import sys, tngraph; print(tngraph.load(sys.argv[1])['states'][0].converged)"
    command = [sys.executable, "-c", script, DATA / "version2.tng"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "True\n"


def test_a_file_has_the_least_version_that_holds_it(made, path):
    for value, version in [(made["cross"].tree, 1), *[([part], 2) for part in made.values()]]:
        tg.save(value, path)
        with zipfile.ZipFile(path) as file:
            assert json.loads(file.read("header.json"))["version"] == version


@given(term_lists())
def test_an_operator_is_kept_bit_for_bit(path, terms):
    bond, A = tg.Bond(), tg.OpSum(terms)
    for H in (A, A @ A.adjoint() + 1, tg.OpSum()):
        found = again(H, path)
        for name in ("dims", "numbers", "matrices", "terms"):
            assert_same(getattr(found, name), getattr(H, name))
        assert not (found - H).terms
    found, name = again([tg.OpSum([(1, {bond: X})]), bond], path)
    assert not found.add(-1, {name: X}).terms


def test_a_sweeps_trace_replays(path):
    with tg.tracing() as tracer:
        network = tg.builders.ring(6, bond=3)
        simple = network.apply(tg.split(network, 0, network[0].indices[:1], max_bond=2)).simplify()
    trace = tracer.of(simple)
    found = again(trace, path)
    assert [(r.rule, r.old, r.error) for r in found] == [(r.rule, r.old, r.error) for r in trace]
    assert_same(found.replay().arrays, simple.arrays)
    assert type(again(trace[0], path)) is tg.Rewrite
    with pytest.raises(ValueError, match="no tensor 'absent'"):
        tg.save(tg.Trace(network, [tg.Rewrite("mine", ("absent",), {})]), path)


def test_results_have_save_and_load(made, path):
    for result in (made["states"][0], *[made[k] for k in ("cross", "integral", "optimum", "best")]):
        result.save(path)
        found = type(result).load(path)
        fields = result._asdict() if isinstance(result, tuple) else vars(result)
        for name, value in fields.items():
            if isinstance(value, tg.Tree):
                assert_same(getattr(found, name).to_dense(), value.to_dense())
            elif name != "black_box":
                np.testing.assert_equal(getattr(found, name), value)
    with pytest.raises(ValueError, match="holds a Best, not a Cross"):
        algorithms.Cross.load(path)


def test_a_state_on_any_back_end_saves(made, path, backend):
    ground = made["states"][0]
    found = again(dataclasses.replace(ground, state=ground.state.to(backend)), path)
    assert found.state.inner(ground.state) == pytest.approx(1)


@pytest.mark.parametrize("dims", [[4] * 5, [2] * 70])
def test_a_black_box_keeps_its_values_but_not_its_function(dims, path):
    box = algorithms.BlackBox(lambda points: 1j * bowl(points), dims)
    known, new = np.split(np.unique(box.random(20, np.random.default_rng(0)), axis=0), [10])
    assert not len(again(box, path))
    values, found = box(known), again(box, path)
    assert (found(known) == values).all() and found.largest == box.largest
    with pytest.raises(ValueError, match="set this black box's f"):
        found(new)
    found.f = box.f
    assert (found(new) == box(new)).all() and len(found) == len(box)


def test_what_would_not_load_is_refused(made, path):
    class Eigenstate(algorithms.Eigenstate):
        pass

    ground = made["states"][0]
    for value in (
        Eigenstate(**vars(ground)),
        dataclasses.replace(ground, state=None),
        dataclasses.replace(ground, history=[{"callback": print}]),
        tg.OpSum([(1, {object(): X})]),
    ):
        with pytest.raises(TypeError, match="cannot save|must be a Tree"):
            tg.save(value, path)


@pytest.mark.parametrize(
    ("part", "value", "message"),
    [
        ("size", 3, "of the site's size"),
        ("size", 2.0, "has the size"),
        ("matrix", np.full((2, 2), np.nan), "largest entry"),
        ("matrix", np.ones((2, 3)), "shape"),
        ("matrix", np.array([["a"]]), "matrix cannot be"),
        ("coefficients", np.array([np.inf + 0j]), "finite"),
        ("coefficients", np.ones(3, complex), "product twice"),
        ("factors", np.array([[0, 0, -1]]), "that it lacks"),
        ("factors", np.array([[0, 1, 0]]), "that it lacks"),
        ("factors", np.zeros((2, 3), np.int64), "one matrix on a site"),
    ],
)
def test_a_damaged_operator(part, value, message, path):
    arrays = {
        "matrix": X * 1.0,
        "coefficients": np.ones(1, complex),
        "factors": np.zeros((1, 3), int),
    }
    parts = {"size": 2, **arrays, part: value}
    kind = [
        "opsum",
        ["dict", "a", parts["size"]],
        ["list", ["array", 0]],
        ["array", 1],
        ["array", 2],
    ]
    archive.write(path, {"kind": "value", "value": kind}, [parts[name] for name in arrays])
    with pytest.raises(ValueError, match=f"damaged.*{message}"):
        tg.load(path)


@pytest.mark.parametrize(
    "value",
    [
        ["result", "Unknown", ["dict"]],
        ["result", "dmrg", ["dict"]],
        ["result", "Best", ["dict", "log_value", 1.0]],
        ["result", "Best", ["dict", "log_value", "1", "assignment", ["dict"]]],
        ["result", "BlackBox", ["dict", "f", "print", "dims", ["list", 2]]],
        ["rewrite", "rule", ["tuple"], ["dict", "name", 1], 0.0, 0],
        ["trace", 1, ["list"]],
    ],
)
def test_a_damaged_record(value, path):
    archive.write(path, {"kind": "value", "value": value}, [])
    with pytest.raises(ValueError, match="damaged"):
        tg.load(path)


def fermionic():
    """What tests/data/version3_sites.tng holds."""
    sites = {"b": tg.sites.fermion(), "a": tg.sites.electron(), 0: tg.sites.spin(1)}
    return tg.OpSum([(2j, [("cdag_up", "a"), ("c", "b"), ("S+", 0)]), (1, {"bare": X})], sites)


def test_declared_sites_are_of_version_3(path):
    H = fermionic()
    for found in (tg.load(DATA / "version3_sites.tng"), again(H, path)):
        assert found.declared == H.declared and (found.to_dense() == H.to_dense()).all()
    with zipfile.ZipFile(path) as file:
        assert json.loads(file.read("header.json"))["version"] == 3
