"""A run's arrays. One that needs converting is converted late, a slice at a time."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from tngraph.backends import Array, Backend, DType
from tngraph.compiler.executable import Target
from tngraph.compiler.flow import Flow

Conversion = Callable[[Array], Array]
"""Makes a new, contiguous array of the run's dtype and back end. Workers must unpickle it."""


class Inputs(NamedTuple):
    arrays: Sequence[Array]
    backend: Backend
    dtype: DType
    conversions: Mapping[int, Conversion]
    """By the flow's value."""

    def target(self, flow: Flow) -> Target:
        backend, itemsize, strides = self.backend, self.dtype.itemsize, []
        for (value, _), array in zip(flow.inputs, self.arrays, strict=True):
            if value not in self.conversions and not backend.is_contiguous(array):
                strides.append((value, tuple([s // itemsize for s in backend.strides(array)])))
        return Target(backend, self.dtype, tuple(strides), frozenset(self.conversions))


def in_dtype(flow: Flow, arrays: Sequence[Array], backend: Backend, dtype: DType) -> Inputs:
    """Those in another dtype are converted, and lazy ones, and those whose strides split an
    element."""
    conversions: dict[int, Conversion] = {}
    for (value, _), array in zip(flow.inputs, arrays, strict=True):
        if (
            backend.dtype(array) != dtype
            or backend.is_lazy(array)
            or not (
                backend.is_contiguous(array)
                or all(step % dtype.itemsize == 0 for step in backend.strides(array))
            )
        ):
            conversions[value] = partial(backend.copy, dtype=dtype)
    return Inputs(arrays, backend, dtype, conversions)


def all_converted(
    flow: Flow, arrays: Sequence[Array], backend: Backend, dtype: DType, conversion: Conversion
) -> Inputs:
    return Inputs(arrays, backend, dtype, {value: conversion for value, _ in flow.inputs})
