"""The container of every file that tngraph writes: a zip of one JSON header and .npy arrays."""

import io
import json
import math
import os
import sys
import time
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

FORMAT, VERSION = "tngraph", 3  # the newest that is read; a header states its own, if not 1
_HEADER = "header.json"
_MOST_HEADER_BYTES = 2**28
_BLOCK_BYTES = 2**18
_MOST_EXPANSION = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: 1032}
_STALE_SECONDS = 600  # where there are no locks, a draft untouched for so long has no writer
_WORK_PER_WRITE = 10  # work this many times as long as a write took before the next
File = str | os.PathLike[str]


# Writing


def write(path: File, header: dict[str, Any], arrays: Sequence[np.ndarray]) -> None:
    """Replace the file whole or not at all. No more than a block of an array is ever copied."""
    text = json.dumps({"format": FORMAT, "version": 1, **header, "arrays": len(arrays)})
    if len(text) > _MOST_HEADER_BYTES:
        raise ValueError(
            f"cannot write {path}: all but its arrays may take {_MOST_HEADER_BYTES:,} bytes, "
            f"not {len(text):,}; put long lists in arrays"
        )
    for dtype in {array.dtype for array in arrays}:
        _check_dtype(dtype)
    with _replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), text)
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                _write_array(member, array)


class Pacer:
    """Spaces the writes of a checkpoint, so that they take under a tenth of a run's time."""

    def __init__(self) -> None:
        self._due = -math.inf

    def write(self, write: Callable[[], None], now: bool = False) -> None:
        """Call the function, unless it is too soon after the last one and `now` is false."""
        began = time.perf_counter()
        if now or began >= self._due:
            write()
            self._due = began + (1 + _WORK_PER_WRITE) * (time.perf_counter() - began)


def _check_dtype(dtype: np.dtype[Any]) -> None:
    """Refuse a dtype that .npy would pickle, or would read back as another."""
    if dtype.kind in "biufcSUmM":
        return
    with suppress(ValueError):
        if not dtype.hasobject:
            trial = io.BytesIO()
            _write_array(trial, np.empty(0, dtype))
            trial.seek(0)
            if _read_array(trial, len(trial.getvalue())).dtype == dtype:
                return
    raise TypeError(f"cannot save an array of {dtype!s:.200}: .npy does not hold it without pickle")


def _write_array(member: IO[bytes], array: np.ndarray) -> None:
    description = np.lib.format.header_data_from_array_1_0(array)
    np.lib.format.write_array_header_1_0(member, description)
    for block in _blocks(array.T if description["fortran_order"] else array):
        member.write(block)


def hash_array(array: np.ndarray, update: Callable[[memoryview], None]) -> None:
    """Give a hash the dtype and the entries, whatever their layout in memory."""
    update(memoryview(array.dtype.str.encode()))
    for block in _blocks(array):
        update(block)


def _blocks(array: np.ndarray) -> Iterator[memoryview]:
    """The bytes in C order. Those of a contiguous array are views, which can be written to."""
    if not array.nbytes:
        return
    if array.flags.c_contiguous or array.nbytes <= _BLOCK_BYTES:
        flat = array.ravel().view(np.uint8).data
        for start in range(0, len(flat), _BLOCK_BYTES):
            yield flat[start : start + _BLOCK_BYTES]
    elif rows := _BLOCK_BYTES * len(array) // array.nbytes:
        for start in range(0, len(array), rows):
            yield from _blocks(array[start : start + rows])
    else:
        for row in range(len(array)):
            yield from _blocks(array[row, ...])


# Drafts


@contextmanager
def _replacing(path: File) -> Iterator[IO[bytes]]:
    """A draft, which takes the file's place once it is whole.

    Each writer has a draft of its own, so writers cannot mix their bytes even where locks fail.
    A file's drafts share a folder, so that finding stale ones never lists the user's folder.
    """
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {path}: it is not a regular file")
    folder = target.with_name(f".{zlib.crc32(os.fsencode(target.name)):08x}.tngraph")
    draft = folder / f"{uuid.uuid4().hex}.draft"
    _remove_stale_drafts(folder)
    try:
        with _create_locked(draft) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            with suppress(FileNotFoundError):
                draft.chmod(target.stat().st_mode)
            if sys.platform == "win32":  # it cannot rename an open file
                file.close()
            draft.replace(target)
    finally:
        with suppress(OSError):  # the folder stays while another writer has a draft in it
            draft.unlink(missing_ok=True)
            folder.rmdir()


