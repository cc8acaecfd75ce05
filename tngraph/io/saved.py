"""Values as JSON beside their arrays. docs/files.md describes the format."""

import hashlib
import json
import math
import operator
import re
import reprlib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tngraph.backends import HOST, backend_of
from tngraph.graph.charged import ChargedTensor
from tngraph.graph.graph import Rewrite
from tngraph.graph.network import Network
from tngraph.graph.tensor import Bond, Tensor
from tngraph.graph.trace import Trace
from tngraph.io import charges, operators
from tngraph.operators.opsum import OpSum
from tngraph.operators.site import Site
from tngraph.planner.cost import measure
from tngraph.planner.paths import from_path
from tngraph.planner.problem import number_indices
from tngraph.runtime.plan import Plan
from tngraph.sectors.space import Space
from tngraph.support import archive, results
from tngraph.trees.sides import BySplit, Sides, Splits
from tngraph.trees.skeleton import as_canonical
from tngraph.trees.topology import Topology
from tngraph.trees.tree import Tree
from tngraph.trees.views import ByNode

_Json: TypeAlias = "bool | int | float | str | list[_Json] | None"
_Collection = TypeVar("_Collection")

_MOST_DEPTH = 500  # half the recursion limit, which the JSON parser shares with its callers
_MOST_DIGITS = 4300  # of an integer: Python parses no more by default
_INTEGER_BOUND = 10**_MOST_DIGITS
_SURROGATE_PAIR = re.compile("[\ud800-\udbff][\udc00-\udfff]")
_VERSIONS = dict.fromkeys(["opsum", "result", "rewrite", "trace"], 2)
_VERSIONS |= dict.fromkeys(["charged", "site", "space"], 3)
"""Of the kinds that version 1 lacks. A file has the least version that holds all of its kinds."""


def save(value: Any, path: archive.File) -> None:
    """Write a `Network`, `Tree`, `Plan`, `Tensor`, `OpSum`, `Trace` or result, or lists and dicts
    of those and of arrays.

    The file is replaced whole or not at all. What would not load back equal is refused.
    """
    writer = _Writer()
    header = {"kind": "value", "value": writer.encode(value), "version": writer.version}
    archive.write(path, header, writer.arrays)


def load(path: archive.File) -> Any:
    """What `save` wrote, with its arrays on NumPy. No code in a file is ever run."""
    header, arrays = archive.read(path, HOST.free_bytes())
    if header.get("kind") == "checkpoint":
        raise ValueError(f"{path} is a checkpoint: give it to contract() as checkpoint=")
    try:
        return _Reader(arrays).decode(header["value"])
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise ValueError(f"{path} is damaged: {error!r}") from error


def fingerprint(value: Any) -> str:
    """A hash of anything that `save` takes, which is the same in every process and back end."""
    writer = _Writer()
    digest = hashlib.sha256(json.dumps(_normal_form(writer.encode(value))).encode())
    for array in writer.arrays:
        digest.update(repr(array.shape).encode())
        archive.hash_array(array, digest.update)
    return digest.hexdigest()


def _normal_form(value: _Json) -> _Json:
    """Without what tells 4 from 4.0, and without the order of a set, which varies by process."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if not isinstance(value, list):
        return value
    kind, *parts = map(_normal_form, value)
    return [kind, *(sorted(parts, key=json.dumps) if kind == "frozenset" else parts)]


# Writing


class _Writer:
    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self.bonds: dict[Bond, int] = {}
        self.version = 1

    def encode(self, value: object, depth: int = 0) -> _Json:
        """JSON's own scalars stand as they are. All else is a list: its kind, then its parts."""
        if depth > _MOST_DEPTH:
            raise ValueError(
                f"cannot save a value that holds itself, or is nested over {_MOST_DEPTH} deep"
            )
        if isinstance(value, np.generic):
            value = _python_scalar(value)
        if value is None or type(value) is bool:
            return value
        if type(value) is int:
            if abs(value) >= _INTEGER_BOUND:
                raise ValueError(f"cannot save an integer of over {_MOST_DIGITS} digits")
            return value
        if type(value) is str:
            if not value.isascii() and _SURROGATE_PAIR.search(value):
                raise ValueError(f"cannot save {value!r:.80}: JSON would join its surrogates")
            return value
        if type(value) is float:
            return value if math.isfinite(value) else ["float", repr(value)]
        if isinstance(value, Bond):
            return ["bond", self.bonds.setdefault(value, len(self.bonds))]
        if isinstance(value, np.ndarray):
            value = _plain_array(value)
        backend = backend_of(value)
        if backend.owns(value) and backend.dtype(value).kind != "O":
            self.arrays.append(backend.to_host(value))
            return ["array", len(self.arrays) - 1]
        kind, parts = _parts(value)
        self.version = max(self.version, _VERSIONS.get(kind, 1))
        encoded: list[_Json] = [kind]
        for part in parts:
            encoded.append(self.encode(part, depth + 1))
        return encoded


