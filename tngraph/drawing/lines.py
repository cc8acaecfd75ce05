"""The courses of a diagram's bonds, legs and loops."""

import cmath
import math
from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from tngraph.drawing import names, rows
from tngraph.drawing.anchors import as_pairs
from tngraph.drawing.diagram import Diagram, Layout, Leg

Line = list[complex]
_ALONG = np.linspace(0, 1, 21)
_CLEARANCE, _MOST_ROUTED = 0.33, 1000
_SLANTS = [cmath.exp(1j * math.radians(angle)) for angle in (-45, -90, -30, -60, -20)]


class Lines(NamedTuple):
    """In the order of the diagram's lists."""

    bonds: list[Line]
    loops: list[Line]
    legs: list[Line]
    periodic: set[int]
    """The numbers of the bonds that cross a periodic boundary. Only their ends are drawn."""

    def all(self) -> list[Line]:
        """What is drawn."""
        whole = [line for at, line in enumerate(self.bonds) if at not in self.periodic]
        return whole + self.stubs() + self.loops + self.legs

    def stubs(self) -> list[Line]:
        return [stub for at in self.periodic for stub in (self.bonds[at][:2], self.bonds[at][2:])]


def route(diagram: Diagram, layout: Layout) -> Lines:
    bonds, periodic = _bonds(diagram, layout)
    points = layout.points.tolist()
    taken: list[list[complex]] = [[] for _ in points]  # the directions of the lines at each node
    for bond, line in zip(diagram.bonds, bonds, strict=True):
        taken[bond.start].append(line[1] - line[0])
        taken[bond.end].append(line[-2] - line[-1])
    tips = {leg: layout.tips[leg] for leg in diagram.legs if leg in layout.tips}
    for leg, tip in tips.items():
        taken[leg.node].append(tip - points[leg.node])
    waiting = [leg for leg in diagram.legs if leg not in tips]
    parallel = layout.style == "lattice" and all(diagram.legs_at[: len(diagram.tensors)])
    directions = _directions(waiting + diagram.loops, taken, _slant(taken) if parallel else None)
    length = 0.58 if layout.style in ("lattice", "hierarchy") else rows.LEG
    tips |= {leg: points[leg.node] + length * directions[leg] for leg in waiting}
    legs = [[points[leg.node], tips[leg]] for leg in diagram.legs]
    if layout.style == "hierarchy":
        bonds, legs = (
            [_with_elbow(line, layout.rise) for line in lines] for lines in (bonds, legs)
        )
    petal = 0.62 * np.sin(np.pi * _ALONG) ** 0.6 * np.exp(1.5j * (_ALONG - 0.5))
    loops = [(points[loop.node] + directions[loop] * petal).tolist() for loop in diagram.loops]
    return Lines(bonds, loops, legs, periodic)


def _bonds(diagram: Diagram, layout: Layout) -> tuple[list[Line], set[int]]:
    """Parallel bonds bow apart, and a bond bows around the nodes in its way."""
    points, pairs = layout.points.tolist(), [(bond.start, bond.end) for bond in diagram.bonds]
    if not pairs:
        return [], set()
    nodes, width = KDTree(as_pairs(layout.points)), np.ptp(layout.points.real)
    routed = layout.style not in ("hierarchy", "radial") and len(pairs) <= _MOST_ROUTED
    totals, seen = Counter(pairs), Counter[tuple[int, int]]()
    lines, periodic = [], set()
    for at, pair in enumerate(pairs):
        start, end = points[pair[0]], points[pair[1]]
        span = end - start
        bow = (seen[pair] - (totals[pair] - 1) / 2) * min(0.36, 1.1 / totals[pair])
        seen[pair] += 1
        if layout.style == "layers" and abs(span.real) > 0.55 * width > 2 and span.imag:
            periodic.add(at)
            lines.append(_around(start, end))
            continue
        if routed and abs(span) > 1.3:
            bow += _detour(start, end, nodes)
        lines.append(_arc(start, end, bow, _ALONG).tolist() if bow else [start, end])
    return lines, periodic


