"""The limits of containers and batch systems, read from a mock of their files."""

import math

import pytest

import tngraph as tg
from tngraph.support import cgroups, threads

SLURM = {
    "own": "5:cpu,cpuacct:/slurm/job\n4:memory:/slurm/job/step\n1:name=systemd:/\n0::/",
    "memory/memory.limit_in_bytes": 2**63 - 4096,
    "memory/memory.usage_in_bytes": 10**9,
    "memory/slurm/job/memory.limit_in_bytes": 9000,
    "memory/slurm/job/memory.usage_in_bytes": 3000,
    "memory/slurm/job/memory.stat": "inactive_file 1\ntotal_inactive_file 500",
    "cpu/cpu.cfs_quota_us": -1,
    "cpu/cpu.cfs_period_us": 100_000,
    "cpu/slurm/cpu.cfs_quota_us": 50_000,
    "cpu/slurm/cpu.cfs_period_us": 100_000,
}
CONTAINER = {
    "own": "0::/pod/box",
    "pod/memory.max": 8000,
    "pod/memory.current": 1500,
    "pod/memory.stat": "anon 1500",
    "pod/box/memory.max": "max",
    "pod/box/memory.current": 1000,
    "pod/cpu.max": "max 100000",
    "pod/box/cpu.max": "50000 100000",
}


@pytest.fixture
def mount(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "_OWN", tmp_path / "own")
    monkeypatch.setattr(cgroups, "_MOUNT", tmp_path)
    for name in ("TNGRAPH_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


@pytest.mark.parametrize("files", [SLURM, CONTAINER])
def test_a_limit_above_the_own_group_binds(mount, files):
    for name, content in files.items():
        (mount / name).parent.mkdir(parents=True, exist_ok=True)
        (mount / name).write_text(f"{content}\n")
    assert tg.get_backend("numpy").free_bytes() == 6500
    assert cgroups.cores() == 0.5 and threads.count.__wrapped__() == 1


def test_no_groups(mount):
    assert cgroups.free_bytes() == cgroups.cores() == math.inf
