"""What all pictures share: colours, figures and text."""

import base64
import io
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK, NODE, OPEN, HYPER, FAINT = "#39424e", "#8fc1e8", "#d9662b", "#7d4fb0", "#9aa5b1"
_LONGEST = 18


class Picture(Figure):
    """A figure that pyplot does not hold on to, and that a notebook shows by itself."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=90)
        return buffer.getvalue()

    def inline(self) -> str:
        return f'<img src="data:image/png;base64,{base64.b64encode(self._repr_png_()).decode()}">'


def new_axes(width: float = 6.4, height: float = 4.8) -> Axes:
    """Matplotlib axes on a figure of their own, which a notebook shows."""
    return Picture((width, height), layout="constrained").add_subplot()


def blank(axes: Axes | None, side: float) -> tuple[Any, Axes]:
    axes = axes or new_axes(side, side * 0.8)
    axes.set_axis_off()
    axes.set_aspect("equal", adjustable="datalim")
    return axes.figure, axes


def write(axes: Axes, place: Any, name: Any, size: float, colour: Any = INK, **style: Any) -> None:
    """A user's name as plain text, never as markup."""
    text = " ".join(map(str, name)) if isinstance(name, tuple) else str(name)
    text = text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "\N{HORIZONTAL ELLIPSIS}"
    style = {"ha": "center", "va": "center", "zorder": 5, **style}
    axes.text(
        place[0], place[1], text, size=size, color=colour, parse_math=False, usetex=False, **style
    )
