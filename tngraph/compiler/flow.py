"""A flow: contraction steps on numbered values, before any layout or kernel is chosen."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from tngraph.backends.kernels import Axes
from tngraph.planner.problem import Legs, Pairs, Problem, node_legs, volume

NONE = -1
Step = tuple[int, int, int]
"""A result and its operands. With NONE for the second, the first is summed, traced or copied."""
Port = tuple[int, Axes]
"""A value that enters or leaves as an array with these axes."""


@dataclass(eq=False)
class Flow:
    """It is never changed. Each output is linear in each input, which is what allows slicing."""

    sizes: Sequence[int]  # of each index
    inputs: Sequence[Port]
    steps: Sequence[Step]
    outputs: Sequence[Port]  # distinct results of steps, so none is a view of another array
    legs: Sequence[Legs]  # of each value
    measured: Sequence[int] = ()  # values to rescale. Their report is one more output

    def elements(self, ports: Iterable[Port]) -> int:
        return sum([volume(axes, self.sizes) for _, axes in ports])


Job = Callable[[Problem, Pairs], Flow]
"""What is asked of an order: `forward`, `gradients`, `marginals` or `trail`."""


class _Builder:
    """The forward steps of an order, to which more can be added."""

    def __init__(self, problem: Problem, pairs: Pairs) -> None:
        count, nodes = len(problem.inputs), node_legs(problem, pairs)
        self.problem, self.inputs = problem, list(enumerate(problem.inputs))
        self.legs = nodes.copy()
        self.steps: list[Step] = []
        self.leaves = list(range(count))
        for leaf, term in self.inputs:
            if len(term) != len(nodes[leaf]) or not pairs:
                held = [index for index in term if problem.sizes[index] > 1]
                self.legs[leaf] = frozenset(held)
                if len(held) != len(nodes[leaf]) or not pairs:  # a trace, or an index of its own
                    self.leaves[leaf] = self.add(leaf, NONE, nodes[leaf])
        value = [*self.leaves, *range(count, len(nodes))]
        self.products = [
            (node, value[pairs[node - count][0]], value[pairs[node - count][1]])
            for node in _thrifty_order(pairs, nodes, problem.sizes)
        ]
        self.steps += self.products
        self.root = value[-1]

    def add(self, a: int, b: int, legs: Legs) -> int:
        self.steps.append((len(self.legs), a, b))
        self.legs.append(legs)
        return len(self.legs) - 1

    def reverse(self) -> list[int]:
        """Add the cotangent as one more input, and the steps to each leaf's gradient."""
        self.inputs.append((len(self.legs), self.problem.output))
        self.legs.append(self.legs[self.root])
        gradient = {self.root: self.add(len(self.legs) - 1, NONE, self.legs[self.root])}
        for out, a, b in reversed(self.products):
            gradient[a] = self.add(gradient[out], b, self.legs[a])
            gradient[b] = self.add(gradient[out], a, self.legs[b])
        return [gradient[leaf] for leaf in self.leaves]

    def flow(self, outputs: Sequence[Port]) -> Flow:
        """Only the steps that the outputs need."""
        needed = {value for value, _ in outputs}
        for out, a, b in reversed(self.steps):
            if out in needed:
                needed.update((a, b))
        steps = [step for step in self.steps if step[0] in needed]
        return Flow(self.problem.sizes, self.inputs, steps, outputs, self.legs)


def _thrifty_order(pairs: Pairs, legs: Sequence[Legs], sizes: Sequence[int]) -> Sequence[int]:
    """The intermediates depth first, taking first the branch that needs the most room."""
    count = len(pairs) + 1
    if count < 4:
        return range(count, len(legs))
    held, peak, ordered = [0] * count, [0] * count, []
    for node, (a, b) in enumerate(pairs, count):
        if peak[a] - held[a] < peak[b] - held[b]:
            a, b = b, a
        ordered.append((a, b))
        held.append(volume(legs[node], sizes))
        peak.append(max(peak[a], held[a] + max(peak[b], held[b] + held[node])))
    backwards, waiting = [], [len(legs) - 1]
    while waiting:
        if (node := waiting.pop()) >= count:
            backwards.append(node)
            waiting += ordered[node - count]
    return backwards[::-1]


def forward(problem: Problem, pairs: Pairs) -> Flow:
    built = _Builder(problem, pairs)
    return Flow(
        problem.sizes, built.inputs, built.steps, [(built.root, problem.output)], built.legs
    )


