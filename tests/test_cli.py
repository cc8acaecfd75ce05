"""The command line never overwrites a file that it was given for another purpose."""

import os
from pathlib import Path

import pytest

import tngraph as tg
from tngraph.cli import main


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.uai").write_text("MARKOV 2 2 2 1 2 0 1 4 1 2 3 4")
    Path("e.png").write_text("1 1 0")
    Path("soft.png").symlink_to("e.png")
    Path("dangling").symlink_to("new")
    os.link("m.uai", "hard.png")
    tg.save(tg.io.read_uai("m.uai").plan(), "p.tng")


def contents():
    return {path: path.read_bytes() for path in Path().iterdir() if path.exists()}


@pytest.mark.parametrize(
    "line",
    [
        "contract m.uai --evidence e.png --save ./e.png",
        "contract m.uai --evidence soft.png --save e.png",
        "contract m.uai --evidence e.png --checkpoint soft.png",
        "contract m.uai --plan p.tng --save p.tng",
        "contract m.uai --plan p.tng --checkpoint p.tng",
        "contract m.uai --checkpoint m.uai",
        "contract m.uai --checkpoint new --save dangling",
        "plan m.uai --draw hard.png",
        "plan m.uai --evidence e.png --draw soft.png",
        "plan m.uai --evidence e.png --draw e",
        "plan m.uai --evidence e.png --draw e.",
        "plan m.uai --save new.png --draw new.png",
    ],
)
def test_no_file_is_overwritten(line, capsys):
    before = contents()
    assert main(line.split()) == 1
    assert "would overwrite" in capsys.readouterr().err
    assert contents() == before


def test_an_earlier_result_is_replaced():
    for _ in range(2):
        assert main("contract m.uai --plan p.tng --checkpoint c --save r".split()) == 0
    assert tg.load("r").contract().item() == pytest.approx(10)


def test_a_plan_must_be_one(capsys):
    tg.save(None, "p.tng")
    assert main("contract m.uai --plan p.tng".split()) == 1
    assert "not a plan" in capsys.readouterr().err
