"""Back ends: the array operations that programs need, on NumPy, CuPy and PyTorch."""

import copyreg
import sys
from collections.abc import Callable, Sequence

import numpy as np

from tngraph.backends.base import Array, Backend, DType
from tngraph.backends.host import NumpyBackend
from tngraph.backends.semirings import MaxPlus, Modular, Wide

__all__ = [
    "HOST",
    "MAX_PLUS",
    "WIDE",
    "Array",
    "Backend",
    "DType",
    "Modular",
    "as_array",
    "backend_of",
    "common_backend",
    "get_backend",
    "move",
    "register_backend",
]

HOST, MAX_PLUS, WIDE = NumpyBackend(), MaxPlus(), Wide()
_known: dict[str, Backend] = {}


def register_backend(backend: Backend) -> Backend:
    """Make a back end known by its name and by its arrays."""
    copyreg.pickle(type(backend), lambda known: (get_backend, (known.name,)))
    return _known.setdefault(backend.name, backend)


for _backend in (HOST, MAX_PLUS, WIDE):
    register_backend(_backend)


def get_backend(name: str | Backend) -> Backend:
    """The back end called "numpy", "cupy", "torch", or with a device "cupy:1" or "torch:cuda"."""
    if isinstance(name, Backend):
        return name
    if name in _known:
        return _known[name]
    library, _, device = str(name).partition(":")
    if library == "cupy":
        try:
            import cupy

            number = int(device) if device else cupy.cuda.runtime.getDevice()
        except (ImportError, RuntimeError) as error:
            raise ImportError(
                "the 'cupy' back end needs an NVIDIA GPU and CuPy 14: pip install cupy-cuda13x "
                f"(or cupy-cuda12x, to match the driver). The cause: {error}"
            ) from error
        from tngraph.backends.cuda import CupyBackend

        return register_backend(CupyBackend(number))
    if library == "torch":
        try:
            from tngraph.backends.pytorch import TorchBackend
        except ImportError as error:
            raise ImportError("the 'torch' back end needs PyTorch: pip install torch") from error
        return register_backend(TorchBackend(device or "cpu"))
    raise ValueError(f"unknown back end {name!r}: use 'numpy', 'cupy' or 'torch'")


def backend_of(array: object) -> Backend:
    """The back end that holds an array. Lists and numbers count as NumPy's."""
    if type(array) is np.ndarray:
        return HOST
    for backend in list(_known.values()):
        if backend.owns(array):
            return backend
    if (cupy := sys.modules.get("cupy")) and isinstance(array, cupy.ndarray):
        return get_backend(f"cupy:{array.device.id}")
    if (torch := sys.modules.get("torch")) and isinstance(array, torch.Tensor):
        return get_backend(f"torch:{array.device}")
    return HOST


def as_array(data: object) -> Array:
    """An array of a back end, without a copy if it is one already."""
    return np.asarray(data) if backend_of(data) is HOST else data


def move(array: Array, target: Backend) -> Array:
    source = backend_of(array)
    return array if target.owns(array) else target.from_host(source.to_host(array))


def common_backend(arrays: Sequence[Array], describe: Callable[[int], str]) -> Backend:
    """The one back end of all the arrays. `describe` names the array at a position."""
    backend = backend_of(arrays[0])
    for at, array in enumerate(arrays):
        if not backend.owns(array):
            raise ValueError(
                f"mixed devices: {describe(0)} is on {backend}, but {describe(at)} is "
                f"on {backend_of(array)}; move them to one back end first"
            )
    return backend
