"""The limits that a container or a batch system sets through Linux's control groups."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_OWN, _MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _folders(controller: str) -> Iterator[Path]:
    """This process's groups and all those above them, since each limit binds."""
    for line in _OWN.read_text().splitlines() if _OWN.exists() else ():
        _, controllers, name = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        mount = _MOUNT / controller if controllers else _MOUNT  # version 1, or 2
        group = Path(name.lstrip("/"))
        yield from (mount / folder for folder in (group, *group.parents))


def _numbers(folder: Path, *names: str) -> list[int]:
    """Those in the files, or none if a file is missing or says "max"."""
    try:
        return [int(word) for name in names for word in (folder / name).read_text().split()]
    except (OSError, ValueError):
        return []


def free_bytes() -> float:
    room = math.inf
    for folder in _folders("memory"):
        figures = _numbers(folder, "memory.max", "memory.current")
        figures = figures or _numbers(folder, "memory.limit_in_bytes", "memory.usage_in_bytes")
        if figures:
            limit, used = figures
            room = min(room, limit - used + _cached_files(folder))
    return room


def _cached_files(folder: Path) -> int:
    """The bytes that count as used, but that yield to any other need."""
    with suppress(OSError, ValueError):
        stats = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
        return int(stats.get("total_inactive_file", stats.get("inactive_file", 0)))
    return 0


def cores() -> float:
    """How many cores' worth of time the process may use."""
    allowed = math.inf
    for folder in _folders("cpu"):
        figures = _numbers(folder, "cpu.max")
        figures = figures or _numbers(folder, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if figures and figures[0] > 0:
            quota, period = figures
            allowed = min(allowed, quota / period)
    return allowed
