"""The rewrites that fuse and split tensors, and the driver that runs rules."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, Literal

import numpy as np

from tngraph.graph import evaluation, fusion
from tngraph.graph.factoring import Truncation, factor
from tngraph.graph.graph import G, Graph, Name, Rewrite, outer_indices
from tngraph.graph.tensor import Index, Indices
from tngraph.linalg import qr

_MOST_REWRITES = 1000  # for each tensor and index; rules that need more are taken to cycle
Rule = Callable[[Any, Name], Rewrite | None]
"""Looks at one tensor of a network, and returns a rewrite or nothing."""


def fuse(network: Graph, *names: Name) -> Rewrite:
    """Contract these tensors into one, which takes the first name, in the network's dtype.

    It raises OverflowError if no one tensor can hold their product.
    """
    names = tuple(dict.fromkeys(names))
    kept = outer_indices(network, names)
    product, exponent = fusion.product(network, names, kept)
    return Rewrite("fuse", names, {names[0]: product}, exponent=exponent)


def split(
    network: Graph,
    name: Name,
    left: Indices,
    method: Literal["svd", "qr"] = "svd",
    max_bond: int | None = None,
    tol: float = 0.0,
    names: tuple[Name, Name] | None = None,
    bond: Index = None,
) -> Rewrite:
    """Factor a tensor into an isometry on the indices `left`, and the rest, over a new bond.

    An SVD keeps the least bond within the relative error `tol`, and at most `max_bond`.
    The two tensors are called (name, 0) and (name, 1) unless `names` are given.
    """
    if method not in ("svd", "qr") or (method == "qr" and (max_bond is not None or tol)):
        raise ValueError(f"method must be 'svd', or 'qr' with no max_bond or tol, not {method!r}")
    if name not in network:
        raise ValueError(f"the network has no tensor {name!r}")
    if bond is not None and bond in network.sizes:
        raise ValueError(f"the network already has an index {bond!r}")
    first, second = names or ((name, 0), (name, 1))
    if first == second:
        raise ValueError(f"the two factors need different names, not both {first!r}")
    factoriser = qr if method == "qr" else Truncation(max_bond, tol)
    tensor = network[name]
    precision = np.finfo(evaluation.floating(network.dtype)).dtype  # not only this tensor's own
    tensor = tensor.to(dtype=np.result_type(precision, tensor.dtype))
    try:
        parts = factor(tensor, left, factoriser, bond)
    except FloatingPointError as error:
        raise ValueError(f"cannot split tensor {name!r}: it holds NaN or infinity") from error
    return Rewrite("split", (name,), {first: parts.left, second: parts.right}, parts.error)


def rewrite(network: G, rules: Iterable[Rule], trace: list[Rewrite] | None = None) -> G:
    """Apply the rules until none has a rewrite for any tensor. Each is appended to `trace`."""
    changed, rules = network._copy(), list(rules)
    allowance = _MOST_REWRITES * (len(network) + len(network.sizes))
    settled = False
    while not settled:  # a rewrite can enable one far away, so a quiet pass must confirm the end
        waiting, settled = deque(changed), True
        while waiting:
            if (name := waiting.popleft()) not in changed:
                continue
            found = next(filter(None, (rule(changed, name) for rule in rules)), None)
            if found is None:
                continue
            if (allowance := allowance - 1) < 0:
                raise RuntimeError(f"the rules reach no fixed point: {found.rule!r} keeps applying")
            changed._edit(found)
            waiting += found.new
            settled = False
            if trace is not None:
                trace.append(found)
    return changed._frozen()
