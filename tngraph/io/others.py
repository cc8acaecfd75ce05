"""cotengra's JSON files and quimb's networks."""

import json
import math
from collections import Counter
from collections.abc import Hashable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tngraph.backends import HOST, Backend, DType, as_array, backend_of
from tngraph.graph.network import Network
from tngraph.graph.tensor import Indices, Tensor
from tngraph.planner.problem import number_indices
from tngraph.support.archive import File


class Shapes(NamedTuple):
    """A contraction without values: the first arguments of `tngraph.plan` and `builders.random`."""

    inputs: list[list[Hashable]]
    output: list[Hashable]
    sizes: dict[Hashable, int]


def read_cotengra(path: File) -> Shapes:
    """JSON with `inputs`, `output`, and `size_dict` or `sizes`: a mapping, or a list by index."""
    try:
        return _shapes(json.loads(Path(path).read_bytes(), object_pairs_hook=_without_repeats))
    except KeyError as error:
        raise ValueError(f"{path} is not a contraction in JSON: it lacks {error}") from error
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a contraction in JSON: {error}") from error


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    found: dict[str, object] = {}
    for key, value in pairs:
        if key in found and found[key] != value:
            raise ValueError(f"it gives {key!r} two values")
        found[key] = value
    return found


def _shapes(content: object) -> Shapes:
    if not isinstance(content, dict):
        raise ValueError("it must be an object with inputs, output and size_dict")
    if not isinstance(content["inputs"], list):
        raise ValueError("its inputs must be a list")
    inputs = [_labels(term, f"input {at}") for at, term in enumerate(content["inputs"])]
    output = _labels(content["output"], "the output")
    labels = dict.fromkeys(label for term in inputs for label in term)
    # JSON turns a mapping's integer keys into strings, but not the labels in lists.
    for text, count in Counter(map(str, labels)).items():
        if count > 1:
            raise ValueError(f"the index {text} is both a number and a string")
    by_text = _sizes(content["sizes" if "sizes" in content else "size_dict"])
    if "size_dict" in content and _sizes(content["size_dict"]) != by_text:
        raise ValueError("its sizes and its size_dict differ")
    sizes = {label: by_text[str(label)] for label in labels if str(label) in by_text}
    number_indices(inputs, output, sizes)
    return Shapes(inputs, output, sizes)


def _labels(term: object, what: str) -> list[Hashable]:
    """A string is a list of one-letter labels, as in einsum."""
    if not (isinstance(term, list | str) and all(type(label) in (int, str) for label in term)):
        raise ValueError(f"{what} must be a list of strings or integers, not {term!r:.40}")
    return list(term)


def _sizes(listed: object) -> dict[str, int]:
    if not isinstance(listed, list | dict):
        raise ValueError("its sizes must be an object or a list")
    sizes = {}
    for label, size in enumerate(listed) if isinstance(listed, list) else listed.items():
        if not (type(size) is int or (type(size) is float and size.is_integer())):
            raise ValueError(f"index {label!r} needs a size that is an integer, not {size!r:.40}")
        sizes[str(label)] = int(size)
    return sizes


def from_quimb(network: Any, output: Indices | None = None) -> Network:
    """A quimb `TensorNetwork`, with its exponent. The tensors keep quimb's numbers as names.

    PyTorch's gradients flow through the tensors and the exponent.
    """
    tensors = {key: Tensor(t.data, t.inds) for key, t in network.tensor_map.items()}
    plain = Network(tensors, output)
    factor, exponent = quimb_scale(network, plain.dtype, plain.backend)
    if factor is None:
        return plain
    return Network({**tensors, "scale": factor}, plain.output, exponent)


def quimb_scale(network: Any, dtype: DType, target: Backend) -> tuple[Tensor | None, int]:
    """quimb's power of ten, as a factor for tensors of this kind (or None), and a power of two."""
    decades = as_array(network.exponent)
    backend = backend_of(decades)
    if backend is HOST and decades == 0:
        return None, 0
    if not math.isfinite(decades.item()):
        raise ValueError(f"the quimb network's exponent is {decades.item()}")
    # Only the whole power of two leaves the back end: the factor carries all of the gradient.
    bits = backend.cast(decades, np.dtype(float)) * math.log2(10)
    exponent = int(bits.item())
    factor = Tensor(2.0 ** (bits - exponent)).to(dtype=np.promote_types(dtype, np.float32))
    return factor.to(target) if backend is HOST else factor, exponent
