"""A pole between two points leaves every value finite, and the result meaningless."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tngraph.algorithms.cross.arithmetic import multiplied, real_part
from tngraph.algorithms.cross.extremes import extremes
from tngraph.algorithms.cross.prediction import predict
from tngraph.algorithms.cross.sampled import Sampled

_BEAM = 256
_NEWTON_STEPS = 8


class _Pole(NamedTuple):
    argument: int
    value: float = 0.0
    period: float = 0.0


_POLES: dict[np.ufunc, _Pole] = {
    **dict.fromkeys([np.divide, np.floor_divide, np.remainder, np.fmod, np.divmod], _Pole(1)),
    **dict.fromkeys([np.reciprocal, np.log, np.log2, np.log10], _Pole(0)),
    np.tan: _Pole(0, np.pi / 2, np.pi),
}


def refuse_poles(ufunc: np.ufunc, arguments: Sequence[Any]) -> None:
    pole, exponent = _POLES.get(ufunc), arguments[-1]
    if ufunc in (np.power, np.float_power) and not isinstance(exponent, Sampled):
        pole = _Pole(0) if np.real(exponent) < 0 else None
    if pole is None or not isinstance(f := arguments[pole.argument], Sampled):
        return
    subject = "the divisor" if pole.argument else f"the argument of numpy.{ufunc.__name__}"
    fault = f"{subject} reaches {'a pole' if pole.value else 'zero'}"
    if f.tree.dtype.kind == "c":
        if not pole.value and (place := _complex_zero(f)):
            raise ValueError(f"{fault}, near {place}")
        return
    least, greatest = (found.value for found in extremes(f.tree, _BEAM))
    nearest = pole.value
    if pole.period:
        nearest += pole.period * np.ceil((least - f.error - pole.value) / pole.period)
    if least - f.error <= nearest <= greatest + f.error:
        raise ValueError(
            f"{fault}: its values run from {least:.3g} to {greatest:.3g}, "
            f"with an error of up to {f.error:.1e}"
        )


def _complex_zero(f: Sampled) -> list[float] | None:
    """The coordinates of a point within a step of a zero, if there is one.

    The least square is found only to the root of the rounding, so Newton's method goes on from it.
    """
    tree, lattice = f.tree.to("numpy") / (f.largest or 1), f.grid.lattice
    least, _ = extremes(real_part(multiplied(tree, tree.conj())), _BEAM)
    cell, axes = lattice.cells(least.point[None]), np.eye(len(lattice.sizes), dtype=int)
    for _ in range(_NEWTON_STEPS):
        ways = np.where(cell < lattice.sizes // 2, 1, -1)  # away from the nearer bound
        value, *beside = predict(tree, lattice.points(np.vstack([cell, cell + ways * axes])))
        slopes = (np.array(beside) - value) * ways[0]
        if abs(value) <= abs(slopes).sum() / 2 + f.error / (f.largest or 1):
            return list(f.grid.coordinates(lattice.points(cell)).ravel().tolist())
        move = np.linalg.lstsq([slopes.real, slopes.imag], [-value.real, -value.imag])[0]
        cell = np.rint(cell + move).clip(0, lattice.sizes - 1).astype(np.int64)
    return None
