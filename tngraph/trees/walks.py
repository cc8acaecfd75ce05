"""Lays a binary tree out for the compiled walks, and runs them on blocks of rows."""

from collections.abc import Callable, Iterator, Sequence
from importlib import import_module

import numpy as np

from tngraph.backends import HOST
from tngraph.support import threads
from tngraph.support.compiled import Compiled, jit_disabled
from tngraph.trees.binary import Node
from tngraph.trees.kernels.layout import DIGIT, LANES, NODE, TEMPORARIES, WIDTH, Layout, Task
from tngraph.trees.skeleton import Skeleton

ROWWISE = Compiled("walk by rows", "tngraph.trees.kernels.rowwise", "walk")
LOCKSTEP = Compiled("walk in lockstep", "tngraph.trees.kernels.lockstep", "walk")
_LARGEST_BOND = 64
_BLOCK_ROWS, _BLOCK_CELLS = 2**12, 2**17  # at most, so that a block stays in cache
_BLOCK_WORK = 2**27  # rows times entries, since only between blocks can Python notice Ctrl-C
_BEAM_ENTRIES = 2**27  # set aside for one row's search, though few are ever touched


class Walks:
    """The compiled walks over one binary tree."""

    def __init__(
        self,
        nodes: list[Node],
        sets: Sequence[np.ndarray],
        power: int,
        isometric: bool,
        downwards: bool,
    ) -> None:
        """`sets` are by column. `rowwise` needs `downwards`, which lays out six arrays a fork."""
        self.nodes, self.sets = nodes, sets
        self.sizes = np.array([weights.shape[1] for weights in sets])
        table = _linked(nodes)
        digits = _place_digits(table, nodes, sets)
        masks = np.concatenate([np.append(np.ones(own.shape[1]), own) for own in sets])
        self._arrays, largest = _place_arrays(table, nodes, downwards)
        self.layout = Layout(table, digits, masks, power, isometric, len(self._arrays), largest)
        sizes, forks = table["dim"], table["first"] >= 0
        # The most entries of one message for each node, and of what `lockstep` stacks for each.
        self._messages = int((_padded(sizes) * np.where(forks, sizes, 3)).sum())
        self._pairs = int((sizes[table["first"]] * sizes[table["second"]])[forks].sum())
        self._block_rows = min(_BLOCK_ROWS, _BLOCK_CELLS // len(sets))
        if downwards:
            self._block_rows = min(self._block_rows, _BLOCK_WORK // len(self._arrays))
        self.widest_beam = max(_BEAM_ENTRIES // (2 * self._messages), 1)

    def blocks(self, count: int) -> list[slice]:
        """They do not depend on the number of threads, so neither do the draws."""
        step = max(self._block_rows // LANES, 1) * LANES
        return [slice(start, min(start + step, count)) for start in range(0, count, step)]

    def rowwise(self, beam: int = 1) -> Callable[[Task], None]:
        """What does a task for one row at a time, on any thread."""
        room = TEMPORARIES * self.layout.largest + (1 + 2 * beam) * self._messages
        return self._runner(ROWWISE, room, beam)

    def lockstep(self) -> Callable[[Task], None]:
        """What does a task for many rows at once, on any thread."""
        sizes = int(self.layout.nodes["dim"].sum())
        return self._runner(LOCKSTEP, LANES * (self.layout.largest + 2 * sizes + self._pairs))

    def _runner(self, code: Compiled, room: int, beam: int = 1) -> Callable[[Task], None]:
        module = import_module(code.module)
        walk = module.walk if jit_disabled() else code.load()
        idle: list[tuple[np.ndarray, object]] = []  # so that each thread makes one

        def run(task: Task) -> None:
            try:
                memory, scratch = idle.pop()
            except IndexError:
                memory = np.empty(len(self._arrays) + room + WIDTH)
                memory = memory[-memory.ctypes.data // 8 % WIDTH :]  # on a cache line
                memory[: len(self._arrays)] = self._arrays
                scratch = module.scratch(self.layout, beam)
            walk(self.layout, memory, task, scratch)
            idle.append((memory, scratch))

        return run


def suits_lockstep(tree: Skeleton) -> bool:
    """Whether that is faster than batched contractions, for complete rows and for samples."""
    return tree.backend is HOST and tree.max_bond <= _LARGEST_BOND


def for_each(function: Callable[[int, slice], None], blocks: list[slice]) -> None:
    """Call it with each block's number and rows, on the thread pool if there are several."""
    spread = map if len(blocks) < 2 else threads.ordered_map
    for _ in spread(lambda number: function(number, blocks[number]), range(len(blocks))):
        pass


def by_rows(table: np.ndarray) -> np.ndarray:
    """A copy, as `rowwise` takes it."""
    return np.array(table, np.int32, order="C")


def by_columns(table: np.ndarray) -> np.ndarray:
    """A copy, as `lockstep` takes it."""
    codes = np.empty((table.shape[1], len(table) + -len(table) % LANES))
    codes[:, : len(table)] = table.T
    codes[:, len(table) :] = 0
    return codes


def _padded(sizes: np.ndarray) -> np.ndarray:
    return np.asarray(sizes + -sizes % WIDTH)


def _linked(nodes: list[Node]) -> np.ndarray:
    table = np.full(len(nodes), -1, NODE)
    table["dim"] = [node.size for node in nodes]
    forks = [at for at, node in enumerate(nodes) if node.children]
    first, second = np.array([nodes[at].children for at in forks]).T
    table["first"][forks], table["second"][forks] = first, second
    table["parent"][first] = table["parent"][second] = forks
    table["sibling"][first], table["sibling"][second] = second, first
    return table


def _place_digits(table: np.ndarray, nodes: list[Node], sets: Sequence[np.ndarray]) -> np.ndarray:
    table["digits_end"] = np.cumsum([len(node.columns) for node in nodes])
    table["digits"] = [0, *table["digits_end"][:-1]]
    masks = np.cumsum([0, *(weights.shape[1] + weights.size for weights in sets)])
    digits = []
    for node in nodes:
        place = node.size
        for column in node.columns:
            size = sets[column].shape[1]
            place //= size
            digits.append((column, size, place, masks[column]))
    return np.array(digits, DIGIT)


def _place_arrays(table: np.ndarray, nodes: list[Node], downwards: bool) -> tuple[np.ndarray, int]:
    """All the arrays end to end, and the size of the largest."""
    turned = list(_turned(nodes, downwards))
    shapes = np.array([array.shape for _, _, array in turned])
    widths = _padded(shapes[:, 2])
    sizes = shapes[:, 0] * shapes[:, 1] * widths
    memory, start = np.zeros(sizes.sum()), 0
    for (field, at, array), size, width in zip(
        turned, sizes.tolist(), widths.tolist(), strict=True
    ):
        memory[start : start + size].reshape(len(array), -1, width)[..., : array.shape[2]] = array
        table[field][at] = start
        start += size
    return memory, int(sizes.max())


def _turned(nodes: list[Node], downwards: bool) -> Iterator[tuple[str, int, np.ndarray]]:
    """Each fork's array in each order of its axes, with the field and the node that point to it."""
    for at, node in enumerate(nodes):
        if node.children:
            yield "up", at, node.array
            if downwards or nodes[node.children[0]].children:  # lockstep needs a site to be first
                yield "up_swapped", at, node.array.transpose(1, 0, 2)
        for side, child in enumerate(node.children if downwards else ()):
            if nodes[child].columns or nodes[child].children:
                yield "down", child, node.array.transpose(2, 1 - side, side)
                yield "down_swapped", child, node.array.transpose(1 - side, 2, side)
