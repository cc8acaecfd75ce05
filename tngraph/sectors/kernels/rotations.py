"""QR iteration on a tridiagonal or a bidiagonal matrix, which only logs its rotations.

Later, `panels.rotate` replays them for those vectors that are wanted. For each sweep, the log has
the cosine and sine of each rotation of two neighbours, and then the first and the last place.
"""

import math
from typing import Any

from tngraph.sectors.kernels.lanes import item, store
from tngraph.support.jit import general_helper as helper

Array = Any
_NEGLIGIBLE = 2.0**-54  # beside the largest entry
_UNEVEN = 0.8414709848  # equal values near a power of two would always be rounded the same way
_TINY, _RESCALE = 2.0**-400, 2.0**200


@helper
def log_size(side: int) -> int:
    """For three and a half sweeps a value, where two are usual."""
    return (7 * side // 2 + 24) * side


@helper
def diagonalise(
    diagonal: Array, beside: Array, side: int, is_bidiagonal: bool, of_rows: bool, log: Array
) -> int:
    """The diagonal becomes the eigenvalues, or the singular values up to their signs. Returns the
    length of the log, or -1 if that is too short. `of_rows` is as in `bidiagonalise`."""
    largest = beside[side - 1] = 0.0
    for at in range(side):
        largest = max(largest, abs(diagonal[at]), abs(beside[at]))
    if largest < 1e-300:
        return 0
    largest *= _UNEVEN
    for at in range(side):
        diagonal[at] /= largest
        beside[at] /= largest
    used, last = 0, side - 1
    while last > 0:
        first = last
        while first > 0 and not _is_parted(diagonal, beside, first):
            first -= 1
        if first == last:
            last -= 1
            continue
        end = used + 2 * (last - first)
        if end + 2 > log_size(side):
            return -1
        if is_bidiagonal:
            _bidiagonal_sweep(diagonal[first:], beside[first:], last - first, of_rows, log[used:])
        else:
            _tridiagonal_sweep(diagonal[first:], beside[first:], last - first, log[used:])
        log[end], log[end + 1], used = first, last, end + 2
    for at in range(side):
        diagonal[at] *= largest
    return used


@helper
def _is_parted(diagonal: Array, beside: Array, place: int) -> bool:
    """From the place before it."""
    size = 1 + 4 * abs(item(diagonal, place))
    return bool(abs(item(beside, place - 1)) <= _NEGLIGIBLE * size)


@helper
def _record(log: Array, at: int, cosine: float, sine: float) -> None:
    """With squares that add up to 1 as nearly as they can, since a vector meets thousands."""
    excess = ((cosine - 1) * (cosine + 1) + sine * sine) / 2
    store(log, 2 * at, cosine - excess * cosine)
    store(log, 2 * at + 1, sine - excess * sine)


@helper
def _shift(above: float, beside: float, corner: float) -> float:
    """Wilkinson's: the eigenvalue of a symmetric 2 x 2 matrix that is nearer to its corner."""
    half = (above - corner) / 2
    root = math.copysign(math.sqrt(half * half + beside * beside), half)
    return corner - beside * beside / (half + root)


@helper
def _tridiagonal_sweep(diagonal: Array, beside: Array, last: int, log: Array) -> None:
    """With an explicit shift. The pivots are carried without their denominators, as the leading
    minors, so that no step waits for the root and the division of the one before."""
    shift = _shift(diagonal[last - 1], beside[last - 1], diagonal[last])
    minor = gamma = diagonal[0] - shift
    earlier = square = norm = inverse = 1.0
    sine = 0.0
    for at in range(last):
        coupling, following = item(beside, at), item(diagonal, at + 1)
        square = minor * minor + coupling * coupling * square
        new_norm = math.sqrt(square)
        if at:
            store(beside, at - 1, sine * new_norm * inverse)
        inverse = 1 / new_norm
        cosine, sine, norm = minor * inverse, coupling * norm * inverse, new_norm
        _record(log, at, cosine, sine)
        minor, earlier = (following - shift) * minor - coupling * coupling * earlier, minor
        new_gamma = cosine * minor * inverse
        store(diagonal, at, following + (gamma - new_gamma))
        gamma = new_gamma
        if not _TINY < square < 1 / _TINY:
            scale = _RESCALE if square < 1 else 1 / _RESCALE
            minor, earlier, norm = minor * scale, earlier * scale, norm * scale
            square, inverse = square * scale * scale, inverse / scale
    beside[last - 1], diagonal[last] = sine * minor * inverse, gamma + shift


@helper
def _bidiagonal_sweep(diagonal: Array, beside: Array, last: int, of_rows: bool, log: Array) -> None:
    """Golub and Kahan's chase of a bulge, by rotations from either side in turn."""
    for at in range(last + 1):  # a zero would not pass the shift on
        if abs(item(diagonal, at)) < _NEGLIGIBLE / 16:
            store(diagonal, at, _NEGLIGIBLE / 16)
    above, coupling, corner = diagonal[last - 1], beside[last - 1], diagonal[last]
    shift = _shift(above * above + coupling * coupling, coupling * corner, corner * corner)
    near, far = diagonal[0], beside[0]
    pivot, bulge = near * near - shift, near * far
    state = pivot, bulge, near, far, pivot * pivot + bulge * bulge
    beside[last] = 0.0
    for at in range(last):
        length, cosine, sine, state = _chase(state, item(diagonal, at + 1))
        if at:
            store(beside, at - 1, length)
        length, other_cosine, other_sine, state = _chase(state, item(beside, at + 1))
        store(diagonal, at, length)
        _record(log, at, other_cosine if of_rows else cosine, other_sine if of_rows else sine)
    beside[last - 1], diagonal[last] = state[0], state[2]


@helper
def _chase(state: Any, fresh: float) -> Any:
    """The rotation of the bulge into the pivot: their length, its cosine and sine, and the state
    after it. The next squared length is found without waiting for this one's root."""
    pivot, bulge, near, far, square = state
    if square < _TINY:
        return pivot, 1.0, 0.0, (near, 0.0, far, fresh, near * near)
    length, reciprocal = math.sqrt(square), 1 / square
    inverse = length * reciprocal
    cosine, sine = pivot * inverse, bulge * inverse
    new_pivot, new_bulge = pivot * near + bulge * far, bulge * fresh
    square = (new_pivot * new_pivot + new_bulge * new_bulge) * reciprocal
    near = (pivot * far - bulge * near) * inverse
    return length, cosine, sine, (new_pivot * inverse, sine * fresh, near, cosine * fresh, square)
