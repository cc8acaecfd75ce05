"""The disk cache of compiled code."""

import logging
import sys
from pathlib import Path

import pytest

from tngraph.support.compiled import Compiled, Readiness

CALLER = """
from tiny.callee import factor

def example(kind):
    return (kind(0),)

def scaled(x):
    return factor() * x
"""
CALLEE = "from tngraph.support.jit import helper\n\n@helper\ndef factor():\n    return {}\n"


@pytest.fixture
def new_process(tmp_path, monkeypatch, caplog):
    """Gives a function's result for 7 as a new process would find it, and whether it compiled."""
    (package := tmp_path / "tiny").mkdir()
    (package / "caller.py").write_text(CALLER)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))

    def run(factor=2, kind=int):
        (package / "callee.py").write_text(CALLEE.format(factor))
        caplog.clear()
        try:
            with caplog.at_level(logging.WARNING, "tngraph"):
                code = Compiled(f"{kind.__name__} code", "tiny.caller", "scaled", kind)
                run.was_on_disk = code.is_ready(Readiness.ON_DISK)
                return code.load()(kind(7)), "compiling" in caplog.text
        finally:
            for name in ("tiny", "tiny.caller", "tiny.callee"):
                sys.modules.pop(name, None)

    return run


def test_it_compiles_once_and_again_when_any_file_changes(new_process):
    assert new_process() == (14, True) and not new_process.was_on_disk
    assert new_process() == (14, False) and new_process.was_on_disk
    assert new_process(factor=3) == (21, True) and not new_process.was_on_disk
    assert new_process(kind=complex) == (14, True)
    assert new_process() == (14, False)


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc", "checksum"])
@pytest.mark.parametrize(
    "damage", [Path.unlink, lambda file: file.write_bytes(file.read_bytes()[:-9])]
)
def test_a_damaged_cache_is_replaced(new_process, tmp_path, pattern, damage):
    new_process()
    damage(next((tmp_path / "cache").rglob(pattern)))
    assert [new_process(), new_process()] == [(14, True), (14, False)]


def test_a_full_disk_costs_only_time(new_process, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(122, "Disk quota exceeded")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", full)
        assert new_process() == (14, True)
    assert not list((tmp_path / "cache" / "tngraph").iterdir())
    assert new_process() == (14, True) and not new_process.was_on_disk


def test_nowhere_to_write(new_process, tmp_path, caplog):
    (tmp_path / "cache").touch()  # no folder can be made there, even by root
    assert new_process() == (14, True) and "set NUMBA_CACHE_DIR" in caplog.text
