"""Arithmetic on the host with an exponent for every entry, for what one scale cannot hold."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tngraph.graph.tensor import Index
from tngraph.trees.messages import fold
from tngraph.trees.samples import chunks
from tngraph.trees.skeleton import Skeleton

_LOWEST = -(2**60)  # under the power of any number
_REACH = 4096  # a shift that takes any double out of range


class Wide(NamedTuple):
    """The numbers mantissas * 2**powers."""

    mantissas: np.ndarray
    powers: np.ndarray


def shifted(array: np.ndarray, powers: np.ndarray) -> np.ndarray:
    if array.dtype.kind == "c":
        return np.asarray(shifted(array.real, powers) + 1j * shifted(array.imag, powers))
    return np.asarray(np.ldexp(array, powers.clip(-_REACH, _REACH).astype(np.int32)))


def widened(array: np.ndarray) -> Wide:
    array = array.astype(np.promote_types(array.dtype, float))
    powers = np.frexp(np.maximum(abs(array.real), abs(array.imag)))[1].astype(np.int64)
    return Wide(shifted(array, -powers), powers)


def _dot(array: Wide, vectors: Wide) -> Wide:
    """Over the last axis of both. The first axis of both runs over the rows."""
    shape = len(vectors.powers), *[1] * (array.powers.ndim - 2), -1
    terms = array.mantissas * vectors.mantissas.reshape(shape)
    powers = np.where(terms != 0, array.powers + vectors.powers.reshape(shape), _LOWEST)
    top = powers.max(axis=-1)
    total = widened(shifted(terms, powers - top[..., None]).sum(axis=-1))
    return Wide(total.mantissas, np.where(total.mantissas != 0, total.powers + top, 0))


def entries(tree: Skeleton, table: np.ndarray) -> Wide:
    """The tree's values at checked rows of integers, without its exponent."""

    def combine(columns: dict[Index, np.ndarray], node: int, incoming: list[Any], up: Any) -> Wide:
        tensor = tree.tensors[node]
        sites = [leg for leg in tensor.indices if leg in columns]
        bonds = [leg for leg in tensor.indices if leg not in columns and leg is not up]
        array = np.asarray(tensor.transpose([*sites, *[up] * (up is not None), *bonds]))
        found = widened(array[tuple(columns[site] for site in sites)] if sites else array[None])
        for vectors in reversed([vectors for vectors in incoming if vectors is not None]):
            found = _dot(found, vectors)
        return found

    largest, parts = max(math.prod(tensor.shape) for tensor in tree.tensors), []
    for rows in chunks(len(table), largest, least=16):
        columns = dict(zip(tree.sites, table[rows].T, strict=True))
        parts.append(fold(tree, lambda _: None, partial(combine, columns)))
    return Wide(*map(np.concatenate, zip(*parts, strict=True)))
