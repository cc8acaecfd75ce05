"""What all pictures share: colours, figures and text."""

import base64
import io
from typing import Any

from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

# Lines and texts have a contrast of at least 3 to 1 against white. Fills are pale, under text.
INK, OPEN, HYPER, FAINT = "#39424e", "#c8551b", "#7d4fb0", "#838f9c"
TEXT, MUTED = "#1d242c", "#5a6573"
NODE, BRA, NEW = "#8fc1e8", "#f4b0b4", "#ffb347"
FILLS = "#a5d6a0", "#f7cf87", "#cdb8ea", "#9adbd6", "#d9c2ad", "#d3d8de"
BRA_FILLS, KET_FILLS = (BRA, "#f9d3b4", "#efc3e2"), (NODE, "#b4e2e6", "#c0c6f2")
GROUPS = (
    *("#1f6fb4", "#d45f00", "#26862c", "#d0232a", "#8455b8", "#8c564b", "#cf3f9f", "#00868f"),
    *("#7f7f00", "#1b2f7a", "#7a1238", "#0d5236", "#a87800", "#6672e0"),
)
WEIGHTS = LinearSegmentedColormap.from_list("weights", ["#4b9aa8", "#3558a8", "#7b1f8a", "#b3122e"])


class Picture(Figure):
    """A figure that pyplot does not hold on to, and that a notebook shows by itself."""

    def _repr_png_(self) -> bytes:
        return _png(self)


def new_axes(width: float = 6.4, height: float = 4.8) -> Axes:
    """Matplotlib axes on a figure of their own, which a notebook shows."""
    return Picture((width, height), layout="constrained").add_subplot()


def inline(figure: Figure) -> str:
    """An HTML element."""
    return f'<img src="data:image/png;base64,{base64.b64encode(_png(figure)).decode()}">'


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=90)
    return buffer.getvalue()


def write(axes: Axes, place: complex, text: str, size: float, colour: Any, turn: float) -> None:
    """A user's name as plain text, never as markup."""
    style: dict[str, Any] = {"ha": "center", "va": "center", "parse_math": False, "usetex": False}
    axes.text(place.real, place.imag, text, size=size, color=colour, rotation=turn, **style)
