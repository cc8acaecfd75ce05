"""Sets texts where they cover neither each other nor a node. All lengths are in points."""

import cmath
import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from tngraph.drawing.lines import Line

_HEIGHT, _PAD = 1.08, 1.0
AROUND = [cmath.exp(1j * math.radians(turn)) for turn in (90, 45, 135, -45, -135, 0, 180, -90)]


class Label(NamedTuple):
    centre: complex
    text: str
    size: float
    colour: Any
    turn: float = 0.0
    """In radians."""

    @property
    def reach(self) -> complex:
        """From the centre to the top right corner of the upright box around it."""
        wide, high = width(self.text) * self.size / 2, _HEIGHT * self.size / 2
        cos, sin = abs(math.cos(self.turn)), abs(math.sin(self.turn))
        return complex(wide * cos + high * sin + _PAD, wide * sin + high * cos + _PAD / 2)


@lru_cache(4096)
def width(text: str) -> float:
    """At a font size of 1."""
    font = FontProperties(size=100)
    return 0.0106 * float(text_to_path.get_text_width_height_descent(text, font, False)[0])


def beside(label: Label, direction: complex, gap: float) -> Label:
    """Moved so that its box begins `gap` from where its centre was."""
    reach = label.reach
    push = direction / max(abs(direction.real), abs(direction.imag))
    shift = complex(push.real * reach.real, push.imag * reach.imag)
    return label._replace(centre=label.centre + gap * direction + shift)


def along(label: Label, direction: complex, gap: float) -> Label:
    """The same, and turned to run in that direction, but never upside down."""
    forwards = (round(direction.real, 9), direction.imag) > (0, 0)
    turn = cmath.phase(direction if forwards else -direction)
    shift = (gap + width(label.text) * label.size / 2) * direction
    return label._replace(centre=label.centre + shift, turn=turn)


class Page:
    """The labels so far, and what they must keep clear of."""

    def __init__(self, discs: np.ndarray, radii: np.ndarray, lines: Iterable[Line]) -> None:
        self.labels: list[Label] = []
        self._discs, self._radii = discs, radii
        self._centres, self._reaches = np.zeros(0, complex), np.zeros(0, complex)
        dots = [
            start
            + (end - start) * np.arange(count := min(int(abs(end - start) / 3) + 1, 300)) / count
            for line in lines
            for start, end in pairwise(line)
        ]
        self._ink = np.concatenate([np.zeros(0, complex), *dots])

    def put(self, label: Label) -> None:
        self.labels.append(label)
        self._centres = np.append(self._centres, label.centre)
        self._reaches = np.append(self._reaches, label.reach)

    def fit(self, choices: Sequence[Label], needed: bool = True) -> None:
        """The first choice that covers nothing, or else the one that covers least."""
        costs = []
        for at, label in enumerate(choices):
            clashes, ink = self._covered(label)
            costs.append((clashes, ink + 0.15 * at))
            if not clashes and not ink:
                break
        best = min(range(len(costs)), key=costs.__getitem__)
        if needed or not costs[best][0]:
            self.put(choices[best])

    def _covered(self, label: Label) -> tuple[int, int]:
        """The number of labels and nodes under it, and that of dots along lines."""
        reach = label.reach

        def gaps(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            apart = points - label.centre
            return abs(apart.real) - reach.real, abs(apart.imag) - reach.imag

        x, y = gaps(self._centres)
        labels = ((x < self._reaches.real) & (y < self._reaches.imag)).sum()
        x, y = gaps(self._discs)
        discs = (np.hypot(x.clip(0), y.clip(0)) < self._radii).sum()
        x, y = gaps(self._ink)
        return int(3 * labels + discs), int(((x < 0) & (y < 0)).sum())
