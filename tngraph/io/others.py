"""cotengra's JSON files and quimb's networks."""

import json
import math
from collections.abc import Hashable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tngraph.graph.network import Network
from tngraph.graph.tensor import Tensor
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
        content = json.loads(Path(path).read_bytes())
        inputs, output = [list(term) for term in content["inputs"]], list(content["output"])
        listed = content["sizes" if "sizes" in content else "size_dict"]
        by_text = {
            str(k): v
            for k, v in (enumerate(listed) if isinstance(listed, list) else listed.items())
        }
        # JSON turns a mapping's integer keys into strings, but not the labels in lists.
        sizes = {label: by_text.get(str(label)) for term in inputs for label in term}
        problem, labels = number_indices(inputs, output, sizes)  # type: ignore[arg-type]
    except KeyError as error:
        raise ValueError(f"{path} is not a contraction in JSON: it lacks {error}") from error
    except (TypeError, ValueError, AttributeError, RecursionError) as error:
        raise ValueError(f"{path} is not a contraction in JSON: {error}") from error
    return Shapes(inputs, output, dict(zip(labels, problem.sizes, strict=True)))


def from_quimb(network: Any, output: Any = None) -> Network:
    """A quimb `TensorNetwork`, with its exponent. The tensors keep quimb's numbers as names."""
    tensors = {key: Tensor(t.data, t.inds) for key, t in network.tensor_map.items()}
    plain = Network(tensors, output)
    fraction, exponent = math.modf(float(network.exponent) * math.log2(10))
    if not network.exponent:
        return plain
    factor = np.array(2.0**fraction, np.promote_types(plain.dtype, np.float32))
    return Network(
        {**tensors, "scale": Tensor(factor).to(plain.backend)}, plain.output, int(exponent)
    )
