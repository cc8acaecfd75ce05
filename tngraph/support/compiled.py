"""A function that Numba compiles: how ready it is, which can be asked without importing Numba."""

import hashlib
import os
import sys
from collections.abc import Callable, Sequence
from enum import IntEnum
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tngraph.support import forks, interrupts
from tngraph.support.lazy import cached_property

_lock = forks.lock()


class Readiness(IntEnum):
    """What the first use still costs: from seconds of compiling down to nothing."""

    UNCOMPILED = 0
    ON_DISK = 1
    NUMBA_IMPORTED = 2  # and on disk
    LOADED = 3


def jit_disabled() -> bool:
    if numba_config := sys.modules.get("numba.core.config"):
        return bool(getattr(numba_config, "DISABLE_JIT", False))
    return os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0")


class Compiled:
    """One function of a module, for one list of argument types, which `title` tells apart.

    Several functions may share a title, which is then announced once. The module gives
    `example(*options)`, arguments of those types. The function may call only what lies in its
    module's folder, and in the modules of `uses`.
    """

    def __init__(
        self, title: str, module: str, function: str, *options: Any, uses: Sequence[str] = ()
    ) -> None:
        self.title, self.module, self.name, self.options = title, module, function, options
        self.uses = uses
        self._function: Callable[..., Any] | None = None

    @cached_property
    def folder(self) -> Path:
        """Named after all the source, so that no other release's code is ever found in it."""
        sources = [
            *sorted(_source(self.module).parent.glob("*.py")),
            *map(_source, self.uses),
            Path(__file__).with_name("jit.py"),
        ]
        sources += [_source(library).with_name("_version.py") for library in ("numba", "llvmlite")]
        digest = hashlib.sha256(f"{sys.version} {self.module} {self.name}".encode())
        for source in filter(Path.exists, sources):
            digest.update(source.read_bytes())
        user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        root = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache, "tngraph")
        return root / f"{self.title.replace(' ', '-')}-{digest.hexdigest()[:16]}"

    def is_ready(self, least: Readiness) -> bool:
        if self._function is not None or least == Readiness.UNCOMPILED:
            return True
        most = Readiness.NUMBA_IMPORTED if "numba" in sys.modules else Readiness.ON_DISK
        return least <= most and os.path.isdir(self.folder)

    def load(self) -> Callable[..., Any]:
        """The function, which is compiled or read on the calling thread the first time."""
        if self._function is None:
            with _lock, interrupts.deferred() as deliver:
                if self._function is None:
                    from tngraph.support import jit

                    module = import_module(self.module)
                    function, example = getattr(module, self.name), module.example(*self.options)
                    self._function = jit.compiled(
                        function, example, self.folder, self.title, deliver
                    )
        return self._function


def _source(module: str) -> Path:
    spec = find_spec(module)
    assert spec is not None and spec.origin is not None
    return Path(spec.origin)
