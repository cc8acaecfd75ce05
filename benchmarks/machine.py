"""What the figures were taken on: the processor, its BLAS and the tools' versions."""

import os
import platform
import re
from importlib import import_module, metadata
from pathlib import Path

from threadpoolctl import threadpool_info

from benchmarks.harness import CORES

_PACKAGES = (
    "tngraph numpy scipy numba torch opt_einsum cotengra cotengrust omeco quimb physics-tenpy "
    "block2 symmray teneva torchtt ttopt tensorkrowch scikit-splearn scikit-learn"
).split()


def _processor():
    file = Path("/proc/cpuinfo")
    found = file.exists() and re.search(r"model name\s*: (.+)", file.read_text())
    return found[1] if found else platform.processor() or platform.machine()


def _blas():
    import_module("scipy.linalg")  # it brings a BLAS of its own
    return sorted(
        f"{found['internal_api']} {found['version']}, kernel {found.get('architecture', 'unknown')}"
        f", {found['num_threads']} threads"
        for found in threadpool_info()
        if found["user_api"] == "blas"
    )


def _version(package):
    try:
        return f"{package} {metadata.version(package)}"
    except metadata.PackageNotFoundError:
        return f"no {package}"


def description(backend):
    limits = [f"{name}={value}" for name, value in os.environ.items() if name.endswith("_THREADS")]
    lines = [
        f"CPU: {_processor()}, {CORES} cores",
        f"BLAS: {'; '.join(_blas()) or 'unknown'}",
        f"Thread settings: {', '.join(limits) or 'none'}",
        f"Back end: {backend}",
        f"Python {platform.python_version()}, {', '.join(map(_version, _PACKAGES))}",
    ]
    return "\n".join(f"- {line}" for line in lines)