def _python_scalar(value: np.generic) -> object:
    if isinstance(value, str | bytes):
        return value[:]  # item() would drop trailing zero bytes
    if value.dtype.kind not in "biufc" or value.dtype.char in "gG":
        raise TypeError(
            f"cannot save {value!r}, which no Python number equals: put it in a numpy.array"
        )
    return value.item()


def _plain_array(array: np.ndarray) -> np.ndarray:
    """A subclass's attributes, such as a mask or a unit, may change what its entries mean."""
    if getattr(array, "__dict__", None) and not isinstance(array, np.memmap | np.matrix):
        raise TypeError(
            f"cannot save a {type(array).__name__}, which is more than its entries: save plain "
            "arrays, such as a masked array's data and mask"
        )
    return np.asarray(array)


def _parts(value: object) -> tuple[str, Iterable[object]]:
    match value:
        case results.Result() if results.is_listed(value):
            return "result", (type(value).__name__, value._record())
        case Rewrite():
            return "rewrite", _rewrite(*value)
        case Trace():
            return "trace", (value.start, list(_trace(value.start, list(value))))
        case OpSum():
            return "opsum", operators.pack(value)
        case Site():
            return "site", (dict(value.operators), value.charges, value.moduli, value.odd)
        case tuple():
            return "tuple", _as_builtin(value, tuple)
        case list():
            return "list", _as_builtin(value, list)
        case frozenset():
            return "frozenset", _as_builtin(value, frozenset)
        case dict():
            return "dict", [part for item in _as_builtin(value, dict).items() for part in item]
        case Splits() | ByNode():
            return "list", value
        case Sides() | BySplit():
            return _parts(dict(value))
        case complex():
            return "complex", (value.real, value.imag)
        case bytes():
            return "bytes", [value.hex()]
        case np.ndarray():
            return "objects", (value.shape, value.ravel().tolist())
        case Space():
            return "space", charges.pack_space(value)
        case ChargedTensor():
            return "charged", charges.pack_tensor(value)
        case Tensor():
            return "tensor", (value.data, value.indices)
        case Network():
            return "network", (dict(value), value.output, value.exponent)
        case Tree():
            gauge = value.centre, value.exponent, value.is_canonical
            return "tree", (list(value.tensors), value.sites, *gauge)
        case Topology():
            return "topology", (value.nodes, value.sites)
        case Plan():
            return "plan", (*value.shapes, value.path, value.sliced, value.memory, value.dtype.name)
    raise TypeError(
        f"cannot save {reprlib.repr(value)}, of type {type(value).__name__}: names must be "
        "strings, numbers, bytes, None, or tuples or frozensets of those"
    )


def _as_builtin(value: _Collection, builtin: Callable[[_Collection], _Collection]) -> _Collection:
    """A subclass loads as its built-in type, which must equal it and serve as a key if it does."""
    if type(value) is builtin:
        return value
    plain = builtin(value)
    loses_hash = isinstance(value, Hashable) and not isinstance(plain, Hashable)
    if loses_hash or not operator.eq(value, plain):  # a subclass may inherit a contrary !=
        raise TypeError(
            f"cannot save a {type(value).__name__}: it would load as a {type(plain).__name__}, "
            "which differs from it"
        )
    return plain


