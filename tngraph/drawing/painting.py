"""The one routine that paints a diagram, for networks, trees and traces alike."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from tngraph.drawing import canvas, labels, lettering, lines
from tngraph.drawing.anchors import as_pairs
from tngraph.drawing.diagram import Diagram, Layout
from tngraph.graph.tensor import Index

_UNIT, _MARGIN = 56.0, 10.0  # in points, as are all sizes here
_WIDEST, _TALLEST, _ROUND = 20 * 72.0, 13 * 72.0, 10.5 * 72.0
_KEY_ROW, _BAR = 17.0, 80.0
_DASHES = [(0, (2, 1.3))]
DISC = Path.circle(radius=0.5)
SQUARE = Path.unit_regular_polygon(4).transformed(Affine2D().rotate_deg(45).scale(0.66))
TRIANGLE = Path([(-0.8, -0.36), (0.8, -0.36), (0, 0.8), (0, 0)], closed=True)


@dataclass
class Look:
    """How a diagram is to be coloured and lettered."""

    wording: labels.Wording
    fills: Sequence[Any]
    """Of the tensors."""
    dots: Mapping[Index, Any] = field(default_factory=dict)
    """The colours of dots on the tips of legs."""
    key: Mapping[str, Any] = field(default_factory=dict)
    """The legend's texts, each with the colour of its dot, or None for a bond."""
    weights: Mapping[Index, float] | None = None
    weights_name: str = ""
    outlines: Sequence[Path] = (DISC,)


class Painting:
    """A diagram with its layout and look, which can be measured before it is painted."""

    def __init__(self, diagram: Diagram, layout: Layout, look: Look) -> None:
        self.diagram, self.layout, self.look = diagram, layout, look
        self.lines = lines.route(diagram, layout)
        self._is_named = 0 < len(look.wording.tensors) <= labels.MOST_NAMED
        texts = look.wording.tensors if self._is_named else ()
        usual = labels.BESIDE * np.quantile([*map(lettering.width, texts)] or 0, 0.75)
        self._names_fit = usual < 34
        self._unit = _UNIT if self._names_fit else max(_UNIT, float(usual) + 30)
        courses = self.lines.all()
        self._drawn = np.array([*layout.points, *(p for line in courses for p in line)] or [0j])
        self.extent = complex(np.ptp(self._drawn.real) + 1, np.ptp(self._drawn.imag) + 1)

    def scale_for(self, width: float, height: float) -> float:
        """The number of points in a unit of the layout, at which it fits."""
        return min(self._unit, width / self.extent.real, height / self.extent.imag)

    def set_scale(self, scale: float) -> None:
        """Set the texts, and find the corners `low` and `high` of all that is drawn, in points."""
        self.scale, count = scale, len(self.diagram.tensors)
        holds_names = self._is_named and self._names_fit
        radius = min(14, 0.31 * scale) if holds_names else min(11, 0.23 * scale)
        self.radii = np.full(len(self.layout.points), max(radius, 0.6), float)
        self.radii[count:] *= 0.35
        self.labels = labels.write(
            self.diagram, self.layout, self.lines, self.look.wording, scale, self.radii
        )
        margin = (1.2 * radius + 2) * (1 + 1j)
        edges = [label.centre + side * label.reach for label in self.labels for side in (-1, 1)]
        nodes = scale * self.layout.points
        pairs = as_pairs(np.r_[scale * self._drawn, nodes - margin, nodes + margin, edges])
        self.low = complex(*pairs.min(axis=0) - _MARGIN)
        self.high = complex(*pairs.max(axis=0) + _MARGIN)

    def paint(self, axes: Axes) -> None:
        diagram, look, count = self.diagram, self.look, len(self.diagram.tensors)
        self._paint_lines(axes)
        outline = min(1.2, self.radii.max(initial=0) / 7)
        for nodes, fills, outlines, name in (
            (slice(count), look.fills, look.outlines, "tensors"),
            (slice(count, None), [canvas.HYPER], [DISC], "hubs"),
        ):
            x, y = as_pairs(self.layout.points[nodes]).T
            style: dict[str, Any] = {"edgecolors": canvas.INK, "linewidths": outline, "zorder": 3}
            areas = (2 * self.radii[nodes]) ** 2
            marks = axes.scatter(x, y, areas, facecolors=fills, gid=name, **style)
            marks.set_paths(outlines[: len(x)])
        ends = zip(diagram.legs, self.lines.legs, strict=True)
        dots = [(line[-1], look.dots[leg.label]) for leg, line in ends if leg.label in look.dots]
        if dots:
            tips, colours = zip(*dots, strict=True)
            area = np.clip(0.8 * self.scale, 2, 7) ** 2
            x, y = as_pairs(tips).T
            axes.scatter(x, y, area, facecolors=colours, linewidths=0, zorder=3, gid="sites")
        for label in self.labels:
            spot = label.centre / self.scale
            canvas.write(axes, spot, label.text, label.size, label.colour, math.degrees(label.turn))
        self.frame(axes, self.low, self.high)

    def frame(self, axes: Axes, low: complex, high: complex) -> None:
        axes.set_axis_off()
        axes.set_xlim(low.real / self.scale, high.real / self.scale)
        axes.set_ylim(low.imag / self.scale, high.imag / self.scale)
        axes.set_aspect("equal")

    def _paint_lines(self, axes: Axes) -> None:
        diagram, weights = self.diagram, self.look.weights
        radial = self.layout.style == "radial"
        thinning = float(np.clip(self.scale / (12 if radial else 30), 0.35, 1))

        def width(index: Index) -> float:
            return thinning * min(1 + 0.4 * math.log2(max(diagram.sizes[index], 1)), 4.5)

        bonds = [bond.label for bond in diagram.bonds] + [loop.label for loop in diagram.loops]
        colours: list[Any] = [
            canvas.HYPER if bond.end >= len(diagram.tensors) else canvas.INK
            for bond in diagram.bonds
        ]
        colours += [canvas.INK] * len(diagram.loops)
        widths = [width(index) for index in bonds]
        if weights:
            shares = np.ma.getdata(self.colour_scale().norm(np.array([weights[i] for i in bonds])))
            colours, widths = list(canvas.WEIGHTS(shares)), list(thinning * (1.3 + 3 * shares))
        whole = [at for at in range(len(bonds)) if at not in self.lines.periodic]
        courses = self.lines.bonds + self.lines.loops
        axes.add_collection(
            LineCollection(
                [as_pairs(courses[at]) for at in whole],
                colors=[colours[at] for at in whole],
                linewidths=[widths[at] for at in whole],
                gid="bonds",
            )
        )
        if stubs := [as_pairs(stub) for stub in self.lines.stubs()]:
            style: dict[str, Any] = {"linewidths": 1.5 * thinning, "linestyles": _DASHES}
            axes.add_collection(LineCollection(stubs, colors=canvas.INK, gid="periodic", **style))
        muted = radial or self.look.dots or weights
        legs = [leg.label for leg in diagram.legs]
        axes.add_collection(
            LineCollection(
                [as_pairs(line) for line in self.lines.legs],
                colors=[
                    canvas.OPEN if index in diagram.output and not muted else canvas.FAINT
                    for index in legs
                ],
                linewidths=[width(index) * (0.7 if muted else 1) for index in legs],
                capstyle="round",
                gid="legs",
            )
        )

    def colour_scale(self) -> ScalarMappable:
        values = list((self.look.weights or {}).values())
        low = min(0, *values)
        high = max(values) if max(values) > low else low + 1
        return ScalarMappable(Normalize(low, high), canvas.WEIGHTS)


