"""The picture of a trace: a strip of its networks."""

import math
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from tngraph.drawing import anchors, canvas, labels, layout, lettering, lines, names, networks
from tngraph.drawing.diagram import Diagram, Layout
from tngraph.drawing.painting import Look, Painting
from tngraph.graph.graph import Rewrite
from tngraph.graph.trace import Trace

_WIDTH, _TALLEST_FRAME, _CAPTION, _FONT = 16 * 72.0, 6 * 72.0, 22.0, 10.0  # in points
_MOST_UNTANGLED = 300
_MOST_CORNERS = 9  # a line of more points is an arc around a tensor


class _Frame(NamedTuple):
    diagram: Diagram
    layout: Layout
    look: Look
    caption: str


def draw_trace(trace: Trace, frames: int) -> Figure:
    if not isinstance(frames, Integral) or frames < 1:
        raise ValueError(f"frames must be an integer >= 1, not {frames!r}")
    rewrites = list(trace)
    shown = np.linspace(len(rewrites), 0, min(frames, len(rewrites) + 1))[::-1].round().astype(int)
    network, done = trace.start, 0
    strip: list[_Frame] = []
    for step in shown.tolist():
        network, done = network.apply(*rewrites[done:step]), step
        last = rewrites[step - 1] if step else None
        diagram = Diagram(network, network.output)
        places = _following(diagram, strip[-1]) if strip else layout.choose(diagram)
        caption = _caption(step, len(rewrites), last)
        if len(network) > labels.MOST_NAMED and diagram.bonds:  # no size is written on them
            caption += f", bonds up to {max(diagram.sizes[bond.label] for bond in diagram.bonds)}"
        strip.append(_Frame(diagram, places, _look(diagram, last), caption))
    closest = min(anchors.spacing(frame.layout.points) for frame in strip)
    stretch = 1 / float(np.clip(closest, 0.6, 1))  # to make room for a node on a bond
    paintings = [Painting(f.diagram, f.layout.moved(stretch), f.look) for f in strip]
    return _figure(paintings, [frame.caption for frame in strip])


def _caption(step: int, steps: int, last: Rewrite | None) -> str:
    if last is None:
        return "start"
    return f"{step:,} of {steps:,}: {' '.join(str(last.rule).split())[:40]}, error {last.error:.2g}"


def _look(diagram: Diagram, last: Rewrite | None) -> Look:
    new = last.new if last else {}
    texts = [names.text(name) for name in diagram.tensors]
    bonds, _ = networks.bond_texts(diagram, always=True)
    wording = networks.wording(diagram, texts, bonds)
    return Look(wording, [canvas.NEW if name in new else canvas.NODE for name in diagram.tensors])


def _following(diagram: Diagram, before: _Frame) -> Layout:
    """Tensors stay where they were, unless a tree has been regrouped into a tangle."""
    was: dict[Any, complex] = dict(zip(before.diagram.names, before.layout.points, strict=True))
    known = {node: was[name] for node, name in enumerate(diagram.names) if name in was}
    staying = set(diagram.names)
    left = {index: before.diagram.names[node] for node, index in before.diagram.legs}
    for node, index in diagram.legs:  # a new tensor takes the place of the one whose leg it has
        if node not in known and index in left and left[index] not in staying:
            known[node] = was[left[index]]
            staying.add(left[index])
    if not known:
        return layout.choose(diagram)
    points, style = anchors.settle(diagram.shape, known), before.layout.style
    if style == "row" and diagram.shape.is_tree and diagram.shape.degrees.max() <= 2:
        fresh = layout.choose(diagram)  # only for the directions of its legs
        tips = {leg: t - fresh.points[leg.node] + points[leg.node] for leg, t in fresh.tips.items()}
    else:
        ends = {leg.label: tip for leg, tip in before.layout.tips.items()}
        tips = {leg: ends[leg.label] for leg in diagram.legs if leg.label in ends}
    held = Layout(points, tips, style, before.layout.rise)
    if diagram.shape.is_tree and len(points) <= _MOST_UNTANGLED and style != "radial":
        routed = list(lines.route(diagram, held).all())
        if any(len(line) > _MOST_CORNERS for line in routed) or lines.cross(routed):
            fresh = layout.choose(diagram)
            return fresh.moved(1, _corner(points) - _corner(fresh.points))
    return held


def _corner(points: np.ndarray) -> complex:
    return complex(points.real.min(), points.imag.min())


def _figure(paintings: list[Painting], captions: list[str]) -> Figure:
    """Frames of one size and scale, in as many columns as leave them legible."""
    widest = max(painting.extent.real for painting in paintings)
    most = int(np.clip(_WIDTH // (40 * widest), 1, 5))
    if paintings[0].layout.style == "row" and widest > 6:  # one under another, to show a sweep
        most = 1
    count = math.ceil(len(paintings) / most)
    columns = math.ceil(len(paintings) / count)
    scale = min(50, *(p.scale_for(_WIDTH / columns, _TALLEST_FRAME) for p in paintings))
    for painting in paintings:
        painting.set_scale(scale)
    low = _corner(np.array([painting.low for painting in paintings]))
    high = -_corner(np.array([-painting.high for painting in paintings]))
    high += max(0, _FONT * max(map(lettering.width, captions)) + 20 - (high - low).real)
    width, height = (high - low).real, (high - low).imag + _CAPTION
    figure = canvas.Picture((columns * width / 72, count * height / 72))
    for at, (painting, caption) in enumerate(zip(paintings, captions, strict=True)):
        line, column = divmod(at, columns)
        box = column / columns, 1 - (line + 1) / count, 1 / columns, (1 - _CAPTION / height) / count
        axes = figure.add_axes(box)
        painting.paint(axes)
        painting.frame(axes, low, high)
        style: dict[str, Any] = {"parse_math": False, "usetex": False, "color": canvas.TEXT}
        axes.set_title(caption, {"fontsize": _FONT}, "left", 0, x=10 / width, y=1, **style)
    return figure
