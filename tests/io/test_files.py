import io
import json
import math
import zipfile
from pathlib import Path

import numpy as np
import pytest

import tngraph as tg
from tests.oracles import assert_close, values
from tngraph.cli import main

MODEL = "MARKOV\n3\n2 3 2\n2\n1 0\n2 0 1\n\n2\n0.25 0.75\n\n6\n1 2 3\n4 5 6e0\n"


def sample():
    bond = tg.Bond()
    tensors = {
        ("a", 1): tg.Tensor(np.arange(6, dtype=np.complex64).reshape(2, 3).T, [bond, "i"]),
        frozenset([2.5, None]): tg.Tensor(np.array([1, 2, 3], np.int8), [bond]),
        b"\0": tg.Tensor(True),
    }
    return tg.Network(tensors, exponent=3)


def check_sample(network, plan):
    assert list(network) == list(sample())
    assert [tensor.dtype for tensor in network.values()] == ["complex64", "int8", "bool"]
    assert plan.sliced == {"i": 1}
    assert_close(network.contract(plan), [64.0, 208.0])


def test_round_trip(tmp_path):
    network = sample()
    tg.save(
        [network, tg.plan(*network.plan().shapes, path=[(0, 1), (0, 1)], largest=1)], tmp_path / "x"
    )
    check_sample(*tg.load(tmp_path / "x"))


def test_version_1_opens():
    check_sample(*tg.load(Path(__file__).parents[1] / "data" / "version1.tng"))


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    tg.save(sample(), tmp_path / "x")
    with pytest.raises(TypeError, match="cannot save"):
        tg.save(tg.Network({object(): tg.Tensor(1)}), tmp_path / "x")
    monkeypatch.setattr(np.lib.format, "write_array_header_1_0", full)
    with pytest.raises(OSError, match="No space"):
        tg.save(tg.Tensor(1), tmp_path / "x")
    assert len(tg.load(tmp_path / "x")) == 3 and len(list(tmp_path.iterdir())) == 1


def test_bad_files_are_named(tmp_path):
    path = tmp_path / "x"
    tg.save(sample(), path)
    whole = path.read_bytes()
    for content in (b"", b"text", whole[: len(whole) // 2], whole[:-1]):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a tngraph file, or is truncated"):
            tg.load(path)
    huge, pickled = io.BytesIO(), io.BytesIO()
    np.lib.format.write_array_header_1_0(
        huge, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    )
    np.save(pickled, np.array([{}]), allow_pickle=True)
    header = {
        "format": "tngraph",
        "version": 1,
        "kind": "value",
        "value": ["array", 0],
        "arrays": 1,
    }
    for change, array, message in (
        ({"version": 99}, huge, "upgrade"),
        ({}, huge, "larger than its data"),
        ({}, pickled, "holds a pickle"),
        ({"value": ["eval", "1"], "arrays": 0}, huge, "damaged"),
    ):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("header.json", json.dumps({**header, **change}))
            archive.writestr("0.npy", array.getvalue())
        with pytest.raises(ValueError, match=message):
            tg.load(path)


@pytest.mark.parametrize(
    "text", [MODEL, "\ufeff" + MODEL.replace("\n", " \r\n\r\n"), MODEL.lower().replace("\n", "\t")]
)
def test_uai(tmp_path, text):
    (tmp_path / "m").write_text(text, "utf-8")
    assert tg.io.read_uai(tmp_path / "m").contract().item() == pytest.approx(2 * (1.5 + 11.25))
    for evidence in ("1 1 2", "1\n1 1 2\n", {1: 2}):
        if isinstance(evidence, str):
            (tmp_path / "e").write_text(evidence)
        network = tg.io.read_uai(
            tmp_path / "m", evidence if isinstance(evidence, dict) else tmp_path / "e"
        )
        assert network.contract().item() == pytest.approx(2 * (0.75 + 4.5))
        marginals = network.marginals()
        assert_close(
            np.concatenate([marginals[v] for v in range(3)]), [1 / 7, 6 / 7, 0, 0, 1, 0.5, 0.5]
        )


@pytest.mark.parametrize(
    ("text", "evidence", "message"),
    [
        (MODEL[:-5], None, "ends too early, in the table of factor 1"),
        (MODEL + "7", None, "goes on after its end"),
        (MODEL.replace("0.25", "0,25"), None, "table of factor 0"),
        (MODEL.replace("2 0 1", "2 0 9"), None, "factor 1 has variable 9"),
        ("MARKOV 1 99999999999 0", None, "all may have"),
        ("{}", None, "not a UAI model"),
        (MODEL, {1: 3}, "variable 1 the state 3"),
        (MODEL, {-1: 0}, "names variable -1"),
    ],
)
def test_bad_uai(tmp_path, text, evidence, message):
    (tmp_path / "m").write_text(text)
    with pytest.raises(ValueError, match=message):
        tg.io.read_uai(tmp_path / "m", evidence)


def test_the_uai_2014_models(shared):
    paths = sorted((shared / "data" / "uai2014").glob("*.uai"))
    assert len(paths) == 9
    for path in paths:
        network = tg.io.read_uai(path, f"{path}.evid")
        value, log_scale = network.contract_scaled()
        expected = float(Path(f"{path}.PR").read_text().split()[1])
        assert math.log10(value.item()) + log_scale / math.log(10) == pytest.approx(
            expected, abs=1e-5
        )
        if Path(f"{path}.MAR").exists():
            marginals = network.marginals()
            found = [x for v in range(len(marginals)) for x in (len(marginals[v]), *marginals[v])]
            expected = np.array(Path(f"{path}.MAR").read_text().split()[2:], float)
            np.testing.assert_allclose(found, expected, atol=1e-6)


def test_cotengra_json(tmp_path):
    import cotengra

    shapes = [["a", "b"], ["b", "c"]], ["a"], {"a": 2, "b": 3, "c": 4}
    cotengra.utils.save_to_json(*shapes, str(tmp_path / "x.json"))
    assert tg.io.read_cotengra(tmp_path / "x.json") == shapes
    (tmp_path / "x.json").write_text('{"inputs": [[0, 1]], "output": [], "size_dict": {"0": 2}}')
    with pytest.raises(ValueError, match="index 1 of input 0 needs a size"):
        tg.io.read_cotengra(tmp_path / "x.json")


def test_the_command_line(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        assert main(line.split()) == status
        return capsys.readouterr()[status]

    Path("m.uai").write_text(MODEL)
    Path("e").write_text("1 1 2")
    Path("x.json").write_text('{"inputs": [[0, 1], [1]], "output": [0], "sizes": [2, 3]}')
    tg.save(tg.Network([tg.Tensor(values(3), "i")]), "n.tng")
    assert "value: 10.5\n" in run("contract m.uai --evidence e")
    assert "0: 0.117647 0.882353" in run("contract m.uai --marginals")
    assert "6 multiplications" in run("plan x.json --save p.tng --draw p.png")
    assert "random" in run("contract p.tng") and Path("p.png").stat().st_size
    run("contract n.tng --save r.tng")
    assert_close(tg.load("r.tng").contract(), values(3))
    assert "No such file" in run("plan missing.uai", 1)
    assert "overwrite" in run("contract n.tng --save n.tng", 1)


def test_a_trees_splits_and_entropies_save_as_a_list_and_a_dict(tmp_path):
    tree = tg.Tree.random([2] * 4, 2)
    tg.save([tree.splits(), tree.entropies()], tmp_path / "found")
    assert tg.load(tmp_path / "found") == [list(tree.splits()), dict(tree.entropies())]