def gradients(problem: Problem, pairs: Pairs, of: Iterable[int] | None = None) -> Flow:
    """Each input's gradient, or only these, over those of its indices that it shares, once each."""
    built = _Builder(problem, pairs)
    ports = [
        (value, tuple(i for i in dict.fromkeys(term) if i in built.legs[value]))
        for value, term in zip(built.reverse(), problem.inputs, strict=True)
    ]
    return built.flow(ports if of is None else [ports[at] for at in of])


def marginals(problem: Problem, pairs: Pairs) -> Flow:
    """For each index in turn, the sum over all others: a small input times its gradient."""
    built = _Builder(problem, pairs)
    gradient, found = built.reverse(), dict[int, Port]()
    for leaf in sorted(
        range(len(gradient)), key=lambda n: volume(problem.inputs[n], problem.sizes)
    ):
        term, legs, joint = problem.inputs[leaf], built.legs[leaf], NONE
        for index in term:
            if index not in found:
                if joint == NONE:
                    own = leaf if len(set(term)) == len(term) else built.add(leaf, NONE, legs)
                    joint = built.add(own, gradient[leaf], legs)
                found[index] = built.add(joint, NONE, legs & {index}), (index,)
    return built.flow([found[index] for index in range(len(found))])


def trail(problem: Problem, pairs: Pairs) -> Flow:
    """The forward pass, with every value an output and the result last."""
    flow = forward(problem, pairs)
    return replace(flow, outputs=_ports(flow, [out for out, _, _ in flow.steps]))


def step_indices(flow: Flow) -> list[Legs]:
    return [flow.legs[a] if b == NONE else flow.legs[a] | flow.legs[b] for _, a, b in flow.steps]


def lifetimes(flow: Flow) -> dict[int, dict[int, int]]:
    """For each value and each of its indices, the number of the step that sums the index out."""
    ends = {
        value: {index: len(flow.steps) + at for at, index in enumerate(axes)}
        for value, axes in flow.outputs
    }
    for number in reversed(range(len(flow.steps))):
        out, *operands = flow.steps[number]
        for value in operands:
            if value != NONE:
                ends[value] = {
                    index: ends[out].get(index, number) for index in sorted(flow.legs[value])
                }
    return ends


def _ports(flow: Flow, values: Iterable[int]) -> list[Port]:
    ends = lifetimes(flow)
    return [
        (value, tuple(sorted(flow.legs[value], key=ends[value].__getitem__))) for value in values
    ]


def split(flow: Flow, varying: Collection[int]) -> tuple[Flow, Flow]:
    """The part that does not depend on the varying inputs, and the rest.

    Each takes the inputs that it reads, and the second then takes the first one's outputs.
    """
    late = {*varying, *(value for value, _ in flow.outputs)}
    for out, a, b in flow.steps:
        if a in late or b in late:
            late.add(out)
    early_steps = [step for step in flow.steps if step[0] not in late]
    late_steps = [step for step in flow.steps if step[0] in late]
    read = {value for _, a, b in late_steps for value in (a, b)}
    kept = _ports(flow, [out for out, _, _ in early_steps if out in read]) if early_steps else []

    def part(steps: list[Step], handed: list[Port], outputs: Sequence[Port]) -> Flow:
        operands, results = {v for step in steps for v in step[1:]}, {step[0] for step in steps}
        inputs = [port for port in flow.inputs if port[0] in operands]
        measured = [value for value in flow.measured if value in results]
        return Flow(flow.sizes, [*inputs, *handed], steps, outputs, flow.legs, measured)

    return part(early_steps, [], kept), part(late_steps, kept, flow.outputs)


def dependence(flow: Flow, indices: Collection[int]) -> list[Legs]:
    """For each output, those of the indices that occur in any input that it is made from."""
    found = {value: frozenset(axes).intersection(indices) for value, axes in flow.inputs}
    found[NONE] = frozenset()
    for out, a, b in flow.steps:
        found[out] = found[a] | found[b]
    return [found[value] for value, _ in flow.outputs]


def with_rescaling(flow: Flow, factors: int) -> Flow:
    """Rescale the outputs, and each value in which that many factors have met unchecked."""
    outputs = {value for value, _ in flow.outputs}
    unchecked, measured = {NONE: 0}, []
    for out, a, b in flow.steps:
        unchecked[out] = unchecked.get(a, 1) + unchecked.get(b, 1)
        if unchecked[out] >= factors or out in outputs:
            unchecked[out] = 1
            measured.append(out)
    return replace(flow, measured=measured)
