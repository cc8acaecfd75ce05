"""Networks and plans as JSON beside their arrays. docs/files.md describes the format."""

import math
from typing import Any

import numpy as np

from tngraph.backends import HOST, backend_of
from tngraph.graph.network import Network
from tngraph.graph.tensor import Bond, Tensor
from tngraph.planner.cost import measure
from tngraph.planner.paths import from_path
from tngraph.planner.problem import number_indices
from tngraph.runtime.plan import Plan
from tngraph.support import archive
from tngraph.trees.topology import Topology
from tngraph.trees.tree import Tree


def save(value: Any, path: archive.File) -> None:
    """Write a `Network`, `Tree`, `Plan` or `Tensor`, or lists and dicts of those and of arrays.

    The file is replaced whole or not at all.
    """
    writer = _Writer()
    archive.write(path, {"kind": "value", "value": writer.encode(value)}, writer.arrays)


def load(path: archive.File) -> Any:
    """What `save` wrote, with its arrays on NumPy. No code in a file is ever run."""
    header, arrays = archive.read(path, HOST.free_bytes())
    if header.get("kind") == "checkpoint":
        raise ValueError(f"{path} is a checkpoint: give it to contract() as checkpoint=")
    try:
        return _Reader(arrays).decode(header["value"])
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise ValueError(f"{path} is damaged: {error!r}") from error


class _Writer:
    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self.bonds: dict[Bond, int] = {}

    def encode(self, value: Any) -> Any:
        """JSON's own scalars stand as they are. All else is a list: its kind, then its parts."""
        value = value.item() if isinstance(value, np.generic) else value
        if value is None or type(value) in (bool, int, str):
            return value
        if type(value) is float:
            return value if math.isfinite(value) else ["float", repr(value)]
        if isinstance(value, Bond):
            return ["bond", self.bonds.setdefault(value, len(self.bonds))]
        if (backend := backend_of(value)).owns(value) and backend.dtype(value).kind != "O":
            self.arrays.append(backend.to_host(value))
            return ["array", len(self.arrays) - 1]
        kind, parts = _parts(value)
        return [kind, *map(self.encode, parts)]


def _parts(value: Any) -> tuple[str, Any]:
    match value:
        case tuple() | list() | frozenset():
            return next(k for k in _COLLECTIONS if isinstance(value, _COLLECTIONS[k])), value
        case np.ndarray():
            return "objects", (value.shape, value.ravel().tolist())
        case dict():
            return "dict", [part for item in value.items() for part in item]
        case complex():
            return "complex", (value.real, value.imag)
        case bytes():
            return "bytes", [value.hex()]
        case Tensor():
            return "tensor", (value.data, value.indices)
        case Network():
            return "network", (dict(value), value.output, value.exponent)
        case Tree():
            gauge = value.centre, value.exponent, value.orthogonal
            return "tree", (value.tensors, value.sites, *gauge)
        case Topology():
            return "topology", (value.nodes, value.sites)
        case Plan():
            return "plan", (*value.shapes, value.path, value.sliced, value.memory, value.dtype.name)
    raise TypeError(
        f"cannot save {value!r}, of type {type(value).__name__}: names must be strings, numbers, "
        "bytes, None, or tuples or frozensets of those"
    )


def _plan(
    inputs: Any, output: Any, sizes: Any, path: Any, sliced: Any, memory: Any, dtype: str
) -> Plan:
    problem, labels = number_indices(inputs, output, sizes)
    widths = {labels.index(label): int(width) for label, width in sliced.items()}
    if min(widths.values(), default=1) < 1:
        raise ValueError("a slice's width is under 1")
    order = measure(problem, from_path(path, len(inputs)), widths)
    return Plan(problem, labels, order, memory and float(memory), np.dtype(dtype))


def _tree(tensors: Any, sites: Any, centre: int, exponent: int, orthogonal: bool) -> Tree:
    tree = Tree(tensors, sites, centre, exponent)
    tree.orthogonal = orthogonal
    return tree


_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "list": list, "frozenset": frozenset}
_MAKERS: dict[str, Any] = {
    "float": float,
    "complex": complex,
    "bytes": bytes.fromhex,
    "dict": lambda *parts: dict(zip(parts[::2], parts[1::2], strict=True)),
    "objects": lambda shape, items: np.fromiter(items, object).reshape(shape),
    "tensor": Tensor,
    "network": Network,
    "plan": _plan,
    "tree": _tree,
    "topology": Topology,
}


class _Reader:
    def __init__(self, arrays: list[np.ndarray]) -> None:
        self.arrays = arrays
        self.bonds: dict[int, Bond] = {}

    def decode(self, value: Any) -> Any:
        if not isinstance(value, list):
            return value
        kind, parts = value[0], list(map(self.decode, value[1:]))
        if kind == "array":
            return self.arrays[parts[0]]
        if kind == "bond":
            return self.bonds.setdefault(parts[0], Bond())
        return _COLLECTIONS[kind](parts) if kind in _COLLECTIONS else _MAKERS[kind](*parts)
