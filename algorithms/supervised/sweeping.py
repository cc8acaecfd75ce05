"""Training by sweeps (Stoudenmire and Schwab, 2016).

At first the label moves with the centre, and the bonds adapt. Then it rests in the middle.
"""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import count
from typing import Any

import numpy as np

import tngraph as tg
from tngraph.algorithms.supervised.losses import Loss
from tngraph.algorithms.supervised.weights import LABEL
from tngraph.linalg import dot

_LARGEST_PAIR = 2**17  # entries; past that, nodes are updated one at a time
_GRAM_SAMPLES = 6000
_WORK = 3e7  # multiplications that a block may take for granted, for further steps


def sweeps(
    tree: tg.Tree, vectors: tg.Array, targets: tg.Array, loss: Loss, alpha: float, max_bond: int
) -> Iterator[tuple[tg.Tree, float]]:
    """After each sweep, the tree and the mean of loss + alpha |tree|^2 / 2."""
    tree, samples = tree.canonical(), targets.shape[1]
    messages = tg.sample_messages(tree, lambda site: vectors[site], samples, LABEL)
    bonds = max(sum(isinstance(leg, tg.Bond) for leg in legs) for legs in tree.topology.nodes)
    pair = len(targets) * (max_bond * (max_bond if bonds > 2 else vectors.shape[1])) ** 2
    nodes = 2 if min(pair, len(targets) * vectors.shape[1] ** len(vectors)) <= _LARGEST_PAIR else 1
    home, moving = tree.topology.middle(), True
    for number in count():
        for block in tg.sweep(tree, nodes if moving else 1):
            legs = [leg for leg in block.legs if leg != LABEL]
            local = _Local(messages.into(legs), tree.exponent, alpha)
            tensor, value = local.improved(block.tensor, targets, loss)
            if moving and block.splits:
                block.commit(local.split(tensor, [i for i in block.behind if i != LABEL], max_bond))
            else:
                block.commit(tensor)
            # Each move of the label truncates. Once it rests, no step can raise the loss.
            if moving and number and tree.centre == home:
                moving = False
                break
        yield tree, value / samples


