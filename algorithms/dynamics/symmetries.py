"""The charges with which an evolution runs."""

import math
import os

import numpy as np

import tngraph as tg

_WORTH_CHARGES = 14  # bits of the whole space, under which dense blocks are as fast
MOST_CHARGES = 3  # more gain little, and an operator may have one for each site
_DEFINITE = 1e-12  # what may be lacking of the modulus 1, in the mean of a charge's phase


def with_found_charges(state: tg.Tree, H: tg.OpSum, slack: float) -> tuple[tg.Tree, float]:
    """A dense state with those of the operator's charges that it has, if that is faster, and the
    error of this, which is within `slack`."""
    if not gains_by_charges(state) or H.dims.keys() != state.dims.keys() or not H.is_even:
        return state, 0.0
    declared = dict.fromkeys(name for kind in H.declared.values() for name in kind.charges)
    names = [name for name in declared if _has(state, H, name)]
    if not names:  # the search for others costs more
        others = [charge.name for charge in H.conserved() if charge.name not in declared]
        names = [name for name in others[:MOST_CHARGES] if _has(state, H, name)]
    spaces = H.spaces(names)
    if not names and not any(space.is_fermionic for space in spaces.values()):
        return state, 0.0
    try:
        charged = state.with_charges(spaces)
    except (tg.ChargeError, tg.TooLargeError):
        return state, 0.0
    error = 0.0 if _is_basis_state(state) else float((charged.without_charges() - state).norm())
    return (charged.normalised(), error) if error <= slack else (state, 0.0)


def _is_basis_state(state: tg.Tree) -> bool:
    return all(np.count_nonzero(tensor.data) == 1 for tensor in state.tensors)


def gains_by_charges(state: tg.Tree) -> bool:
    """Charged factorisations run on the host, in compiled loops."""
    has_compiler = os.environ.get("NUMBA_DISABLE_JIT", "0") in ("", "0")
    is_large = sum(map(math.log2, state.dims.values())) >= _WORTH_CHARGES
    on_host = state.backend is tg.get_backend("numpy")
    return not state.is_charged and is_large and on_host and has_compiler


def _has(state: tg.Tree, H: tg.OpSum, name: str) -> bool:
    """A state has one value of a charge just if it is an eigenstate of a phase that tells all."""
    try:
        spaces = H.spaces([name])
    except ValueError:  # the operator breaks it
        return False
    modulus = next(iter(spaces.values())).moduli[name]
    if isinstance(modulus, tuple):
        return False
    angle = 2 * math.pi / modulus if modulus else 1.0
    phases = {
        space: np.diag(np.exp(1j * angle * space.charges[name])) for space in {*spaces.values()}
    }
    mean = state.expectation({site: phases[space] for site, space in spaces.items()})
    return bool(1 - abs(mean) < _DEFINITE)


def with_surviving_charges(state: tg.Tree, H: tg.OpSum) -> tg.Tree:
    """A charged state, with only the charges that the operator keeps."""
    if not state.is_charged:
        return state
    try:
        moved = state.compress(1)[0].apply(H + 1)
    except tg.ChargeError:  # it mixes even and odd numbers of fermions
        return state.without_charges()
    return state.with_charges(moved.spaces) if moved.is_charged else state.without_charges()
