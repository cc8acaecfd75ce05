"""The picture of a network."""

from contextlib import suppress
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.path import Path

from tngraph.drawing import canvas, labels, layout, names
from tngraph.drawing.diagram import Diagram, Layout
from tngraph.drawing.painting import DISC, SQUARE, TRIANGLE, Look, picture
from tngraph.graph.network import Network
from tngraph.graph.positions import POSITIONS
from tngraph.graph.tensor import Index

_FEW_BONDS = 8


def draw_network(network: Network, axes: Axes | None = None, positions: Any = None) -> Figure:
    diagram = Diagram(network, network.output)
    places = _usual(network, diagram) if positions is None else layout.given(diagram, positions)
    kinds, texts = _kinds(diagram)
    colours = _colours(kinds)
    if any(kind not in colours for kind in kinds):  # too many to tell apart
        kinds = [kind[:3] if kind.split()[:1] in (["bra"], ["ket"]) else "" for kind in kinds]
        texts, colours = [names.text(name) for name in network], _colours(kinds)
    bonds, size_key = bond_texts(diagram)
    key = {kind: colours[kind] for kind in kinds if kind} | size_key
    fills = [colours[kind] for kind in kinds]
    look = Look(wording(diagram, texts, bonds), fills, key=key, outlines=outlines(diagram, kinds))
    return picture(diagram, places, look, axes)


def _usual(network: Network, diagram: Diagram) -> Layout:
    if network in POSITIONS:
        with suppress(ValueError):  # a graph's `pos` may mean something else
            return layout.given(diagram, POSITIONS[network])
    return layout.choose(diagram)


def inline_image(network: Network) -> str:
    return canvas.inline(draw_network(network))


def bond_texts(diagram: Diagram, always: bool = False) -> tuple[dict[Index, str], dict[str, None]]:
    """Each bond's size, and its name if that is a short word; or one size for all, in the key."""
    bonds = dict.fromkeys([b.label for b in diagram.bonds] + [loop.label for loop in diagram.loops])
    sizes = {diagram.sizes[index] for index in bonds}
    if len(sizes) == 1 and len(bonds) > _FEW_BONDS and not always:
        return {}, {f"bond size {sizes.pop()}": None}
    return {index: _sized(index, diagram) or str(diagram.sizes[index]) for index in bonds}, {}


def wording(diagram: Diagram, tensors: list[str], bonds: dict[Index, str]) -> labels.Wording:
    """Legs are not named if each has its tensor's name."""
    legs = {index: _sized(index, diagram) or names.leg_text(index) for _, index in diagram.legs}
    if all(tensors[node : node + 1] == [legs[index]] for node, index in diagram.legs):
        legs = {}
    colours = {index: canvas.OPEN if index in diagram.output else canvas.MUTED for index in legs}
    return labels.Wording(tensors, bonds, legs, colours)


def _sized(index: Index, diagram: Diagram) -> str:
    short = isinstance(index, str) and len(index) <= 8 and len(diagram.sizes) <= 30
    return f"{names.text(index)}={diagram.sizes[index]}" if short else ""


def _kinds(diagram: Diagram) -> tuple[list[str], list[str]]:
    """Each tensor's kind, for the key, and the rest of its name: ("isometry", 0, 3) is 0,3."""
    kinds, texts = [], []
    for name in diagram.tensors:
        kind, rest = names.split_kind(name)
        kinds.append(f"ket {kind}".strip() if ("bra", name) in diagram.tensors else kind)
        texts.append(names.text(rest) + "*" * names.is_tagged(name, "bra"))
    return kinds, texts


def _colours(kinds: list[str]) -> dict[str, str]:
    """Warm for the bra, and cool for the ket. Kinds beyond the palette get none."""
    palettes = {"bra": iter(canvas.BRA_FILLS), "ket": iter(canvas.KET_FILLS)}
    others, distinct = iter(canvas.FILLS), dict.fromkeys(kinds)
    has_ket = any(kind.split()[:1] == ["ket"] for kind in distinct)
    colours = {} if has_ket else {"": canvas.NODE}
    for kind in distinct:
        if kind not in colours and (fill := next(palettes.get(kind.split(" ")[0], others), None)):
            colours[kind] = fill
    return colours


def outlines(diagram: Diagram, kinds: list[str]) -> list[Path]:
    """Operators are squares, and a MERA's isometries are triangles."""
    sides = [kind.split(" ")[0] for kind in kinds]
    is_sandwich = "bra" in sides and "ket" in sides
    found = []
    for kind, side, legs in zip(kinds, sides, diagram.legs_at, strict=False):
        is_operator = any(names.is_upper(leg.label) for leg in legs)
        is_operator |= is_sandwich and side not in ("bra", "ket")
        if is_operator or kind.endswith("disentangler"):
            found.append(SQUARE)
        else:
            found.append(TRIANGLE if kind == "isometry" else DISC)
    return found