def _create_locked(draft: Path) -> IO[bytes]:
    """Until the lock is held, another writer may remove the draft or its folder: then retry."""
    while True:
        with suppress(FileExistsError):
            draft.parent.mkdir()
        try:
            file = draft.open("wb")
        except FileNotFoundError:
            if draft.parent.is_symlink():
                raise
            continue
        with suppress(OSError):
            _lock(file, wait=True)
        if draft.exists():
            return file
        file.close()


def _remove_stale_drafts(folder: Path) -> None:
    """Those of killed writers, whose locks the system has released."""
    with suppress(OSError):
        for name in os.listdir(folder):
            if name.endswith(".draft"):
                _remove_if_stale(folder / name)


def _remove_if_stale(draft: Path) -> None:
    with suppress(OSError), draft.open("r+b") as file:
        try:
            _lock(file, wait=False)
        except BlockingIOError:
            return
        except OSError:
            file.close()
            if time.time() - draft.stat().st_mtime < _STALE_SECONDS:
                return
        draft.unlink()


def _lock(file: IO[bytes], wait: bool) -> None:
    """Raises BlockingIOError if another holds it, and other OSErrors where there are no locks."""
    if sys.platform == "win32":
        raise OSError("Windows has no flock")
    import fcntl

    fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)


# Reading


def read(path: File, most_bytes: float) -> tuple[dict[str, Any], list[np.ndarray]]:
    """The header and the arrays. No size that the file states is trusted before it is checked."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                _check_directory(archive, os.fstat(file.fileno()).st_size)
                _check_memory(archive, path, most_bytes)
                header = json.loads(archive.read(_HEADER))
                if header["format"] != FORMAT:
                    raise ValueError(f"its format is {header['format']!r}")
                if header["version"] <= VERSION:
                    return header, [_read_member(archive, n) for n in range(header["arrays"])]
        except (OSError, MemoryError):
            raise
        except Exception as error:  # zipfile, zlib and the parser of .npy each have many kinds
            raise ValueError(
                f"{path} is not a tngraph file, or is truncated or damaged: {error}"
            ) from error
    raise ValueError(
        f"{path} has format version {header['version']}, newer than this tngraph's "
        f"{VERSION}; upgrade tngraph to read it"
    )


def _check_directory(archive: zipfile.ZipFile, file_bytes: int) -> None:
    """No checksum covers a zip's directory."""
    members = archive.infolist()
    # Otherwise a truncated file could pass for a zip that one of its arrays holds.
    if min((member.header_offset for member in members), default=0) != 0:
        raise ValueError("its first member is not at its start")
    for member in members:
        if member.compress_type not in _MOST_EXPANSION:
            raise ValueError(f"{member.filename} has an unknown compression")
        if member.header_offset + member.compress_size > file_bytes:
            raise ValueError(f"{member.filename} lies beyond its end")
        if member.file_size > member.compress_size * _MOST_EXPANSION[member.compress_type]:
            raise ValueError(f"{member.filename} states a size larger than its data")


def _check_memory(archive: zipfile.ZipFile, path: File, most_bytes: float) -> None:
    stated = sum(member.file_size for member in archive.infolist())
    if stated > most_bytes:
        raise MemoryError(
            f"{path} is too large: it unpacks to {stated:,} bytes, and {most_bytes:,.0f} are free"
        )
    if archive.getinfo(_HEADER).file_size > _MOST_HEADER_BYTES:
        raise MemoryError(f"{path} is too large: its header is over {_MOST_HEADER_BYTES:,} bytes")


def _read_member(archive: zipfile.ZipFile, number: int) -> np.ndarray:
    entry = archive.getinfo(f"{number}.npy")
    with archive.open(entry) as member:
        return _read_array(member, entry.file_size)


def _read_array(member: IO[bytes], member_bytes: int) -> np.ndarray:
    if np.lib.format.read_magic(member) != (1, 0):
        raise ValueError("an array is not in version 1.0 of .npy")
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(member)
    if dtype.hasobject:
        raise ValueError("an array holds a pickle, which is never loaded")
    # The array must end where the member does, since only there is the checksum tested.
    stated, held = math.prod(shape) * dtype.itemsize, member_bytes - member.tell()
    if stated != held:
        relation = "larger" if stated > held else "smaller"
        raise ValueError(f"an array states the shape {shape}, {relation} than its data")
    array: np.ndarray = np.ndarray(shape, dtype, order="F" if fortran_order else "C")
    for block in _blocks(array.T if fortran_order else array):
        block[:] = member.read(len(block))
    return array
