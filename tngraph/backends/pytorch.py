"""PyTorch, on any of its devices. Autograd and `torch.func` follow its operations."""

import ctypes
import platform
from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch

from tngraph.backends.autograd import Attachment
from tngraph.backends.base import Array, Arrays, Backend, DType, Function, GradientError, Reverse
from tngraph.backends.host import NumpyBackend

_NAMES = "bool uint8 int8 int16 int32 int64 float16 float32 float64 complex64 complex128"
_TORCH_TYPES = {np.dtype(name): getattr(torch, name) for name in _NAMES.split()}
_NUMPY_TYPES = {theirs: ours for ours, theirs in _TORCH_TYPES.items()}


class TorchBackend(Backend):
    xp = torch
    fragmentation = 1.75  # the C library seldom finds a hole that suits an aligned block

    def __init__(self, device: str) -> None:
        self.device = torch.empty(0, device=device).device
        self.name = f"torch:{self.device}"
        self.speedup = 1.0 if self.device.type == "cpu" else 100.0

    def signature(self, array: Array) -> Hashable:
        return array.shape, array.dtype, array.stride(), array.device, self.is_lazy(array)

    def owns(self, array: object) -> bool:
        return isinstance(array, torch.Tensor) and array.device == self.device

    def from_host(self, array: np.ndarray) -> Array:
        return torch.from_numpy(np.array(array, order="C")).to(self.device)

    def to_host(self, array: Array) -> np.ndarray:
        if _is_wrapped(array):
            raise GradientError(
                "this call reads a tensor's entries, which torch.func does not allow. It follows "
                "contractions; for the rest, use backward()"
            )
        return array.numpy(force=True)  # type: ignore[no-any-return]

    def free_bytes(self) -> int:
        if self.device.type != "cuda":
            return NumpyBackend().free_bytes()
        kept = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return int(torch.cuda.mem_get_info(self.device)[0] + kept)

    def dtype(self, array: Array) -> DType:
        if array.dtype not in _NUMPY_TYPES:
            raise TypeError(f"{array.dtype} is not supported; convert the tensor to float32")
        return _NUMPY_TYPES[array.dtype]

    def strides(self, array: Array) -> tuple[int, ...]:
        return tuple(step * array.element_size() for step in array.stride())

    def is_contiguous(self, array: Array) -> bool:
        return bool(array.is_contiguous())

    def is_lazy(self, array: Array) -> bool:
        return bool(array.is_conj() or array.is_neg())

    def tracks_gradient(self, array: Array) -> bool:
        if array.requires_grad and torch.is_grad_enabled():
            return True
        return _is_wrapped(array) or torch.autograd.forward_ad.unpack_dual(array)[1] is not None

    def readable(self, array: Array) -> Array:
        if self.device.type != "cpu" and not _is_wrapped(array):
            return array.detach()
        plain = (array.conj() if array.is_conj() else array).resolve_neg().cpu()
        return np.from_dlpack(torch.func.debug_unwrap(plain).data)  # under vmap, the whole batch

    def detached(self, array: Array) -> Array:
        return array.detach()

    def attached(
        self, results: Arrays, inputs: Arrays, function: Function, reverse: Reverse | None
    ) -> Arrays:
        return list(Attachment.apply(results, function, reverse, *inputs))

    def active(self) -> AbstractContextManager[Any]:
        kind = self.device.type
        if torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind):
            return torch.autocast(kind, enabled=False)  # type: ignore[no-any-return]
        return super().active()

    def release_holes(self) -> None:
        if self.device.type == "cpu" and platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).malloc_trim(0)

    def synchronise(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.current_stream(self.device).synchronize()

    def zeros(self, shape: Sequence[int], dtype: DType) -> Array:
        return torch.zeros(tuple(shape), dtype=_TORCH_TYPES[dtype], device=self.device)

    def ones(self, shape: Sequence[int], dtype: DType) -> Array:
        return self.from_host(np.ones((), dtype)).expand(tuple(shape))

    def writes(self, array: Array) -> int:
        return 0 if array.is_inference() else int(array._version)

    def zeros_beside(self, array: Array, shape: Sequence[int]) -> Array:
        return array.new_zeros(tuple(shape))

    def copy(self, array: Array, dtype: DType | None = None) -> Array:
        return array.to(
            array.dtype if dtype is None else _TORCH_TYPES[dtype],
            copy=True,
            memory_format=torch.contiguous_format,
        )

    def conj(self, array: Array) -> Array:
        return array.conj_physical()

    def transpose(self, array: Array, axes: Sequence[int]) -> Array:
        return array.permute(tuple(axes))

    def matmul(self, a: Array, b: Array) -> Array:
        if a.dtype == torch.bool:  # which PyTorch does not multiply
            return torch.matmul(a.float(), b.float()) > 0
        return torch.matmul(a, b)

    def sum(self, array: Array, axes: tuple[int, ...]) -> Array:
        return array.sum(axes, keepdim=True, dtype=array.dtype)

    def _times(self, array: Array, factor: float) -> Array:
        return array * factor if self.tracks_gradient(array) else array.mul_(factor)


def _is_wrapped(array: Array) -> bool:
    """By a transformation of `torch.func`."""
    return torch.func.debug_unwrap(array) is not array
