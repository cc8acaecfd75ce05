"""Numba compilation with a disk cache. Importing this module imports Numba, so do it late."""

import hashlib
import logging
import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, compiler, event
from numba.core.registry import cpu_target

F = TypeVar("F", bound=Callable[..., Any])
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_CHECKSUM = "checksum"
_log = logging.getLogger("tngraph")
_announcers: dict[str, str] = {}  # for each title, the first function that had to be compiled


def compiled(
    function: Callable[..., Any],
    example: Sequence[Any],
    folder: Path,
    title: str,
    between_passes: Callable[[], None],
) -> Callable[..., Any]:
    """The function for arguments like these, to be called from Python without its lock."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = _DiskCache(folder, title, function.__name__)
    with event.install_listener("numba:run_pass", _BeforeEachPass(between_passes)):
        dispatcher.compile(tuple(map(numba.typeof, example)))
    dispatcher.disable_compile()
    return cast(Callable[..., Any], dispatcher)


def helper(function: F) -> F:
    """Compile a function that only compiled code calls, and that allocates nothing.

    Without reference counts, passing it an array costs no atomic operation.
    """
    return cast(F, numba.njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function))


def general_helper(function: F) -> F:
    """`helper`, compiled once. Numba would compile it again for each constant argument."""
    compiled: Any = helper(function)

    def for_any_value(arguments: Any, options: Any) -> Any:
        general = tuple(map(numba.types.unliteral, arguments))
        return type(compiled).get_call_template(compiled, general, options)

    compiled.get_call_template = for_any_value
    return cast(F, compiled)


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Define an operation for compiled code by the LLVM instructions that it emits."""
    return cast(Callable[..., Any], numba.extending.intrinsic(definition))


class _BeforeEachPass(event.Listener):  # type: ignore[misc]
    def __init__(self, call: Callable[[], None]) -> None:
        self.call = call

    def on_start(self, _: object) -> None:
        self.call()

    def on_end(self, _: object) -> None:
        pass


class _DiskCache(caching.NullCache):  # type: ignore[misc]
    """One function's code for one kind of CPU, in a folder that appears whole or not at all.

    So processes that share a home directory need no lock, and a failed write loses only time.
    """

    def __init__(self, folder: Path, title: str, function: str) -> None:
        cpu = repr(cpu_target.target_context.codegen().magic_tuple())
        self.folder = folder / hashlib.sha256(cpu.encode()).hexdigest()[:16]
        self.title, self.function = title, function

    def load_overload(self, signature: Any, context: Any) -> Any:
        if _is_whole(self.folder) and (code := _files(self.folder).load(repr(signature))):
            context.refresh()
            return compiler.CompileResult._rebuild(context, *code)
        if _announcers.setdefault(self.title, self.function) == self.function:
            message = "tngraph is compiling its %s, once on this machine (some seconds)"
            _log.warning(message, self.title)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        root = self.folder.parent.parent
        try:
            root.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=root) as scratch:
                (draft := Path(scratch, "draft")).mkdir()
                _files(draft).save(repr(signature), result._reduce())
                (draft / _CHECKSUM).write_bytes(_checksum(draft))
                self._publish(draft)
        except OSError as error:
            _log.warning(
                "tngraph could not keep its %s; set NUMBA_CACHE_DIR: %s", self.title, error
            )

    def _publish(self, draft: Path) -> None:
        if not _is_whole(self.folder):
            shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.parent.mkdir(exist_ok=True)
        with suppress(OSError):  # another process was first
            draft.rename(self.folder)


def _files(folder: Path) -> Any:
    return caching.IndexDataCacheFile(str(folder), "code", source_stamp=None)


def _checksum(folder: Path) -> bytes:
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(folder.glob("code*"))))).digest()


def _is_whole(folder: Path) -> bool:
    try:
        return (folder / _CHECKSUM).read_bytes() == _checksum(folder)
    except OSError:
        return False
