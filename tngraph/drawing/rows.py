"""Layouts of a path and of a ring."""

import cmath
import math

import numpy as np

from tngraph.drawing import names
from tngraph.drawing.diagram import Diagram, Layout, Leg, Shape

LEG = 0.7
_LONGEST_ROW = 250


def ring(shape: Shape) -> np.ndarray:
    """Clockwise from the top."""
    points = np.zeros(shape.count, complex)
    points[shape.walk(0)] = 1j * np.exp(-2j * np.pi * np.arange(shape.count) / shape.count)
    return points / (2 * math.sin(math.pi / shape.count))


def row(diagram: Diagram) -> Layout:
    """Legs point down, and an operator's second ones up. A very long row winds to and fro."""
    count = diagram.shape.count
    order = diagram.shape.walk(int(diagram.shape.degrees.argmin()))
    length = count if count <= _LONGEST_ROW else math.ceil(2 * math.sqrt(count))
    line, along = np.divmod(np.arange(count), length)
    points = np.zeros(count, complex)
    points[order] = np.where(line % 2, length - 1 - along, along) - 2.5j * line
    usual = max((len(diagram.legs_at[node]) for node in order[1:-1]), default=math.inf)
    tips: dict[Leg, complex] = {}
    for node in order:
        legs, point = list(diagram.legs_at[node]), complex(points[node])
        if len(legs) > usual:  # an end's extra leg carries the row on
            held = (
                diagram.tensors[diagram.names[node]].indices if node < len(diagram.tensors) else ()
            )
            legs.sort(key=lambda leg: held.index(leg.label) if held else 0)
            if node == order[0]:
                tips[legs.pop(0)] = point - LEG
            else:
                tips[legs.pop()] = point + LEG
        legs.sort(key=lambda leg: names.is_upper(leg.label))
        half = (len(legs) + 1) // 2
        tips |= fan(point, legs[:half], -1j) | fan(point, legs[half:], 1j)
    return Layout(points, tips, "row")


def fan(point: complex, legs: list[Leg], direction: complex) -> dict[Leg, complex]:
    """The tips of legs that leave a point upwards or downwards, from left to right."""
    step = -direction.imag * min(0.7, 2.2 / max(len(legs), 1))
    turns = [step * (at - (len(legs) - 1) / 2) for at in range(len(legs))]
    return {
        leg: point + LEG * direction * cmath.exp(1j * turn)
        for leg, turn in zip(legs, turns, strict=True)
    }
