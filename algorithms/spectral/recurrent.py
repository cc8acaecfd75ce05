"""A linear second-order RNN from sequences of vectors (Li, Precup and Rabusseau, 2020)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import tngraph as tg
from tngraph.algorithms.magnitudes import binary_scale
from tngraph.algorithms.spectral.uniform import UniformMPS
from tngraph.algorithms.supervised.losses import Squared
from tngraph.algorithms.supervised.sweeping import sweeps
from tngraph.algorithms.supervised.weights import LABEL

_RIDGE, _PATIENCE = 1e-12, 4


@tg.Iterations.interruptible()
@tg.repeatable()
def learn_rnn(
    sequences: Sequence[Any],
    outputs: Any,
    rank: int,
    seed: int | None = 0,
    *,
    max_sweeps: int = 200,
    backend: Any = None,
    callback: tg.Callback | None = None,
) -> UniformMPS:
    """From arrays of (length, inputs), each with a number or a vector as its output.

    Some lengths l, 2l and 2l + 1 must all occur, with inputs**l >= rank; the least such l is used.
    The coefficients at each are fitted as a tensor train, in up to `max_sweeps` sweeps.
    """
    tg.linalg.check_limits(rank, 0.0)
    arrays, targets = [np.asarray(x, float) for x in sequences], np.asarray(outputs, float)
    if len(arrays) != len(targets) or not arrays or targets.ndim > 2:
        raise ValueError(f"there are {len(arrays)} sequences, and outputs of shape {targets.shape}")
    for at, array in enumerate(arrays):
        alike = array.ndim == 2 and array.shape[1:] == arrays[0].shape[1:]
        if not (alike and np.isfinite(array).all() and np.isfinite(targets[at]).all()):
            raise ValueError(
                f"sequence {at} is not finite numbers of (length, inputs), like the first"
            )
    lengths, inputs = np.array(list(map(len, arrays))), arrays[0].shape[1]
    seen = set(lengths.tolist()) - {0}
    fitting = [n for n in sorted(seen) if {2 * n, 2 * n + 1} <= seen and inputs**n >= rank]
    if not fitting:
        raise ValueError(
            f"the lengths {sorted(seen)} have no l, 2l and 2l + 1 with {inputs}**l >= {rank}"
        )
    trees, random = list[tg.Tree](), np.random.default_rng(seed)
    # The fit sees numbers near 1, since it takes their squares and products.
    input_scale = float(binary_scale(np.concatenate(arrays)))
    output_scale = float(binary_scale(targets))
    targets = targets / output_scale

    def automaton(longer: tg.Tree) -> UniformMPS:
        found = UniformMPS.from_mps(trees[0], trees[1], longer, rank)
        final = found.final.reshape(-1, *targets.shape[1:]) * output_scale
        return UniformMPS(found.start, found.core / input_scale, final)

    def so_far() -> UniformMPS | None:
        """There is no model without all three lengths."""
        return automaton(fit.result()) if length > 2 * fitting[0] and run.history else None

    for length in (fitting[0], 2 * fitting[0], 2 * fitting[0] + 1):
        rows = np.flatnonzero(lengths == length)
        vectors = np.stack([arrays[row] for row in rows], 2) / input_scale
        with tg.Iterations(f"length {length}", max_sweeps, callback) as run:
            run.result = so_far
            fit = _Fit(vectors, targets[rows].reshape(len(rows), -1).T, rank, backend, random)
            for _ in run:
                tree, loss = next(fit.passes)
                stalls = fit.best.see(loss, tree.copy())
                run.record(stalls >= _PATIENCE, length=length, loss=loss)
            trees.append(fit.result())
    with tg.Iterations.interruptible(lambda _: so_far()):
        return automaton(trees[2])


class _Fit:
    def __init__(
        self,
        vectors: np.ndarray,
        targets: np.ndarray,
        rank: int,
        backend: Any,
        random: np.random.Generator,
    ) -> None:
        self.sites = range(len(vectors))
        *others, last = tg.topologies.chain(self.sites).nodes
        dims: dict[Any, Any] = {**dict.fromkeys(self.sites, vectors.shape[1]), LABEL: len(targets)}
        shape = tg.Topology([*others, (*last, LABEL)], dims)
        self.unit, size = float(targets.std()) or 1.0, float(np.sqrt((vectors**2).mean())) or 1.0
        tree = tg.Tree.random(dims, rank, shape, seed=random).to(backend).canonical(LABEL)
        given, wanted = map(tree.backend.from_host, (vectors / size, targets / self.unit))
        self.unit /= size ** len(vectors)
        # Wherever the label is, the outputs widen the bonds between it and the chain's end.
        self.passes = sweeps(tree, given, wanted, Squared, _RIDGE, rank * len(targets))
        self.best = tg.Plateau(tree, 0.01)

    def result(self) -> tg.Tree:
        """With the label carried to the last site."""
        tree = self.best.model.canonical(LABEL)
        for block in tg.walk(tree, self.sites[-1]):
            block.commit(block.tensor, behind=[leg for leg in block.behind if leg != LABEL])
        return tree * self.unit
