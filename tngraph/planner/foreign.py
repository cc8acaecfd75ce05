"""Orders that come from outside: paths, other libraries' optimisers, and cotengra's trees."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from tngraph.planner.cost import Widths
from tngraph.planner.paths import from_path
from tngraph.planner.problem import Pairs, Problem


def read_order(source: Any, problem: Problem, labels: Sequence[Hashable]) -> tuple[Pairs, Widths]:
    if hasattr(source, "sliced_inds"):
        return _from_tree(source, problem, labels)
    if isinstance(source, str) or callable(source):
        if len(problem.inputs) <= 2:  # some optimisers fail where there is no choice
            return [(0, 1)][: len(problem.inputs) - 1], {}
        return _from_optimiser(source, problem)
    if not isinstance(source, Iterable):
        raise TypeError(f"path must be a list of pairs, an optimiser or a tree, not {source!r}")
    steps = [step for step in source if not (isinstance(step, str) and step == "einsum_path")]
    return from_path(steps, len(problem.inputs)), {}


def _from_optimiser(optimiser: Any, problem: Problem) -> tuple[Pairs, Widths]:
    import opt_einsum

    symbols = [opt_einsum.get_symbol(index) for index in range(len(problem.sizes))]
    *terms, output = [
        tuple(symbols[index] for index in term) for term in (*problem.inputs, problem.output)
    ]
    sizes = dict(zip(symbols, problem.sizes, strict=True))
    if isinstance(optimiser, str):
        import cotengra  # noqa: F401  (it adds its own names to opt_einsum's)

        try:
            optimiser = opt_einsum.paths.get_path_fn(optimiser)
        except KeyError as error:
            raise ValueError(f"unknown optimiser: {error.args[0]}") from error
    if hasattr(optimiser, "search"):
        return _from_tree(optimiser.search(terms, output, sizes), problem, symbols)
    path = optimiser(list(map(frozenset, terms)), frozenset(output), sizes, None)
    return from_path(path, len(terms)), {}


def _from_tree(tree: Any, problem: Problem, labels: Sequence[Hashable]) -> tuple[Pairs, Widths]:
    """The tree may call the indices by other names, so they are matched by their places."""
    if len(tree.inputs) != len(problem.inputs):
        raise ValueError(
            f"the tree does not fit: it has {len(tree.inputs)} inputs, not {len(problem.inputs)}"
        )
    numbers: dict[Hashable, int] = {}
    for at, (theirs, ours) in enumerate(zip(tree.inputs, problem.inputs, strict=True)):
        if [numbers.setdefault(*pair) for pair in zip(theirs, ours, strict=False)] != list(ours):
            raise ValueError(
                f"the tree does not fit: its input {at} has the indices {tuple(theirs)}, "
                f"not {tuple(labels[index] for index in ours)}"
            )
    for label, sliced in tree.sliced_inds.items():
        if sliced.project is not None:
            raise ValueError(
                f"the tree fixes index {label!r} at {sliced.project}, which a plan cannot: fix it "
                "with select(), and give a tree of the network that is left"
            )
    shared = frozenset().union(*problem.leaves())
    widths = {numbers[label]: 1 for label in tree.sliced_inds if numbers[label] in shared}
    return from_path(tree.get_path(), len(problem.inputs)), widths