def _arc(start: complex, end: complex, bow: float, along: np.ndarray) -> np.ndarray:
    """Its middle is `bow` to the left of the straight line. A long one is flat on top."""
    span = end - start
    height = 1 - abs(2 * along - 1) ** max(2, min(1.5 * abs(span), 8))
    return np.asarray(start + span * along + 1j * span / (abs(span) or 1) * bow * height)


def _detour(start: complex, end: complex, nodes: KDTree) -> float:
    """The least bow that clears all other nodes, or else the one that comes nearest to that."""
    length = abs(end - start)
    along = np.linspace(0.55 / length, 1 - 0.55 / length, min(int(6 * length), 200))
    side = 1 if (end.real, end.imag) > (start.real, start.imag) else -1
    height = min(0.38 + 0.012 * length, 0.6)  # a longer arc passes over a shorter one
    room = {}
    for bow in (0, side * height, -side * height, side * 0.9, -side * 0.9):
        room[bow] = nodes.query(as_pairs(_arc(start, end, bow, along)))[0].min()
        if room[bow] > _CLEARANCE:
            return bow
    return max(room, key=room.__getitem__)


def _around(start: complex, end: complex) -> Line:
    """It leaves on one side of the picture, and comes back on the other at the same height."""
    step = complex(math.copysign(0.9, (start - end).real), (end - start).imag / 2)
    return [start, start + step, end - step, end]


def _with_elbow(line: Line, rise: float) -> Line:
    """A line that drops several levels goes over its lower end first, and so crosses nothing."""
    low, high = sorted((line[0], line[-1]), key=lambda point: point.imag)
    if len(line) > 2 or high.imag - low.imag <= 1.01 * rise:
        return line
    return [line[0], complex(low.real, high.imag - 0.75 * rise), line[-1]]


def _is_free(direction: complex, lines: list[complex]) -> bool:
    return all(abs(cmath.phase(line / direction)) > 0.4 for line in lines)


def _slant(taken: list[list[complex]]) -> complex:
    """The direction for a lattice's legs: the one that is free at most of its nodes."""
    sample = taken[:: len(taken) // 200 + 1]
    return max(_SLANTS, key=lambda slant: sum(_is_free(slant, lines) for lines in sample))


def _directions(
    legs: list[Leg], taken: list[list[complex]], slant: complex | None
) -> dict[Leg, complex]:
    """Legs run along the slant if they can, and else share out the widest gaps at their node."""
    waiting: dict[int, list[Leg]] = {}
    found = {}
    for leg in sorted(legs, key=lambda leg: names.is_upper(leg.label)):
        ways = (slant, -slant) if slant else ()
        if direction := next((way for way in ways if _is_free(way, taken[leg.node])), None):
            found[leg] = direction
            taken[leg.node].append(direction)
        else:
            waiting.setdefault(leg.node, []).append(leg)
    for node, own in waiting.items():
        angles = sorted(map(cmath.phase, taken[node])) or [-math.pi / 2 - math.tau / len(own)]
        gaps = [b - a for a, b in zip(angles, [*angles[1:], angles[0] + math.tau], strict=True)]
        downwards = [
            -0.02 * math.sin(a + gap / 2 - 0.3) for a, gap in zip(angles, gaps, strict=True)
        ]
        shares = [0] * len(gaps)
        for _ in own:
            widest = max(
                range(len(gaps)), key=lambda at: gaps[at] / (shares[at] + 1) + downwards[at]
            )
            shares[widest] += 1
        bare = not taken[node]  # then the one gap has no line at its ends
        turns = [
            angle + gap * (at + 1) / (share + 1 - bare)
            for angle, gap, share in zip(angles, gaps, shares, strict=True)
            for at in range(share)
        ]
        found |= {leg: cmath.exp(1j * turn) for leg, turn in zip(own, turns, strict=True)}
    return found


def cross(lines: list[Line]) -> bool:
    """Whether any two of these lines cross. The cost is the square of their number."""
    starts = np.array([point for line in lines for point in line[:-1]], complex)
    spans = np.array([point for line in lines for point in line[1:]], complex) - starts

    def side(points: np.ndarray) -> np.ndarray:
        return np.asarray((spans[:, None].conj() * (points - starts[:, None])).imag)

    parted = side(starts) * side(starts + spans) < -1e-9
    return bool((parted & parted.T).any())
