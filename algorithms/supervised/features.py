"""Feature maps and encodings: each row of a table as a vector on each site."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

import tngraph as tg
from tngraph.algorithms.magnitudes import binary_scale, column_means
from tngraph.algorithms.supervised.feature_map import SURVEYED_ROWS, Features
from tngraph.algorithms.supervised.hats import Hats, OneHot, with_constant

__all__ = [
    "Amplitude", "Cosine", "Custom", "Features", "Hats", "OneHot", "Patches", "Polynomial",
    "Stacked", "compressed",
]  # fmt: skip
_OUTLYING, _WIDEST_ANGLE = 0.002, 1.1


class _Scaled(Features):
    """Columns are centred, and scaled by their ranges, so that their variances sum to `spread`.

    The product of the sites' kernels is then near exp(-|x - x'|^2 / 2).
    """

    spread: float

    def fit(self, X: np.ndarray, y: tg.Array = None) -> Self:
        if not 0 < self.spread < math.inf:
            raise ValueError(f"spread must be a number above 0, not {self.spread!r}")
        rows = X[:: len(X) // SURVEYED_ROWS + 1].astype(float)
        low, high = np.quantile(rows, [_OUTLYING, 1 - _OUTLYING], axis=0)
        span = np.where(high > low, high - low, X.max(0).astype(float) - X.min(0))
        self.limits_ = np.array([low - span, high + span])
        rows = rows.clip(*self.limits_)
        self.centre_ = column_means(rows)
        units = 1 / np.where(span > 0, span, np.inf)
        variance = ((rows - self.centre_) * units).var(0).sum()
        self.scale_: np.ndarray = units * math.sqrt(self.spread / max(variance, 1e-3))
        return self

    def _scaled(self, X: np.ndarray, dtype: DTypeLike) -> np.ndarray:
        """With a row for each column of X."""
        exact = np.result_type(X.dtype, dtype)
        bounds = (self.limits_ - self.centre_).astype(exact)
        scaled = X - self.centre_.astype(exact)
        np.minimum(np.maximum(scaled, bounds[0], out=scaled), bounds[1], out=scaled)
        return np.asarray(
            np.multiply(scaled.T, self.scale_.astype(exact)[:, None], order="C"), dtype
        )


def _dimension(given: int | None, columns: int) -> int:
    if given is not None and not (hasattr(given, "__index__") and given >= 2):
        raise ValueError(f"dimension must be an integer >= 2, not {given!r}")
    return given or min(2 + 10 // columns, 8)


@dataclass(eq=False, repr=False)
class Cosine(_Scaled):
    """cos^(d-1-s) sin^s of an angle, for each s under the `dimension` d, normalised to length 1.

    By default d is 2, or more if there are few columns.
    """

    dimension: int | None = None
    spread: float = 2.0

    def fit(self, X: np.ndarray, y: tg.Array = None) -> Self:
        """The training range must stay short of a right angle, where its two ends would meet."""
        low, high = super().fit(X).limits_
        reach = abs(np.array([2 * low + high, low + 2 * high]) / 3 - self.centre_).max(0)
        widest = _WIDEST_ANGLE * math.sqrt(_dimension(self.dimension, X.shape[1]) - 1)
        self.scale_ = self.scale_ / np.maximum(reach * self.scale_ / widest, 1)
        return self

    def __call__(self, X: np.ndarray, dtype: DTypeLike = float) -> np.ndarray:
        top = _dimension(self.dimension, X.shape[1]) - 1
        angles = (self._scaled(X, dtype) / math.sqrt(top)).clip(-math.pi / 2, math.pi / 2)
        cos, sin = np.cos(angles), np.sin(angles)
        if top == 1:
            return np.stack([cos, sin], 1)
        parts = [math.comb(top, s) ** 0.5 * cos ** (top - s) * sin**s for s in range(top + 1)]
        return np.stack(parts, 1)


@dataclass(eq=False, repr=False)
class Polynomial(_Scaled):
    """x^s / sqrt(s!), for each s under the `dimension`."""

    dimension: int | None = None
    spread: float = 2.0

    def __call__(self, X: np.ndarray, dtype: DTypeLike = float) -> np.ndarray:
        scaled = self._scaled(X, dtype)
        vectors = np.ones((len(scaled), _dimension(self.dimension, X.shape[1]), len(X)), dtype)
        for power in range(1, vectors.shape[1]):
            np.multiply(vectors[:, power - 1], scaled / math.sqrt(power), vectors[:, power])
        return vectors


@dataclass(eq=False, repr=False)
class Stacked(_Scaled):
    """The whole row beside a constant, on each of `copies` sites: all monomials to that degree."""

    copies: int = 2
    spread: float = 2.0

    def __call__(self, X: np.ndarray, dtype: DTypeLike = float) -> np.ndarray:
        vectors = with_constant(self._scaled(X, dtype)[None] / math.sqrt(self.copies))
        return np.broadcast_to(vectors, (self.copies, *vectors.shape[1:]))


@dataclass(eq=False, repr=False)
class Amplitude(Features):
    """The row as one unit vector, compressed as an MPS over the bits of a column's number.

    With `copies`, that many sites hold it. A row of zeros stays zero.
    """

    max_bond: int | None = None
    copies: int = 1

    def __call__(self, X: np.ndarray, dtype: DTypeLike = float) -> np.ndarray:
        vectors = compressed(_near_one(X).astype(dtype), self.max_bond).T.copy()
        return np.broadcast_to(vectors, (self.copies, *vectors.shape))


@dataclass(eq=False, repr=False)
class Patches(_Scaled):
    """Square patches of an image of this `shape`, each on one site (after Dilip and others, 2022).

    A patch is the amplitude encoding of its pixels' places, each times the cosine and sine of that
    pixel. With `max_bond`, it is compressed as an MPS. Patches that pass the edge are padded.
    """

    shape: tuple[int, int] = (28, 28)
    side: int = 4
    max_bond: int | None = None
    spread: float = 2.0

    def grid(self) -> tuple[int, int]:
        return -(-self.shape[0] // self.side), -(-self.shape[1] // self.side)

    def __call__(self, X: np.ndarray, dtype: DTypeLike = float) -> np.ndarray:
        if X.shape[1] != math.prod(self.shape):
            raise ValueError(f"an image of {self.shape} does not have {X.shape[1]} pixels")
        (rows, columns), side, count = self.grid(), self.side, len(X)
        image = np.zeros((rows * side, columns * side, count), dtype)
        image[: self.shape[0], : self.shape[1]] = self._scaled(X, dtype).reshape(*self.shape, -1)
        angles = image.reshape(rows, side, columns, side, count).swapaxes(1, 2) * side
        angles = angles.reshape(rows * columns, side**2, count)
        vectors = np.stack([np.cos(angles), np.sin(angles)], 2).reshape(len(angles), -1, count)
        if self.max_bond is None:
            return np.asarray(vectors / side)
        flat = compressed(vectors.mT.reshape(-1, vectors.shape[1]), self.max_bond)
        return flat.reshape(len(angles), count, -1).mT.copy()


@dataclass(eq=False, repr=False)
class Custom(Features):
    """Your function from (n, columns) rows to (n, sites, size) vectors."""

    function: Callable[[np.ndarray], Any] | None = None

    def __call__(self, X: np.ndarray, dtype: DTypeLike = float) -> np.ndarray:
        vectors = np.asarray(self.function(X) if self.function else None, dtype)
        if vectors.ndim != 3 or len(vectors) != len(X) or not np.isfinite(vectors).all():
            raise ValueError(
                f"features must give finite numbers in the shape ({len(X)}, sites, size); "
                f"it gave the shape {vectors.shape}"
            )
        return vectors.transpose(1, 2, 0).copy()


def _near_one(rows: np.ndarray) -> np.ndarray:
    """Each row in its own units, so that its squares are in range."""
    rows = rows if rows.dtype.kind in "fc" else rows.astype(float)
    return np.asarray(rows / binary_scale(rows, 1)[:, None])


def compressed(rows: np.ndarray, max_bond: int | None) -> np.ndarray:
    """Each row padded to a power of two, cut by TT-SVD over its bits, and normalised."""
    tg.linalg.check_limits(max_bond, 0.0)
    rows = _near_one(rows)
    length = 1 << (rows.shape[1] - 1).bit_length()
    rest = np.pad(rows, ((0, 0), (0, length - rows.shape[1])))[:, None]
    bases = []
    while max_bond and rest.shape[2] > 2 * max_bond:
        rest = rest.reshape(len(rows), 2 * rest.shape[1], -1)
        bases.append(np.linalg.eigh(rest @ rest.mT)[1][:, :, -max_bond:])
        rest = bases[-1].mT @ rest
    for basis in bases[::-1]:
        rest = basis @ rest.reshape(len(rows), basis.shape[2], -1)
    rest = rest.reshape(len(rows), length)
    norms = np.linalg.norm(rest, axis=1, keepdims=True)
    return np.asarray(rest / np.where(norms > 0, norms, 1))


NAMED: dict[str, type[Features]] = {
    "hats": Hats,
    "cosine": Cosine,
    "polynomial": Polynomial,
    "one-hot": OneHot,
    "amplitude": Amplitude,
}
