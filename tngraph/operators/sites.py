"""Ready kinds of site, for `OpSum(sites=...)`."""

from functools import cache, lru_cache
from numbers import Integral

import numpy as np

from tngraph.operators.site import Site

__all__ = ["Site", "boson", "electron", "fermion", "spin", "t_j"]


def spin_matrices(spin: float = 0.5) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sx, Sy and Sz. The first state has the largest Sz."""
    if spin <= 0 or 2 * spin % 1:
        raise ValueError(f"spin must be a positive multiple of 1/2, not {spin!r}")
    m = np.arange(spin, -spin - 1, -1.0)
    raising = np.diag(np.sqrt(spin * (spin + 1) - m[1:] * (m[1:] + 1)), 1)
    return (raising + raising.T) / 2, (raising - raising.T) / 2j, np.diag(m)


def spin(s: float = 0.5) -> Site:
    """With Sx, Sy, Sz, S+ and S-, and the charge Sz. The first state has the largest Sz."""
    return _spin(float(s))


@lru_cache(maxsize=32)
def _spin(s: float) -> Site:
    x, _, z = spin_matrices(s)
    return Site(_spin_operators(2 * np.triu(x), z), {"Sz": z.diagonal().tolist()})


@lru_cache(maxsize=32, typed=True)
def boson(most: int) -> Site:
    """Of 0 to `most` bosons, with b, bdag and n, and the charge N."""
    if not isinstance(most, Integral) or most < 1:
        raise ValueError(f"the most bosons on a site must be an integer >= 1, not {most!r}")
    counts = np.arange(int(most) + 1)
    b = np.diag(np.sqrt(counts[1:]), 1)
    return Site({"b": b, "bdag": b.T, "n": np.diag(counts)}, {"N": counts.tolist()})


@cache
def fermion() -> Site:
    """Empty or full, with c, cdag and n, and the charge N."""
    c = np.diag([1.0], 1)
    return Site({"c": c, "cdag": c.T, "n": c.T @ c}, {"N": [0, 1]}, odd=[False, True])


@cache
def electron() -> Site:
    """Empty, up, down, or cdag_up cdag_down |0>, with the charges N and Sz.

    Its operators are c_up, cdag_up, c_down, cdag_down, n_up, n_down, n, Sx, Sy, Sz, S+ and S-.
    """
    return _electron(4)


@cache
def t_j() -> Site:
    """An `electron` site without its doubly occupied state: empty, up or down."""
    return _electron(3)


def _electron(size: int) -> Site:
    up, down = np.zeros((2, 4, 4))
    up[0, 1] = up[2, 3] = down[0, 2] = 1
    down[1, 3] = -1  # it passes the electron of spin up
    up, down = up[:size, :size], down[:size, :size]
    n_up, n_down = up.T @ up, down.T @ down
    operators = {
        "c_up": up,
        "cdag_up": up.T,
        "c_down": down,
        "cdag_down": down.T,
        "n_up": n_up,
        "n_down": n_down,
        "n": n_up + n_down,
        **_spin_operators(up.T @ down, (n_up - n_down) / 2),
    }
    charges = {"N": [0.0, 1, 1, 2][:size], "Sz": [0, 0.5, -0.5, 0][:size]}
    return Site(operators, charges, odd=[False, True, True, False][:size])


def _spin_operators(raising: np.ndarray, z: np.ndarray) -> dict[str, np.ndarray]:
    x, y = (raising + raising.T) / 2, (raising - raising.T) / 2j
    return {"Sx": x, "Sy": y, "Sz": z, "S+": raising, "S-": raising.T}
