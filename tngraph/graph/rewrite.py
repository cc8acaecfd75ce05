"""Rewrites as values, the one primitive that applies them, and the driver that runs rules."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

from tngraph.graph.direct import factor
from tngraph.graph.network import Name, Network
from tngraph.graph.tensor import Index, Indices, Tensor
from tngraph.linalg import qr, truncated_svd

_MOST_REWRITES = 1000  # for each tensor and index; rules that need more are taken to cycle


class Rewrite(NamedTuple):
    """Take out the tensors named in `old`, and put in those of `new`."""

    rule: str
    old: tuple[Name, ...]
    new: Mapping[Any, Tensor]
    error: float = 0.0
    """Of the new tensors' product against the old, relative, in the Frobenius norm."""
    exponent: int = 0
    """The power of two that was taken out of the new tensors."""


Rule = Callable[[Network, Name], Rewrite | None]
"""Looks at one tensor of a network, and returns a rewrite or nothing."""


class Draft(Network):
    """A private copy that changes in place, so that a rewrite costs no more than it touches."""

    def __init__(self, network: Network) -> None:
        super().__init__(network, network.output, network.exponent)
        self._open = frozenset(network.output)

    def change(self, rewrite: Rewrite) -> None:
        freed: list[Index] = []
        for name in rewrite.old:
            if name not in self._tensors:
                raise ValueError(f"{rewrite.rule}: the network has no tensor {name!r}")
            for index in self._tensors.pop(name).sizes:
                del self._holders[index][name]
                if not self._holders[index]:
                    del self._holders[index], self._sizes[index]
                    freed += [index] * (index in self._open)
        self._add(rewrite.new)
        for index in freed:
            if index not in self._sizes:
                raise ValueError(
                    f"{rewrite.rule} would leave no tensor with output index {index!r}"
                )
        self._exponent += rewrite.exponent
        for stale in ("arrays", "numbered"):
            vars(self).pop(stale, None)

    def finished(self) -> Network:
        return Network(self._tensors, self._output, self._exponent)


def outer_indices(network: Network, names: Sequence[Name]) -> list[Index]:
    """The indices of these tensors that the rest of the network or its output holds too."""
    inside: dict[Index, int] = {}
    for name in names:
        if name not in network:
            raise ValueError(f"the network has no tensor {name!r}")
        for index in dict.fromkeys(network[name].indices):
            inside[index] = inside.get(index, 0) + 1
    output = network._open if isinstance(network, Draft) else network.output
    return [i for i, held in inside.items() if held < len(network.holders(i)) or i in output]


def fuse(network: Network, *names: Name) -> Rewrite:
    """Contract these tensors into one, which takes the first name."""
    names = tuple(dict.fromkeys(names))
    kept = outer_indices(network, names)
    part = Network({name: network[name] for name in names}, kept)
    try:
        return Rewrite("fuse", names, {names[0]: part.contract()})
    except OverflowError:
        tensor, log_scale = part.contract_scaled()
        return Rewrite("fuse", names, {names[0]: tensor}, exponent=round(log_scale / math.log(2)))


def split(
    network: Network,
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
    factoriser = qr if method == "qr" else partial(truncated_svd, max_bond=max_bond, tol=tol)
    try:
        parts = factor(network[name], left, factoriser, bond)
    except FloatingPointError as error:
        raise ValueError(f"cannot split tensor {name!r}: it holds NaN or infinity") from error
    return Rewrite("split", (name,), {first: parts.left, second: parts.right}, parts.error)


def rewrite(network: Network, rules: Iterable[Rule], trace: list[Rewrite] | None = None) -> Network:
    """Apply the rules until none has a rewrite for any tensor. Each is appended to `trace`."""
    draft, rules = Draft(network), list(rules)
    allowance = _MOST_REWRITES * (len(network) + len(network.sizes))
    settled = False
    while not settled:  # a rewrite can enable one far away, so a quiet pass must confirm the end
        waiting, settled = deque(draft), True
        while waiting:
            if (name := waiting.popleft()) not in draft:
                continue
            found = next(filter(None, (rule(draft, name) for rule in rules)), None)
            if found is None:
                continue
            if (allowance := allowance - 1) < 0:
                raise RuntimeError(f"the rules reach no fixed point: {found.rule!r} keeps applying")
            draft.change(found)
            waiting += found.new
            settled = False
            if trace is not None:
                trace.append(found)
    return draft.finished()
