"""Scores, draws and conditionals of checked rows, as tasks for the compiled walks."""

import numpy as np

from tngraph.trees.kernels.layout import CONDITION, DRAW, LANES, SCORE, Task
from tngraph.trees.walks import Walks, by_columns, by_rows, for_each


def scores(walks: Walks, table: np.ndarray) -> np.ndarray:
    """The log-probabilities under a tree of amplitudes."""
    logs, run = np.empty(len(table)), walks.rowwise()

    def score(_: int, block: slice) -> None:
        run(Task(SCORE, by_rows(table[block]), logs=logs[block]))

    for_each(score, walks.blocks(len(table)))
    return logs


def complete_scores(walks: Walks, table: np.ndarray) -> np.ndarray:
    """The same for complete rows, which may underflow."""
    logs, run = np.empty(len(table)), walks.lockstep()

    def score(_: int, block: slice) -> None:
        run(Task(SCORE, by_columns(table[block]), logs=logs[block]))

    for_each(score, walks.blocks(len(table)))
    return logs


def draws(
    walks: Walks, table: np.ndarray, unknown: np.ndarray, random: "np.random.Generator"
) -> np.ndarray:
    """The rows, completed by a tree of amplitudes."""
    drawn, run, blocks = np.empty_like(table), walks.rowwise(), walks.blocks(len(table))
    seeds, summed = random.integers(2**63, size=len(blocks)), np.zeros(table.shape[1], bool)

    def draw(number: int, block: slice) -> None:
        rows = by_rows(table[block])
        uniforms = np.random.default_rng(seeds[number]).random(np.count_nonzero(unknown[block]))
        task = Task(DRAW, rows, summed, uniforms, logs=np.empty(len(rows)))
        run(task._replace(completions=rows[:, None], scores=np.empty((len(rows), 1))))
        drawn[block] = rows

    for_each(draw, blocks)
    return drawn


def conditionals(walks: Walks, table: np.ndarray, unknown: np.ndarray) -> list[np.ndarray]:
    """For each column, the probabilities of its unknown values under a tree of amplitudes."""
    run, blocks, summed = walks.rowwise(), walks.blocks(len(table)), np.zeros(table.shape[1], bool)
    counts = [unknown[block].sum(0, np.int16) for block in blocks]
    entries = np.array(counts, np.int64).reshape(-1, len(summed)) * walks.sizes
    ends = entries.sum(0).cumsum()
    cursors = ends - entries[::-1].cumsum(0)[::-1]
    found = np.zeros(ends[-1])

    def condition(number: int, block: slice) -> None:
        rows = by_rows(table[block])
        task = Task(CONDITION, rows, summed, logs=np.empty(len(rows)))
        run(task._replace(conditionals=found, cursors=cursors[number].copy()))

    for_each(condition, blocks)
    parts = np.split(found, ends[:-1])
    return [part.reshape(-1, size) for part, size in zip(parts, walks.sizes, strict=True)]


def marginals(walks: Walks, table: np.ndarray, unknown: np.ndarray) -> list[np.ndarray]:
    """The same, among the known values' certainties."""
    found = []
    for column, chances in enumerate(conditionals(walks, table, unknown)):
        size, places = chances.shape[1], np.flatnonzero(unknown[:, column])
        whole = np.zeros((len(table), size))
        whole.ravel()[np.arange(0, whole.size, size) + table[:, column].clip(0, size - 1)] = 1.0
        whole[places] = chances
        found.append(whole)
    return found


def signed_scores(walks: Walks, table: np.ndarray) -> np.ndarray:
    """The log-probabilities under a tree of probabilities."""
    logs, run = np.empty(len(table)), walks.lockstep()

    def score(_: int, block: slice) -> None:
        chances = by_columns(table[block])
        run(Task(SCORE, chances))
        with np.errstate(divide="ignore"):
            logs[block] = np.log(chances, out=chances).sum(0)[: block.stop - block.start]

    for_each(score, walks.blocks(len(table)))
    return logs


def signed_marginals(walks: Walks, table: np.ndarray) -> list[np.ndarray]:
    """For each column, its probabilities in each row under a tree of probabilities."""
    run, ends = walks.lockstep(), walks.sizes.cumsum()
    found = np.empty((ends[-1], len(table) + -len(table) % LANES))

    def condition(_: int, block: slice) -> None:
        cursors = (ends - walks.sizes) * found.shape[1] + block.start
        task = Task(CONDITION, by_columns(table[block]), conditionals=found.ravel())
        run(task._replace(cursors=cursors, stride=found.shape[1]))

    for_each(condition, walks.blocks(len(table)))
    return [part.T for part in np.split(found[:, : len(table)], ends[:-1])]


def samples(walks: Walks, count: int, random: "np.random.Generator") -> np.ndarray:
    """Of a tree of probabilities, or of a real one of amplitudes."""
    return lockstep_draws(walks, np.broadcast_to(-1, (count, len(walks.sizes))), random)


def lockstep_draws(walks: Walks, table: np.ndarray, random: "np.random.Generator") -> np.ndarray:
    """The rows, completed by a tree of probabilities. Amplitudes take no evidence here."""
    drawn, run = np.empty(table.shape, table.dtype, "F"), walks.lockstep()
    blocks, nodes = walks.blocks(len(table)), walks.nodes
    seeds, each = random.integers(2**63, size=len(blocks)), table.shape[1]
    if walks.layout.power == 2:  # a fork draws a bond, unless its first child is a site
        each += sum(bool(nodes[node.children[0]].children) for node in nodes if node.children)

    def draw(number: int, block: slice) -> None:
        codes = by_columns(table[block])
        uniforms = np.random.default_rng(seeds[number]).random(each * codes.shape[1])
        run(Task(DRAW, codes, uniforms=uniforms))
        drawn[block] = codes.T[: block.stop - block.start]

    for_each(draw, blocks)
    return drawn
