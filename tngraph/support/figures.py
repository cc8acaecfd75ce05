"""Lets a value draw itself without importing `tngraph.drawing`, which registers how."""

from functools import singledispatch
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@singledispatch
def draw(value: object, *options: Any) -> "Figure":
    raise TypeError(f"there is no picture of a {type(value).__name__}")


@singledispatch
def inline_image(value: object) -> str:
    """An HTML element, for a notebook."""
    raise TypeError(f"there is no picture of a {type(value).__name__}")
