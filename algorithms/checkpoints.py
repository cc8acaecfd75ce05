"""The file from which a killed run of an algorithm goes on."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tngraph as tg

File = str | os.PathLike[str]
Progress = dict[str, Any]
"""Whatever `tg.save` takes: trees, arrays, numbers, and lists and dicts of those."""

_KEYS = {"algorithm", "job", "progress"}
_ADVICE = "Give another path, or delete the file"


class Checkpoint:
    """
    checkpoint = Checkpoint(path, "evolve", H=H, state=state, tol=tol)
    progress = checkpoint.load() or {"state": state, "time": 0.0}
    while ...:
        checkpoint.save(progress)
    checkpoint.save(progress, now=True)

    With no path it does nothing. The file stays, so a finished run gives its result again.

    Args:
        job: by name, the arguments that decide the result. A function counts by its name alone,
            so give a few of its values too.
    """

    def __init__(self, path: File | None, algorithm: str, /, **job: object) -> None:
        if not isinstance(path, str | os.PathLike | None):
            raise TypeError(f"checkpoint must be a file's path, not {path!r}")
        self._path, self._algorithm, self._pacer = path, algorithm, tg.io.Pacer()
        self._progress: Progress | None = None
        if path is not None:
            self._job = {name: tg.io.fingerprint(_plain(value)) for name, value in job.items()}
            self._progress = self._read(Path(path))
            self._write(path, self._progress)  # so that a bad path fails before the work

    def load(self) -> Progress | None:
        """What an earlier run saved last, with its arrays on NumPy. It is given only once."""
        progress, self._progress = self._progress, None
        return progress

    def save(self, progress: Progress, now: bool = False) -> None:
        """Replace the file whole, if enough work was done since the last time, or `now`."""
        if (path := self._path) is not None:
            self._pacer.write(lambda: self._write(path, progress), now)

    def _write(self, path: File, progress: Progress | None) -> None:
        tg.save({"algorithm": self._algorithm, "job": self._job, "progress": progress}, path)

    def _read(self, path: Path) -> Progress | None:
        if not path.is_file() or not path.stat().st_size:
            return None
        refusal = f"{path} is not a checkpoint of this call of {self._algorithm}"
        try:
            content = tg.load(path)
        except ValueError as error:
            raise ValueError(f"{refusal}: {error}. {_ADVICE}") from error
        if not isinstance(content, dict) or content.keys() != _KEYS:
            raise ValueError(f"{refusal}: it holds a saved {type(content).__name__}. {_ADVICE}")
        progress: Progress | None = content["progress"]
        if progress is None:  # that run did no work, so nothing is lost
            return None
        if content["algorithm"] != self._algorithm:
            raise ValueError(f"{refusal}: it is one of {content['algorithm']}. {_ADVICE}")
        names = self._job | content["job"]
        changed = [name for name in names if self._job.get(name) != content["job"].get(name)]
        if changed:
            raise ValueError(f"{refusal}: they differ in {' and '.join(changed)}. {_ADVICE}")
        return progress


def _plain(value: object) -> object:
    """An argument, in a form that can be saved."""
    if isinstance(value, tg.Tree | tg.OpSum):
        return value
    if isinstance(value, Mapping):
        return {key: _plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(part) for part in value]
    if callable(value):
        return getattr(value, "__name__", type(value).__name__)
    return value
