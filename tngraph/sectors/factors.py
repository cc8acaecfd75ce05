"""Factors a block-diagonal matrix sector by sector, and cuts it once, on the merged spectrum.

That is done on the host and in double precision, whatever the buffer.
"""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from tngraph.backends import Array, backend_of
from tngraph.linalg import factors, scaling
from tngraph.linalg.tracking import require_untracked
from tngraph.linalg.truncation import rank_and_error, without_split_multiplet
from tngraph.sectors.arithmetic import Blocks
from tngraph.sectors.layout import Layout, bond, layout_of
from tngraph.sectors.loading import board, gemm, kernel, routines
from tngraph.sectors.records import GRAM, MATRIX, QR, SVD
from tngraph.sectors.space import Space
from tngraph.support.blas_threads import serial_blas

_LEAST_SQUARE, _MOST_SQUARE = 1e-100, 1e100
_THREADED_DOT = 10_000  # entries, from which OpenBLAS shares an inner product


class Factors(NamedTuple):
    """As `linalg.Factors`. The left one is neutral, and its last leg is a bra's."""

    left: Blocks
    right: Blocks
    error: float = 0.0
    values: np.ndarray | None = None
    kept: np.ndarray | None = None
    """The values that were kept, in the order of the bond's states."""


class _Vectors:
    """The first pass over some matrices: for each of their sectors, vectors with a value each.

    The threads share the sectors of all, which must be of one dtype and of like magnitudes.
    """

    def __init__(self, matrices: Sequence[Blocks], method: int) -> None:
        self._matrices = matrices
        if not all(matrix.layout.size for matrix in matrices):
            raise ValueError("cannot factor a tensor whose charges allow no entry")
        self._sectors, buffer = _stacked(matrices)
        buffer, self._exponent = _in_range(buffer)
        dtype, given = buffer.dtype, (method, self._sectors, buffer)
        self._dtype, self._size, self._by_lapack, found = dtype, len(buffer), False, None
        if dtype.kind == "f":
            self._given: tuple[Any, ...] = gemm(dtype), *given
            found = self._run("find_vectors")
        if found is None:
            conjugate = buffer.conj() if method == GRAM else buffer
            self._by_lapack, self._given = True, (routines(dtype), *given, conjugate)
            found = self._run("find_vectors")
        self._vectors, self.values, self.owners = found
        if self._exponent:
            self.values = np.ldexp(self.values, self._exponent)

    def _run(self, function: str, *arguments: Any) -> Any:
        """One of the two passes."""
        team = board(self._size)
        if not self._by_lapack:
            return kernel("real_factors", function)(team, *self._given, *arguments)
        run = kernel("factors", function, self._dtype)
        with _serial():
            return run(team, *self._given, *arguments)

    def factors(self, owners: np.ndarray) -> list[tuple[Blocks, Blocks]]:
        """Of each matrix, with a vector for each of these numbers of sectors."""
        ranks, layouts, stop = np.bincount(owners, minlength=len(self._sectors)), [], 0
        for layout, _ in self._matrices:
            start, stop = stop, stop + len(layout.matrices)
            space = bond(layout.symmetry, layout.matrices["code"], ranks[start:stop])
            layouts.append((left_layout(layout, space), right_layout(layout, space)))
        lefts = np.empty(sum([first.size for first, _ in layouts]), self._dtype)
        rights = np.empty(sum([second.size for _, second in layouts]), self._dtype)
        self._run("write_factors", self._vectors, ranks, lefts, rights)
        rights = scaling.shifted(rights, self._exponent) if self._exponent else rights
        found = []
        for (first, second), (_, model) in zip(layouts, self._matrices, strict=True):
            left, right = _like(model, lefts[: first.size]), _like(model, rights[: second.size])
            found.append((Blocks(first, left), Blocks(second, right)))
            lefts, rights = lefts[first.size :], rights[second.size :]
        return found


