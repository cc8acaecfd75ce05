"""Others' files as they are found in the wild, and quimb's networks."""

import json

import numpy as np
import pytest

import tngraph as tg
from tests.io.test_files import MODEL
from tngraph.algorithms import read_brackets, read_pautomac


@pytest.fixture
def file(tmp_path):
    def holding(text, name="file"):
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return holding


def test_uai_comments(file):
    model = file("c a model 1 2\n" + MODEL.replace("\n\n", " # 7 entries\n  c\n") + "c the end")
    assert tg.io.read_uai(model).contract().item() == pytest.approx(25.5)
    evidence = file("c observed\n1 1 2 # the last state", "evidence")
    assert tg.io.read_uai(model, evidence).contract().item() == pytest.approx(10.5)


@pytest.mark.parametrize("entry", ["1_0", "1e-400", "nan", "1e400", "0,25"])
def test_a_uai_entry_is_not_misread(file, entry):
    with pytest.raises(ValueError, match=f"line 9: the table of factor 0 holds '?{entry}"):
        tg.io.read_uai(file(MODEL.replace("0.25", entry)))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("0", 25.5),
        ("1\n0\n", 25.5),
        ("2 0 1 1 0", 6),
        ("2\n0 1\n1 0\n", 6),
        ("2\n1 0 2 0\n", 3.25),
        ("1\n2\n0 1\n1 0\n", 6),
    ],
)
def test_evidence(file, text, value):
    network = tg.io.read_uai(file(MODEL), file(text, "evidence"))
    assert network.contract().item() == pytest.approx(value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2\n0\n1 1 0\n", "2 samples"),
        ("2\n1 0 1\n0\n", "2 samples"),
        ("2\n1 0 1\n1 1 2\n", "2 samples"),
        ("3\n0\n0\n2\n0 1\n1 2\n", "3 samples"),
        ("2 0 1", "2 numbers follow the count 2"),
        ("", "is empty"),
        ("c none\n", "is empty"),
    ],
)
def test_bad_evidence(file, text, cause):
    with pytest.raises(ValueError, match=cause):
        tg.io.read_uai(file(MODEL), file(text, "evidence"))


def test_penn_headers_and_traces(file):
    path = file(
        "*x*x*x*x*x*\n*x*  Copyright (C) 1995  *x*\n\n"
        "( (S (NP-SBJ (NP (-NONE- *-1)) (-NONE- 0)) (VP (VB go) (-NONE- *T*) (RB on)) (. .)) )\n"
        "*x* a second file *x*\n(S (SYM *x*) (-NONE- *))"
    )
    assert read_brackets(path) == [(("VB", "RB"), "."), "SYM"]
    assert read_brackets(path, words=True) == [(("go", "on"), "."), "*x*"]
    for text, cause in (
        ("(A a)\n(S (-NONE- *))", "line 2: the tree has only traces"),
        ("(S (A a)\n*x* (B b))", "line 2: .* is out of place"),
        ("\n", "no trees"),
    ):
        with pytest.raises(ValueError, match=cause):
            read_brackets(file(text))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"inputs": "01"}, "inputs must be a list"),
        ({"inputs": [{"0": 1}]}, "input 0 must be a list"),
        ({"inputs": [[0, 1], [True]]}, "input 1 must be a list of strings or integers"),
        ({"inputs": [[0, 1], ["1"]]}, "both a number and a string"),
        ({"sizes": [2, True]}, "index 1 needs a size"),
        ({"sizes": [2, 2.5]}, "index 1 needs a size"),
        ({"sizes": {"0": 2, "1": float("nan")}}, "index '1' needs a size"),
        ({"size_dict": [2, 4]}, "differ"),
    ],
)
def test_bad_cotengra_json(file, change, cause):
    content = {"inputs": [[0, 1], [1]], "output": [], "sizes": [2, 3], **change}
    with pytest.raises(ValueError, match=cause):
        tg.io.read_cotengra(file(json.dumps(content)))


def test_a_size_given_twice(file):
    with pytest.raises(ValueError, match="gives 'a' two values"):
        tg.io.read_cotengra(file('{"inputs": ["a"], "output": "", "sizes": {"a": 2, "a": 3}}'))


def test_an_endless_symbol_is_named(file):
    with pytest.raises(ValueError, match="line 2"):
        read_pautomac(file("1 2\n1 " + "9" * 5000))


def quimb_norm(vector, exponent):
    qtn = pytest.importorskip("quimb.tensor")
    network = qtn.TensorNetwork([qtn.Tensor(vector, ["i"]), qtn.Tensor(vector, ["i"])])
    network.exponent = exponent
    return network


@pytest.mark.parametrize("decades", [0.0, 1.5, -2.25])
def test_gradients_flow_through_quimbs_exponent(decades):
    torch = pytest.importorskip("torch")

    def value(vector, exponent):
        return tg.io.from_quimb(quimb_norm(vector, exponent)).contract().data

    vector = torch.tensor([1.0, 2.0], dtype=torch.float64, requires_grad=True)
    exponent = torch.tensor(decades, dtype=torch.float64, requires_grad=True)
    assert value(vector, exponent).item() == pytest.approx(5 * 10**decades)
    assert torch.autograd.gradcheck(value, (vector, exponent))
    assert torch.autograd.gradcheck(lambda vector: value(vector, decades), vector)
    with pytest.raises(ValueError, match="mixed devices"):
        value(np.ones(2), exponent)


def test_quimbs_exponent_keeps_the_dtype_and_the_range():
    network = tg.io.from_quimb(quimb_norm(np.ones(2, np.float32), 500))
    value, log_scale = network.contract_scaled()
    assert network.dtype == np.float32
    assert np.log(value.item()) + log_scale == pytest.approx(np.log(2) + 500 * np.log(10), abs=1e-5)
    with pytest.raises(ValueError, match="exponent is -inf"):
        tg.io.from_quimb(quimb_norm(np.ones(2), -np.inf))
