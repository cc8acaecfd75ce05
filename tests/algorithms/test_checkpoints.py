"""The checkpoint that long algorithms share."""

import numpy as np
import pytest

import tngraph as tg
from tests.processes import printed
from tngraph.algorithms.checkpoints import Checkpoint

H = tg.models.heisenberg(4)


def test_what_was_saved_comes_back(tmp_path):
    state = tg.Tree.random([tg.sites.fermion()] * 4, bond=3, sector={"N": 2})
    first = Checkpoint(tmp_path / "run", "job", H=H, time=4, bonds=(2, 3), observe=np.sum)
    assert first.load() is None
    first.save({"state": state, "errors": [np.inf, 1j]})
    second = Checkpoint(tmp_path / "run", "job", H=H, time=4.0, bonds=[2, 3], observe=np.sum)
    progress = second.load()
    assert np.array_equal(progress["state"].to_dense(), state.to_dense())
    assert progress["errors"] == [np.inf, 1j]


def test_without_a_path_nothing_is_read_or_written():
    checkpoint = Checkpoint(None, "job", unsaveable=object())
    checkpoint.save({"unsaveable": object()}, now=True)
    assert checkpoint.load() is None


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: Checkpoint(path, "job", H=2 * H).save({}), "differ in H"),
        (lambda path: Checkpoint(path, "job", H=H, tol=1).save({}), "differ in tol"),
        (lambda path: Checkpoint(path, "other", H=H).save({}), "one of other"),
        (lambda path: tg.save(H, path), "a saved OpSum"),
        (lambda path: path.write_text("my thesis"), "not a tngraph file"),
        (lambda path: tg.builders.ring(3, bond=2).contract(checkpoint=path), "contract"),
    ],
)
def test_another_file_is_refused_and_kept(write, cause, tmp_path):
    write(tmp_path / "run")
    before = (tmp_path / "run").read_bytes()
    with pytest.raises(ValueError, match=cause):
        Checkpoint(tmp_path / "run", "job", H=H)
    assert (tmp_path / "run").read_bytes() == before


def test_a_file_that_holds_no_work_is_taken_over(tmp_path):
    (tmp_path / "run").touch()
    assert Checkpoint(tmp_path / "run", "job", H=H).load() is None
    assert Checkpoint(tmp_path / "run", "job", H=2 * H).load() is None


def test_a_bad_path_fails_at_once(tmp_path):
    for path in tmp_path, tmp_path / "missing" / "run":
        with pytest.raises(OSError, match="cannot write"):
            Checkpoint(path, "job")
    with pytest.raises(TypeError, match="path"):
        Checkpoint(True, "job")


def test_writes_take_a_small_share_of_the_time(monkeypatch):
    clock, writes, pacer = [0.0], [], tg.io.Pacer()
    monkeypatch.setattr("time.perf_counter", lambda: clock[0])

    def write():
        writes.append(clock[0])
        clock[0] += 1

    for _ in range(25):
        pacer.write(write)
        clock[0] += 1
    pacer.write(write, now=True)
    assert writes == [0, 11, 22, 28]


def test_a_fingerprint_is_the_same_in_every_process():
    code = """
        import networkx as nx, tngraph as tg
        H = tg.models.hubbard(nx.path_graph([frozenset("abcd"), "x", ("y", 1)]))
        print(tg.io.fingerprint([H, tg.Tree.random(H.dims, 2, seed=0)]))
    """
    assert printed(code, PYTHONHASHSEED="1") == printed(code, PYTHONHASHSEED="2")


def test_a_fingerprint_sees_values_and_shapes_but_no_layout():
    matrix = np.arange(6.0).reshape(2, 3)
    others = matrix, matrix.reshape(3, 2), matrix + 1e-15, matrix.astype(np.float32)
    assert len(set(map(tg.io.fingerprint, others))) == len(others)
    assert tg.io.fingerprint(np.asfortranarray(matrix)) == tg.io.fingerprint(matrix)
