"""What a figure shows, read back from its artists."""

from itertools import combinations

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg


def artist(axes, name):
    return next(found for found in axes.collections if found.get_gid() == name)


def points(axes, name="tensors"):
    return np.asarray(artist(axes, name).get_offsets()) @ [1, 1j]


def places(network, **options):
    return dict(zip(network, points(network.draw(**options).axes[0]), strict=True))


def lines(axes, name="bonds"):
    return [line @ [1, 1j] for line in artist(axes, name).get_segments()]


def texts(axes):
    return [text.get_text() for text in axes.texts]


def crossings(courses):
    pieces = [piece for line in courses for piece in zip(line, line[1:], strict=False)]

    def parts(a, b, c, d):
        return ((c - a) / (b - a)).imag * ((d - a) / (b - a)).imag < -1e-9

    return sum(parts(*p, *q) and parts(*q, *p) for p, q in combinations(pieces, 2))


def text_boxes(axes):
    renderer = FigureCanvasAgg(axes.figure).get_renderer()
    axes.apply_aspect()
    return [text.get_window_extent(renderer) for text in axes.texts]


def contrast(colour):
    """Against white, as WCAG defines it."""
    rgb = np.asarray(colour[:3]) * colour[3] + 1 - colour[3]
    linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    return 1.05 / (linear @ [0.2126, 0.7152, 0.0722] + 0.05)
