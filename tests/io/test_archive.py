"""The container: damage, workspace, and writers that race or are killed."""

import errno
import os
import subprocess
import sys
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.io.equality import assert_same
from tngraph.support import archive

posix = pytest.mark.skipif(os.name != "posix", reason="it needs locks, links and signals")
# It stops where its draft is whole but not yet in place. It runs archive.py alone, to start fast.
PAUSED_WRITER = """
import os, runpy, sys, numpy
os.fsync = lambda _: (print(flush=True), sys.stdin.read())
runpy.run_path(sys.argv[1])["write"](sys.argv[2], {}, [numpy.ones(3)])
"""


def arrays_of(path):
    return archive.read(path, 1e9)[1]


def paused_writer(path):
    command = [sys.executable, "-c", PAUSED_WRITER, archive.__file__, path]
    writer = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert writer.stdout.readline()
    return writer


def without_locks(monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", unsupported)


@pytest.mark.filterwarnings("ignore")  # NumPy's, on some damaged headers
def test_each_damaged_bit_is_found_or_harmless(tmp_path):
    path = tmp_path / "x"
    archive.write(path, {"kind": "value"}, [np.arange(900.0)])  # more than zipfile reads ahead
    whole, expected = path.read_bytes(), archive.read(path, 1e6)
    with path.open("r+b", buffering=0) as file:
        for at in [*range(320), *range(len(whole) - 150, len(whole))]:
            for bit in (*(1 << n for n in range(8)), 0):
                file.seek(at)
                file.write(bytes([whole[at] ^ bit]))
                try:
                    found = archive.read(path, 1e6)
                except ValueError as error:
                    assert str(path) in str(error)
                else:
                    assert_same(found, expected)


def test_a_truncated_file_is_not_read_as_the_file_within_it(tmp_path):
    path = tmp_path / "x"
    archive.write(path, {}, [])
    archive.write(path, {}, [np.fromfile(path, np.uint8)])
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match="truncated"):
        arrays_of(path)


def test_a_recompressed_file_opens_within_the_memory(tmp_path):
    archive.write(tmp_path / "x", {}, [np.zeros(10**5)])
    with (
        zipfile.ZipFile(tmp_path / "x") as stored,
        zipfile.ZipFile(tmp_path / "y", "w", zipfile.ZIP_DEFLATED) as deflated,
    ):
        for name in sorted(stored.namelist()):
            deflated.writestr(name, stored.read(name))
    assert_same(arrays_of(tmp_path / "y"), [np.zeros(10**5)])
    with pytest.raises(MemoryError, match="unpacks to"):
        archive.read(tmp_path / "y", 10**5)


@pytest.mark.parametrize(
    "layout",
    [
        lambda a: a,
        lambda a: a.T,
        lambda a: a.transpose(1, 2, 0),
        lambda a: a[::-1, :, ::2],
        lambda a: a.ravel()[::2],
        lambda a: np.broadcast_to(a[0, 0], a.shape),
        lambda a: a.astype(">f8"),
        lambda a: a.reshape(2, -1).view(f"V{a.nbytes // 2}")[::-1],
    ],
)
def test_the_workspace_is_a_few_blocks(tmp_path, layout):
    array = layout(np.arange(10.0**6).reshape(4, 250, 1000))
    tracemalloc.start()
    try:
        archive.write(tmp_path / "x", {}, [array])
        writing = tracemalloc.get_traced_memory()[1]
        found = arrays_of(tmp_path / "x")
        reading = tracemalloc.get_traced_memory()[1] - array.nbytes
    finally:
        tracemalloc.stop()
    assert max(writing, reading) < 700_000
    assert_same(found, [array])


def test_a_header_that_would_not_load_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "_MOST_HEADER_BYTES", 100)
    with pytest.raises(ValueError, match="put long lists in arrays"):
        archive.write(tmp_path / "x", {"value": [0] * 100}, [])


@posix
def test_killed_writers_leave_one_draft_until_the_next_write(tmp_path):
    archive.write(tmp_path / "x", {}, [])
    for _ in range(2):
        with paused_writer(tmp_path / "x") as writer:
            writer.kill()
        assert len(list(tmp_path.rglob("*.draft"))) == 1
        assert arrays_of(tmp_path / "x") == []
    archive.write(tmp_path / "x", {}, [])
    assert os.listdir(tmp_path) == ["x"]


@posix
def test_a_live_writer_keeps_its_draft(tmp_path):
    with paused_writer(tmp_path / "x") as writer:
        archive.write(tmp_path / "x", {}, [])
    assert writer.returncode == 0
    assert_same(arrays_of(tmp_path / "x"), [np.ones(3)])
    assert os.listdir(tmp_path) == ["x"]


@posix
def test_without_locks_only_old_drafts_go(tmp_path, monkeypatch):
    without_locks(monkeypatch)
    with paused_writer(tmp_path / "x") as writer:
        writer.kill()
    archive.write(tmp_path / "x", {}, [])
    (draft,) = tmp_path.rglob("*.draft")
    os.utime(draft, (0, 0))
    archive.write(tmp_path / "x", {}, [])
    assert os.listdir(tmp_path) == ["x"]


@posix
@pytest.mark.parametrize("locks", [True, False])
def test_racing_writers_leave_a_whole_file(tmp_path, monkeypatch, locks):
    def write_and_read(number):
        archive.write(tmp_path / "x", {"number": number}, [np.full(5000, number)])
        header, (array,) = archive.read(tmp_path / "x", 1e9)
        assert (array == header["number"]).all()

    if not locks:
        without_locks(monkeypatch)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_and_read, range(100)))
    assert os.listdir(tmp_path) == ["x"]


@posix
def test_links_modes_and_special_files_are_kept(tmp_path):
    (tmp_path / "x").touch(0o600)
    (tmp_path / "link").symlink_to("x")
    archive.write(tmp_path / "link", {}, [])
    assert (tmp_path / "link").is_symlink() and arrays_of(tmp_path / "x") == []
    assert (tmp_path / "x").stat().st_mode & 0o777 == 0o600
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="not a regular file"):
        archive.write(tmp_path / "pipe", {}, [])