def picture(diagram: Diagram, layout: Layout, look: Look, axes: Axes | None) -> Figure:
    """On the user's axes, or on a figure that is as large as the picture needs."""
    painting = Painting(diagram, layout, look)
    handles = _handles(look.key)
    if painting.lines.periodic:
        handles["periodic bond"] = Line2D([], [], color=canvas.INK, ls=_DASHES[0])
    column = 9 * max(map(lettering.width, handles), default=0) + 40
    if axes is None:
        room = (_ROUND, _ROUND) if layout.style == "radial" else (_WIDEST, _TALLEST)
        painting.set_scale(painting.scale_for(*room))
        size = painting.high - painting.low
        width, height = max(size.real, column * min(len(handles), 2)), size.imag
    else:
        width, height = np.array(axes.bbox.size) * 72 / axes.figure.dpi
    columns = max(1, int(width // column))
    bar: dict[str, Any]
    foot = _KEY_ROW * math.ceil(len(handles) / columns) + 6 * bool(handles)
    if axes is None:
        whole = width + _BAR * bool(look.weights), max(height + foot, 150 * bool(look.weights))
        figure = canvas.Picture((whole[0] / 72, whole[1] / 72))
        axes = figure.add_axes((0, 0, width / whole[0], 1))
        bar = {"cax": figure.add_axes(_bar_box(*whole))} if look.weights else {}
    else:
        _shrink(painting, width * (0.8 if look.weights else 1), max(height - foot, height / 2))
        bar = {"ax": axes, "shrink": 0.6}
    painting.paint(axes)
    painting.frame(axes, painting.low - 1j * foot, painting.high)
    if look.weights:
        axes.figure.colorbar(painting.colour_scale(), **bar).set_label(
            look.weights_name, parse_math=False
        )
    if handles:
        blanks = [" "] * len(handles)
        style = {"frameon": False, "fontsize": 9, "handletextpad": 0.4, "columnspacing": 1.2}
        legend = axes.legend(handles.values(), blanks, loc="lower center", ncols=columns, **style)
        for entry, text in zip(legend.get_texts(), handles, strict=True):
            entry.set(text=text, parse_math=False, usetex=False, color=canvas.TEXT)
    return axes.figure  # type: ignore[return-value]


def _shrink(painting: Painting, width: float, height: float) -> None:
    """Texts stand out from the lines by an amount that is known only once they are set."""
    painting.set_scale(painting.scale_for(width, height))
    overhang = painting.high - painting.low - painting.scale * painting.extent
    room = max(width - overhang.real, width / 3), max(height - overhang.imag, height / 3)
    painting.set_scale(painting.scale_for(*room))


def _bar_box(width: float, height: float) -> tuple[float, float, float, float]:
    tall = min(0.8, 260 / height)
    return 1 - (_BAR - 8) / width, (1 - tall) / 2, 10 / width, tall


def _handles(key: Mapping[str, Any]) -> dict[str, Line2D]:
    dot: dict[str, Any] = {"ls": "", "marker": "o", "ms": 9, "mec": canvas.INK, "mew": 0.8}
    return {
        text: Line2D([], [], color=canvas.INK) if fill is None else Line2D([], [], mfc=fill, **dot)
        for text, fill in key.items()
    }
