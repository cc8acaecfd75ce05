"""The container of every file that tngraph writes: a zip of one JSON header and .npy arrays."""

import json
import math
import os
import uuid
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

FORMAT, VERSION = "tngraph", 1
_HEADER = "header.json"
_MOST_HEADER_BYTES = 2**28
File = str | os.PathLike[str]


def write(path: File, header: dict[str, Any], arrays: Sequence[np.ndarray]) -> None:
    """Replace the file whole or not at all."""
    target = Path(path).resolve()
    text = json.dumps({"format": FORMAT, "version": VERSION, **header, "arrays": len(arrays)})
    draft = target.with_name(f".{uuid.uuid4().hex}.tngraph")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    try:
        with draft.open("wb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                archive.writestr(_HEADER, text)
                for number, array in enumerate(arrays):
                    with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                        np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(path: File, most_bytes: float) -> tuple[dict[str, Any], list[np.ndarray]]:
    """The header and the arrays. No size that the file states is trusted before it is checked."""
    try:
        with zipfile.ZipFile(path) as archive:
            stated = sum(member.file_size for member in archive.infolist())
            if stated > most_bytes or archive.getinfo(_HEADER).file_size > _MOST_HEADER_BYTES:
                raise MemoryError(
                    f"{path} is too large: it unpacks to {stated:,} bytes, and "
                    f"{most_bytes:,.0f} are free"
                )
            header = json.loads(archive.read(_HEADER))
            if header["format"] != FORMAT:
                raise ValueError(f"its format is {header['format']!r}")
            if header["version"] <= VERSION:
                return header, [_array(archive, f"{n}.npy") for n in range(header["arrays"])]
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError, EOFError, RuntimeError) as error:
        raise ValueError(
            f"{path} is not a tngraph file, or is truncated or damaged: {error}"
        ) from error
    raise ValueError(
        f"{path} has format version {header['version']}, newer than this tngraph's "
        f"{VERSION}; upgrade tngraph to read it"
    )


def _array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        if math.prod(shape) * dtype.itemsize > archive.getinfo(name).file_size:
            raise ValueError(f"{name} states the shape {shape}, larger than its data")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)
