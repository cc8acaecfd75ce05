"""The least and greatest entries of a stored tree, by beam search."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import tngraph as tg
from tngraph.algorithms.autograd import refuse_gradients
from tngraph.algorithms.cross.optimisation import Optimum

_DEVIATIONS = 4.0  # above its mean, at which a part of the grid is hoped to peak
_MOST_CANDIDATES = 2**17


@tg.Iterations.interruptible()
def extremes(tree: tg.Tree, beam: int = 4096) -> tuple[Optimum, Optimum]:
    """The least and the greatest entry of a real tree, as far as a beam of this width finds."""
    if tree.dtype.kind == "c":
        raise TypeError("the tree is complex, so it has no least entry")
    refuse_gradients("extremes", tree)
    tg.linalg.check_limits(beam, 0.0)
    tree = tree.without_charges().to("numpy").canonical()
    least, greatest = (_greatest(tree * sign, beam) for sign in (-1, 1))
    values = tree.evaluate([least, greatest]).tolist()
    return Optimum(least, values[0]), Optimum(greatest, values[1])


def _greatest(tree: tg.Tree, beam: int) -> np.ndarray:
    """Fix more and more sites, keeping those values under which the rest has most promise."""
    column = {site: at for at, site in enumerate(tree.sites)}
    uniform = {site: np.full(size, size**-0.5) for site, size in tree.dims.items()}
    means = tg.Overlaps(tree, tg.Tree.product(uniform, tree.topology))
    beams: dict[Any, tuple[np.ndarray, np.ndarray]] = {}

    def candidates(tensor: tg.Tensor, legs: Sequence[Any]) -> tuple[list[Any], np.ndarray]:
        bonds = [leg for leg in legs if leg in beams]
        most = max(int(_MOST_CANDIDATES ** (1 / max(len(bonds), 1))), 1) if bonds[1:] else beam
        parts, vectors = [], []
        for leg in legs:
            if leg in beams:
                points, values = beams.pop(leg)
                vectors.append(tg.Tensor(values[:most], [("row", leg), leg]))
            else:
                points = np.outer(range(tree.size(leg)), np.arange(len(column)) == column[leg])
            parts.append(points[:most] if leg in bonds else points)
        rows = [("row", leg) if leg in bonds else leg for leg in legs]
        rest = [leg for leg in tensor.indices if leg not in legs]
        return parts, tg.contract(tensor, *vectors, output=rows + rest).matrix(rows)

    def joined(parts: list[np.ndarray], rows: Any) -> Any:
        places = np.unravel_index(rows, list(map(len, parts)))
        return sum(part[at] for part, at in zip(parts, places, strict=True))

    for block in tg.sweep(tree, 1):
        if block.final and block.splits:
            (ahead,) = means.messages[block.ahead].tensors
            split = block.commit(block.tensor)
            parts, vectors = candidates(split.left, block.behind)
            values = vectors @ split.right.data
            mean = values @ ahead.matrix([tg.primed(block.ahead)])[:, 0]
            spread = np.sqrt(np.maximum((values**2).sum(1) - mean**2, 0))
            kept = np.argsort(-mean - _DEVIATIONS * spread)[:beam]
            vectors = vectors[kept] / (abs(vectors[kept]).max() or 1)
            beams[split.bond] = joined(parts, kept), vectors
    centre = tree.tensors[tree.centre]
    parts, values = candidates(centre, centre.indices)
    return np.asarray(joined(parts, values.argmax()))
