"""The texts of a picture: the names of tensors and sites, and the sizes of bonds."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tngraph.drawing import anchors, canvas, lettering
from tngraph.drawing.diagram import Diagram, Hub, Layout
from tngraph.drawing.lettering import AROUND, Label, Page, along, beside
from tngraph.drawing.lines import Line, Lines
from tngraph.graph.tensor import Index

MOST_NAMED = 64
BESIDE = 9.0
"""The font size of a name that does not fit in its disc."""
_MOST_ON_RIM, _MOST_SIZED, _SMALLEST = 600, 200, 6.5


class Wording(NamedTuple):
    """What to write. Nothing is written for what is left out."""

    tensors: Sequence[str]
    bonds: Mapping[Index, str]
    legs: Mapping[Index, str]
    colours: Mapping[Index, Any]
    """Of the legs' texts."""


def write(
    diagram: Diagram,
    layout: Layout,
    lines: Lines,
    wording: Wording,
    scale: float,
    radii: np.ndarray,
) -> list[Label]:
    """`scale` is the number of points in the layout's unit, and `radii` are the nodes'."""
    small = len(diagram.tensors) <= MOST_NAMED
    on_rim = layout.style in ("row", "hierarchy", "layers", "radial")
    legs = [
        (leg.label, [scale * point for point in line])
        for leg, line in zip(diagram.legs, lines.legs, strict=True)
        if wording.legs.get(leg.label)
    ]
    size = float(np.clip(scale / 4.6, _SMALLEST + 0.5, 11))
    if not small or layout.style == "radial":
        named = on_rim and len(legs) <= _MOST_ON_RIM
        return _rim(legs, wording, size, layout.style == "radial") if named else []
    points = scale * layout.points
    page = Page(points, radii, [[scale * point for point in line] for line in lines.all()])
    rim = [(i, line) for i, line in legs if on_rim and _is_vertical(line, layout)]
    for label in _rim(rim, wording, size, False):
        page.put(label)
    _tensors(page, points, radii, wording.tensors, size)
    written = {index for index, _ in rim}
    for index, line in legs:
        if index not in written:
            label = Label(line[-1], wording.legs[index], size - 1, wording.colours[index])
            page.fit(_choices(label, 1.5, [_heading(line), *AROUND]))
    for node, name in enumerate(diagram.names):
        if isinstance(name, Hub) and name.index in wording.bonds and not diagram.legs_at[node]:
            label = Label(points[node], wording.bonds[name.index], size - 1.5, canvas.HYPER)
            page.fit([beside(label, way, radii[node] + 1) for way in AROUND], needed=False)
    bonds = [
        (bond.label, line[:2] if at in lines.periodic else line)
        for at, (bond, line) in enumerate(zip(diagram.bonds, lines.bonds, strict=True))
        if bond.end < len(diagram.tensors)
    ]
    bonds += [(loop.label, line) for loop, line in zip(diagram.loops, lines.loops, strict=True)]
    for index, line in bonds if len(bonds) <= _MOST_SIZED else ():
        if index in wording.bonds:
            course = [scale * point for point in line]
            _bond(page, course, wording.bonds[index], max(size - 2, _SMALLEST))
    return page.labels


def _heading(line: Line) -> complex:
    last = line[-1] - line[-2]
    return last / abs(last) if last else -1j


def _is_vertical(line: Line, layout: Layout) -> bool:
    """Whether a leg ends on the straight rim below or above the picture."""
    if layout.style == "row":
        return abs(_heading(line).real) < 1e-6
    return line[-1].imag < 0 <= layout.points.imag.min()


def _rim(
    legs: list[tuple[Index, Line]], wording: Wording, size: float, radial: bool
) -> list[Label]:
    """Names in a line or on a circle. If one is too wide for its place, all are turned."""
    if not legs:
        return []
    tips = np.array([line[-1] for _, line in legs])
    room = anchors.spacing(tips) if len(legs) > 1 else np.inf
    size = min(size, 0.85 * room)
    if size < 2.5:
        return []
    widest = max(lettering.width(wording.legs[index]) for index, _ in legs)
    upright = not radial and widest * size + 3 < room
    labels = []
    for index, line in legs:
        label = Label(line[-1], wording.legs[index], size, wording.colours[index])
        way = line[-1] / abs(line[-1]) if radial else 1j * np.sign(_heading(line).imag)
        labels.append(beside(label, way, 4) if upright else along(label, way, 5))
    return labels


def _tensors(
    page: Page, points: np.ndarray, radii: np.ndarray, texts: Sequence[str], size: float
) -> None:
    """Names go inside their discs, unless they would be too small to read there."""
    widths = np.array([max(lettering.width(text), 1) for text in texts])
    fitting = np.minimum(size, 1.75 * radii[: len(texts)] / widths).tolist()
    inner = min((own for own in fitting if own >= _SMALLEST), default=size)
    outside = []
    for point, radius, text, own in zip(points, radii, texts, fitting, strict=False):
        if own >= _SMALLEST:
            page.put(Label(point, text, inner, canvas.TEXT))
        else:
            outside.append((Label(point, text, min(size, BESIDE), canvas.TEXT), radius))
    room = anchors.spacing(points) if outside and not np.ptp(points.imag) else np.inf
    turned = any(2 * label.reach.real > room for label, _ in outside) and len(points) > 1
    for label, radius in outside:
        choices = _choices(label, radius + 1, AROUND)
        page.fit([along(label, 1j, radius + 3)] * turned + choices)


def _choices(label: Label, gap: float, ways: Sequence[complex]) -> list[Label]:
    return [beside(label, way, gap + more * label.size) for more in (0, 0.7, 1.5) for way in ways]


def _bond(page: Page, line: Line, text: str, size: float) -> None:
    """Beside the middle of the line: above it, or on its right, or outside its bow."""
    pieces = list(pairwise(line))
    start, end = pieces[len(pieces) // 2]
    if start == end:
        return
    normal = 1j * (end - start) / abs(end - start)
    bow = (start + end - line[0] - line[-1]) / 2
    if (normal.conjugate() * (bow if abs(bow) > 1 else 0.1 + 1j)).real < 0:
        normal = -normal
    spots = [start + (end - start) * share for share in (0.5, 0.35, 0.65)]
    labels = [Label(spot, text, size, canvas.MUTED) for spot in spots]
    choices = [
        beside(label, way, gap) for gap in (2, 6) for label in labels for way in (normal, -normal)
    ]
    page.fit(choices, needed=False)