# Reading


class _Reader:
    def __init__(self, arrays: list[np.ndarray]) -> None:
        self.arrays = arrays
        self.bonds: dict[int, Bond] = {}
        self.makers = {**_MAKERS, "array": self.array, "bond": self.bond}

    def decode(self, value: _Json) -> object:
        if isinstance(value, dict):
            raise ValueError("a JSON object is not a value")
        if not isinstance(value, list):
            return value
        kind, *parts = value
        if not (isinstance(kind, str) and kind in self.makers):
            raise ValueError(f"{reprlib.repr(kind)} is not a kind of value")
        return self.makers[kind](*map(self.decode, parts))

    def array(self, number: int) -> np.ndarray:
        return self.arrays[_position(number, len(self.arrays), "array")]

    def bond(self, number: int) -> Bond:
        if number not in self.bonds:
            self.bonds[number] = Bond()
        return self.bonds[number]


def _position(number: int, count: int, what: str) -> int:
    if type(number) is not int or not 0 <= number < count:
        raise ValueError(f"there is no {what} {number!r} among {count}")
    return number


def _dict(*parts: object) -> dict[object, object]:
    found = dict(zip(parts[::2], parts[1::2], strict=True))
    if 2 * len(found) < len(parts):
        raise ValueError("a dict has a key twice")
    return found


def _plan(
    inputs: Sequence[Sequence[Hashable]],
    output: Sequence[Hashable],
    sizes: Mapping[Hashable, int],
    path: Sequence[Sequence[int]],
    sliced: Mapping[Hashable, int],
    memory: float | None,
    dtype: str,
) -> Plan:
    problem, labels = number_indices(inputs, output, sizes)
    widths = {labels.index(label): width for label, width in sliced.items()}
    if not all(type(width) is int and width >= 1 for width in widths.values()):
        raise ValueError("a slice's width is not an integer >= 1")
    order = measure(problem, from_path(path, len(inputs)), widths)
    return Plan(problem, labels, order, memory and float(memory), np.dtype(dtype))


def _tree(
    tensors: Sequence[Tensor],
    sites: Sequence[Hashable],
    centre: int,
    exponent: int,
    orthogonal: bool,
) -> Tree:
    if type(exponent) is not int or type(orthogonal) is not bool:
        raise ValueError("a tree's exponent or gauge has the wrong type")
    tree = Tree(tensors, sites, _position(centre, len(tensors), "node"), exponent)
    return as_canonical(tree) if orthogonal else tree


def _rewrite(
    rule: str, old: Sequence[Hashable], new: Mapping[Hashable, Tensor], error: float, exponent: int
) -> Rewrite:
    named = isinstance(rule, str) and isinstance(old, tuple | list)
    if not (named and all(isinstance(tensor, Tensor) for tensor in new.values())):
        raise TypeError("a rewrite needs its rule's name, the old tensors' names and new tensors")
    return Rewrite(rule, tuple(old), dict(new), float(error), operator.index(exponent))


def _trace(start: Network, rewrites: Sequence[Rewrite]) -> Trace:
    if not isinstance(start, Network):
        raise TypeError(f"a trace starts on a Network, not a {type(start).__name__}")
    trace = Trace(start, rewrites)
    trace.replay()  # it names a rewrite that does not fit, and does no arithmetic
    return trace


_MAKERS: dict[str, Callable[..., object]] = {
    "tuple": lambda *items: items,
    "list": lambda *items: list(items),
    "frozenset": lambda *items: frozenset(items),
    "dict": _dict,
    "float": float,
    "complex": complex,
    "bytes": bytes.fromhex,
    "objects": lambda shape, items: np.fromiter(items, object).reshape(shape),
    "tensor": Tensor,
    "space": charges.unpack_space,
    "charged": charges.unpack_tensor,
    "network": Network,
    "plan": _plan,
    "tree": _tree,
    "topology": Topology,
    "opsum": operators.unpack,
    "site": Site,
    "result": results.restored,
    "rewrite": _rewrite,
    "trace": _trace,
}