class _Local:
    """The problem of one block. Each leg is turned to the principal axes of its samples, in which
    the loss's curvature is nearly diagonal: that serves both the solver and the truncation."""

    def __init__(self, incoming: Sequence[tg.Vectors], exponent: int, alpha: float) -> None:
        self.vectors = [message.tensor for message in incoming]
        self.backend, self.dtype = self.vectors[0].backend, self.vectors[0].dtype
        ones = self.backend.xp.ones_like(
            self.vectors[0].data.reshape(-1, self.vectors[0].shape[-1])[0]
        )
        logs = sum((message.log_scale for message in incoming), ones * 0)
        self.scales = self.backend.cast(self.backend.xp.exp(logs.clip(-30, 30)), self.dtype)
        self.unit, self.alpha = 2.0**exponent, alpha

    def improved(self, tensor: tg.Tensor, targets: tg.Array, loss: Loss) -> tuple[tg.Tensor, float]:
        """Conjugate gradients. Scores are linear along a direction, so a stride costs little."""
        scores_of = tg.bind(tensor, *self.vectors, output=(LABEL, tg.SAMPLE))
        like = tg.Tensor(targets, (LABEL, tg.SAMPLE))
        sum_of_rows = tg.bind(like, *self.vectors, output=tensor.indices)
        point, alpha, scales = tensor.data * self.unit, self.alpha, self.scales
        at = loss(scores := scores_of(point) * scales, targets)
        value = first = at.value() + alpha * dot(point, point) / 2
        precondition = self._preconditioner(tensor, at.weights())
        directions = tg.linalg.Directions()
        steps = int(np.clip(_WORK / math.prod(tensor.shape) / len(scales), 3, 12))
        for _ in range(steps):
            downhill = -alpha * point - sum_of_rows(at.gradient * scales)
            direction = directions.after(downhill, precondition(downhill))
            change = scores_of(direction) * scales
            if not (curvature := at.curvature(change) + alpha * dot(direction, direction)) > 0:
                break
            stride = dot(downhill, direction) / curvature
            for _ in range(8):
                tried, moved = loss(scores + stride * change, targets), point + stride * direction
                reached = tried.value() + alpha * dot(moved, moved) / 2
                if reached <= value * (1 + 8 * np.finfo(self.dtype).eps):
                    break
                stride /= 3
            else:
                break
            at, point, scores = tried, moved, scores + stride * change
            gain, value = value - reached, reached
            if 0 < gain < 0.01 * (first - value) or not directions.size:
                break
        return tg.Tensor(point / self.unit, tensor.indices), value

    def _preconditioner(self, tensor: tg.Tensor, weights: tg.Array) -> Any:
        step = len(weights) // _GRAM_SAMPLES + 1
        some = [self.backend.copy(v.data[..., ::step]) for v in self.vectors]
        squares = [(own * own).reshape(-1, own.shape[-1]).sum(0) + 1e-30 for own in some]
        weights = math.prod(squares, start=(weights * self.scales * self.scales)[::step] * step)
        self.total = max(dot(weights, self.backend.xp.ones_like(weights)), 1e-30)
        self.axes: dict[Any, tuple[np.ndarray, np.ndarray]] = {}
        for vectors, own, square in zip(self.vectors, some, squares, strict=True):
            rows = (own * self.backend.xp.sqrt(weights / square)).reshape(len(own), -1)
            gram = self.backend.to_host(rows @ rows.T)
            shares, turn = np.linalg.eigh(gram.astype(float) / self.total)
            self.axes[vectors.indices[0]] = shares.clip(1e-8), turn
        shares = reduce(np.multiply.outer, [own for own, _ in self.axes.values()])
        inverse = self._tensor(1 / (self.total * shares + self.alpha), list(self.axes))
        turns = [self._tensor(turn, [leg, (leg,)]) for leg, (_, turn) in self.axes.items()]
        turned = [leg if leg == LABEL else (leg,) for leg in tensor.indices]
        there = tg.bind(tensor, *turns, inverse.rename({i: (i,) for i in self.axes}), output=turned)
        back = tg.bind(tg.Tensor(tensor.data, turned), *turns, output=tensor.indices)
        return lambda array: back(there(array))

    def split(self, tensor: tg.Tensor, behind: Sequence[Any], max_bond: int) -> tg.Split:
        """Drop what changes the samples' scores least, which is not what is least in norm."""
        floor = min(self.alpha / self.total, 1.0)
        roots = {leg: np.sqrt(shares + floor) for leg, (shares, _) in self.axes.items()}
        whiten = [self._tensor(turn * roots[i], [i, (i,)]) for i, (_, turn) in self.axes.items()]
        undo = [self._tensor(self.axes[i][1] / roots[i], [i, (i,)]) for i in behind]
        white, rows = tg.contract(tensor, *whiten), [(leg,) for leg in behind]
        # Directions of weight zero stay, up to the limit, since later steps grow through them.
        kept = tg.factor(white, rows, tg.Truncation(max_bond, spare=max_bond))
        bond = kept.bond
        basis = tg.factor(
            tg.contract(kept.left, *undo, output=(*behind, bond)), behind, tg.linalg.qr
        )
        # The rest is the whitened projection onto what was kept, in the new basis.
        ahead = [leg for leg in tensor.indices if leg not in behind]
        rest = tg.contract(
            basis.right,
            kept.left,
            tensor,
            *[w for w in whiten if w.indices[0] in behind],
            output=(basis.bond, *ahead),
        )
        return tg.Split(basis.left, rest, kept.error, None)

    def _tensor(self, array: np.ndarray, legs: Sequence[Any]) -> tg.Tensor:
        return tg.Tensor(self.backend.from_host(array.astype(self.dtype)), legs)