def _stacked(matrices: Sequence[Blocks]) -> tuple[np.ndarray, np.ndarray]:
    """The table of sectors and the buffer of one block-diagonal matrix, which holds them all."""
    if len(matrices) == 1:
        return matrices[0].layout.matrices, on_host(matrices[0].buffer)
    sectors = np.concatenate([layout.matrices.view(np.int64) for layout, _ in matrices]).view(
        MATRIX
    )
    sizes = sectors["rows"] * sectors["columns"]
    sectors["offset"] = sizes.cumsum() - sizes
    return sectors, np.concatenate([on_host(buffer) for _, buffer in matrices])


def left_layout(whole: Layout, space: Space) -> Layout:
    return layout_of(whole.symmetry, (*whole.spaces[: whole.split], space.dual), whole.split, 0)


def right_layout(whole: Layout, space: Space) -> Layout:
    return layout_of(whole.symmetry, (space, *whole.spaces[whole.split :]), 1, whole.flux)


def qr(matrix: Blocks) -> Factors:
    found = _Vectors([matrix], QR)
    return Factors(*found.factors(found.owners)[0])


def singular_values(matrix: Blocks) -> np.ndarray:
    """Of all sectors, largest first."""
    return np.sort(_Vectors([matrix], SVD).values)[::-1]


class Limits(NamedTuple):
    """As `linalg.truncate` takes them."""

    max_bond: int | None
    tol: float
    floor: float
    spare: int


def truncated_svds(matrices: Sequence[Blocks], limits: Limits) -> list[Factors]:
    """As `linalg.truncated_svd` of each. It parts equal values only if `max_bond` forces that."""
    sizes = [matrix.layout.matrices for matrix in matrices]
    sides = [sum(map(min, own["rows"].tolist(), own["columns"].tolist())) for own in sizes]
    dtype = backend_of(matrices[0].buffer).dtype(matrices[0].buffer)
    limits = limits._replace(tol=max(limits.tol, factors.noise(dtype, max(sides))))
    is_coarse = factors.is_coarse(limits.max_bond, limits.tol, max(sides), limits.spare)
    found: dict[int, Factors] = {}
    for method in (GRAM, SVD) if is_coarse else (SVD,):
        waiting = [at for at in range(len(matrices)) if at not in found]
        cuts = _cut([matrices[at] for at in waiting], [sides[at] for at in waiting], method, limits)
        found |= {at: cut for at, cut in zip(waiting, cuts, strict=True) if cut is not None}
        if len(found) == len(matrices):
            return [found[at] for at in range(len(matrices))]
    raise np.linalg.LinAlgError("the singular value decomposition did not converge")


def _cut(
    matrices: list[Blocks], sides: list[int], method: int, limits: Limits
) -> list[Factors | None]:
    """Each has so many values. None stands for one that this method cannot be trusted with."""
    vectors, stop = _Vectors(matrices, method), 0
    is_kept = np.zeros(len(vectors.values), bool)
    reports: list[tuple[float, np.ndarray, np.ndarray] | None] = []
    for side in sides:
        own, stop = slice(stop, stop + side), stop + side
        unsorted = vectors.values[own]
        order = (-unsorted).argsort(kind="stable")
        values = unsorted[order]
        if math.isnan(values[-1]):
            return [None] * len(matrices)
        rank, error = rank_and_error(values, *limits)
        if (whole := without_split_multiplet(values, rank, limits.max_bond)) > rank:
            rank, error = rank_and_error(values, whole, 0.0, 0.0, 0)
        is_sound = method == SVD or factors.suits_gram(values, limits.tol, error, limits.spare)
        is_kept[own][order[: rank if is_sound else 1]] = True
        reports.append((error, values, unsorted[is_kept[own]]) if is_sound else None)
    if not any(reports):
        return [None] * len(matrices)
    pairs = vectors.factors(vectors.owners[is_kept])
    return [
        None if report is None else Factors(left, right, *report)
        for (left, right), report in zip(pairs, reports, strict=True)
    ]


def widened(found: Factors, more: Blocks, count: int) -> Factors:
    """The same product, with a left factor that also spans so many of the columns of `more`: those
    that add most."""
    old, right, symmetry = found.left.layout, found.right, more.layout.symmetry
    known, added = old.matrices, more.layout.matrices
    codes = np.array(sorted({*known["code"].tolist(), *added["code"].tolist()}), np.int64)
    kept, extra = np.zeros((2, len(codes)), np.int64)
    kept[codes.searchsorted(known["code"])] = known["columns"]
    extra[codes.searchsorted(added["code"])] = added["columns"]
    both = left_layout(old, bond(symmetry, codes, kept + extra))
    joined = _pasted(both, found.left, more)
    basis = _Vectors([Blocks(both, joined)], QR)

    # A sector's first vectors span the old basis, and stay. The others compete.
    starts = basis.owners.searchsorted(np.arange(len(codes))) + kept
    is_new = np.arange(len(basis.owners)) >= starts[basis.owners]
    order = np.argsort(np.where(is_new, -basis.values, -np.inf), kind="stable")
    ((left, _),) = basis.factors(basis.owners[order[: kept.sum() + count]])
    # The old vectors themselves are put back, since QR may have turned their signs.
    _paste(found.left, left.layout, left.buffer, at_end=False)
    wider = layout_of(
        symmetry, (left.layout.spaces[-1].dual, *right.layout.spaces[1:]), 1, right.layout.flux
    )
    padded = _like(right.buffer, _pasted(wider, right))
    left = Blocks(left.layout, _like(right.buffer, left.buffer))
    return found._replace(left=left, right=Blocks(wider, padded))


def _pasted(layout: Layout, first: Blocks, second: Blocks | None = None) -> np.ndarray:
    """Zeros, with the first's matrices at the top left, and the second's at the top right."""
    buffer = np.zeros(layout.size, on_host(first.buffer[:0]).dtype)
    _paste(first, layout, buffer, at_end=False)
    if second is not None:
        _paste(second, layout, buffer, at_end=True)
    return buffer


def _paste(source: Blocks, layout: Layout, buffer: np.ndarray, at_end: bool) -> None:
    old = on_host(source.buffer).astype(buffer.dtype, copy=False)
    kernel("stacks", "paste", buffer.dtype)(
        source.layout.matrices, old, layout.matrices, buffer, at_end
    )


def on_host(buffer: Array) -> np.ndarray:
    """In double precision."""
    if type(buffer) is not np.ndarray:
        require_untracked("a factorisation of a tensor with charges", buffer)
        buffer = backend_of(buffer).to_host(buffer)
    return buffer if buffer.dtype.char in "dD" else buffer.astype(np.result_type(buffer, float))  # type: ignore[no-any-return]


def _like(model: Array, buffer: np.ndarray) -> Array:
    """On the model's back end, and in its dtype."""
    if type(model) is np.ndarray:
        return buffer.astype(model.dtype, copy=False)
    backend = backend_of(model)
    return backend.from_host(buffer.astype(backend.dtype(model), copy=False))


def _in_range(buffer: np.ndarray) -> tuple[np.ndarray, int]:
    """With squares that neither overflow nor vanish, and the power of two taken out."""
    if _LEAST_SQUARE < _squares(buffer) < _MOST_SQUARE:
        return buffer, 0
    if not math.isfinite(largest := abs(buffer).max()):
        raise FloatingPointError("the matrix holds NaN or infinity")
    exponent = math.frexp(largest)[1]
    return scaling.shifted(buffer, -exponent), exponent


def _squares(buffer: np.ndarray) -> float:
    if len(buffer) < _THREADED_DOT:
        return float(np.vdot(buffer, buffer).real)
    with _serial():  # or BLAS's threads would spin on the cores that ours are about to need
        return float(np.vdot(buffer, buffer).real)


def _serial() -> AbstractContextManager[Any]:
    """Our threads take a sector each, so LAPACK must not start its own."""
    return nullcontext() if serial_blas.held else serial_blas
