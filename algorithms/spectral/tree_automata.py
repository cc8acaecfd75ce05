"""Weighted automata on binary trees with labelled leaves."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

import tngraph as tg
from tngraph.algorithms.autograd import refuse_gradients
from tngraph.algorithms.saving import Saved
from tngraph.algorithms.spectral import recovery, strings
from tngraph.algorithms.spectral.forest import Forest

_MOST_LEAVES = 1_000_000  # of a sampled tree


class TreeAutomaton(Saved):
    """A leaf's state is its row of `leaves`, a pair's is core[:, j, k] left[j] right[k], and a
    tree's value is `root` times its state. A tree is a token, or a pair of trees."""

    def __init__(self, root: Any, core: Any, leaves: Any, alphabet: Iterable[Any] | None = None):
        parts = {"root": tg.Tensor(root, "i"), "core": tg.Tensor(core, "i i i")}
        network = recovery.checked({**parts, "leaves": tg.Tensor(leaves, "symbol i")})
        self.backend, (self.root, self.core, self.leaves) = network.backend, network.arrays
        self.rank, self.alphabet = len(self.root), strings.named(alphabet, len(self.leaves))

    def __repr__(self) -> str:
        return f"TreeAutomaton of {self.rank} states and {len(self.alphabet)} symbols"

    @classmethod
    def from_grammar(cls, rules: Mapping[Any, Mapping[Any, float]], start: Any) -> "TreeAutomaton":
        """From {"S": {("S", "A"): 0.3, "a": 0.7}, ...}: a side is a pair of states or a token."""
        states = list(rules)
        sides = [side for own in rules.values() for side in own]
        for name in (start, *(n for side in sides if isinstance(side, tuple) for n in side)):
            if name not in rules:
                raise ValueError(f"the state {name!r} has no rules")
        alphabet = strings.alphabet_of(side for side in sides if not isinstance(side, tuple))
        core, leaves = np.zeros([len(states)] * 3), np.zeros((len(alphabet), len(states)))
        for at, own in enumerate(rules.values()):
            for side, weight in own.items():
                if not isinstance(side, tuple):
                    leaves[alphabet.index(side), at] = weight
                elif len(side) == 2:
                    core[at, states.index(side[0]), states.index(side[1])] = weight
                else:
                    raise ValueError(f"the side {side!r} is neither a token nor a pair of states")
        return cls(np.eye(len(states))[states.index(start)], core, leaves, alphabet)

    @classmethod
    def from_hankel(
        cls,
        block: Any,
        pairs: Any,
        leaves: Any,
        row: Any,
        rank: int | None = None,
        alphabet: Any = None,
    ) -> "TreeAutomaton":
        """From values for contexts c and trees t, u: block[c, t] = f(c[t]), pairs[c, t, u] =
        f(c[(t, u)]), leaves[c, symbol] = f(c[symbol]) and row[t] = f(t)."""
        left, right = recovery.inverse_factors(tg.Tensor(block, "c t"), "c", rank)
        other = right.rename({"t": "u", "b": "k"})
        return cls(
            tg.contract(tg.Tensor(row, "t"), right).data,
            tg.contract(left, tg.Tensor(pairs, "c t u"), right, other, output="a b k").data,
            tg.contract(left, tg.Tensor(leaves, "c symbol"), output="symbol a").data,
            alphabet,
        )

    @classmethod
    def from_trees(
        cls,
        block: tg.Tree,
        pairs: tg.Tree,
        leaves: tg.Tree,
        row: tg.Tree,
        rank: int | None = None,
        alphabet: Any = None,
    ) -> "TreeAutomaton":
        """The same from tree networks over all the labels of one context's shape and one tree's,
        with no dense tensor. Each lists the context's sites first."""
        outer, inner = len(leaves.sites) - 1, len(row.sites)
        if (len(block.sites), len(pairs.sites)) != (outer + inner, outer + 2 * inner) or not outer:
            raise ValueError(
                f"the trees do not fit a context of {outer} leaves and a tree of {inner}"
            )
        left, right = recovery.halves(block, outer, rank)
        other = right.rename({index: ("other", index) for index in right.output})
        context, first, second = (half.output[1:] for half in (left, right, other))
        return cls(
            recovery.overlap(row, first, right),
            recovery.overlap(pairs, [*context, *first, *second], left, right, other),
            recovery.overlap(leaves, [*context, "symbol"], left, middle=["symbol"]).T,
            alphabet,
        )

    def evaluate(self, trees: Iterable[Any]) -> np.ndarray:
        return recovery.unscaled(*self.log_evaluate(trees))

    def log_evaluate(self, trees: Iterable[Any] | Forest) -> tuple[np.ndarray, np.ndarray]:
        """The values and the logarithms of their scales, which never underflow."""
        forest = trees if isinstance(trees, Forest) else Forest(trees, self.alphabet)
        states = self.states(forest)
        values = self.backend.to_host(states.vectors @ self.root)
        return values[forest.roots], forest.dag.log_scales(states)[forest.roots]

    def cell(self) -> tg.Cell:
        """What joins two states, for a `Dag`."""
        return tg.Cell(tg.Tensor(self.core, "i j k"), inputs=["j", "k"], output="i")

    def states(self, forest: Forest) -> tg.States:
        """Each node's state, and what it was divided by after its children's were joined."""
        self._refuse_gradients()
        leaves = self.leaves[self.backend.from_host(forest.symbols.astype(int))]
        return forest.dag.forward(self.cell(), leaves)

    def inside(self, string: Any) -> float:
        """The sum of the values of all the trees whose leaves spell the string."""
        return recovery.unscaled(*self.log_inside(string)).item()  # type: ignore[no-any-return]

    def log_inside(self, string: Any) -> tuple[np.ndarray, np.ndarray]:
        """The same as a value and the logarithm of its scale."""
        self._refuse_gradients()
        symbols, backend = strings.numbered(string, self.alphabet).astype(int), self.backend
        if not (size := len(symbols)):
            return np.zeros(()), np.zeros(())
        # Spans of each length, by where they begin and by where they end.
        begins, ends = (
            backend.zeros((size, size, self.rank), backend.dtype(self.core)) for _ in "be"
        )
        begins[0] = ends[0] = self.leaves[backend.from_host(symbols)]
        (first, last), core = np.zeros((2, size, size)), tg.Tensor(self.core, "i j k")
        for span in range(1, size):
            count, down = size - span, backend.from_host(np.arange(span)[::-1].copy())
            logs = first[:span, :count] + last[:span, span:][::-1]
            parts = (
                tg.Tensor(backend.from_host(np.exp(logs - (top := logs.max(0)))), "cut at"),
                tg.Tensor(begins[:span, :count], "cut at j"),
                tg.Tensor(ends[:, span:][down], "cut at k"),
            )
            joined = tg.contract(core, *parts, output="at i").data
            norms = abs(joined).sum(1) + 1e-300
            begins[span, :count] = ends[span, span:] = joined / norms[:, None]
            first[span, :count] = last[span, span:] = top + np.log(backend.to_host(norms))
        return backend.to_host(begins[-1, 0] @ self.root), first[-1, 0]

    def total(self) -> Any:
        """The sum of the values of all finite trees."""
        self._refuse_gradients()
        return self.backend.to_host(self.root) @ self._masses()

    def _masses(self) -> np.ndarray:
        """The least solution of z = leaves + core(z, z), by Newton's method from zero."""
        core, leaves = self.backend.to_host(self.core), self.backend.to_host(self.leaves).sum(0)
        masses = np.zeros_like(leaves)
        for _ in range(100):
            slope, excess = core @ masses + masses @ core, leaves + core @ masses @ masses - masses
            if abs(np.linalg.eigvals(slope)).max() > 1 + 1e-6:
                break
            if abs(excess).max() <= 1e-14 * abs(masses).max():
                return np.asarray(masses)
            masses = masses + np.linalg.lstsq(np.eye(self.rank) - slope, excess)[0]
        raise ValueError("the sum over all trees diverges")

    def sample(self, count: int, seed: Any = None) -> list[Any]:
        """Finite trees, in proportion to their values. The weights must be >= 0."""
        self._refuse_gradients()
        root, core, leaves = map(self.backend.to_host, (self.root, self.core, self.leaves))
        if core.dtype.kind == "c" or min(root.min(), core.min(), leaves.min()) < 0:
            raise ValueError("only an automaton whose weights are >= 0 can be sampled")
        masses, random = self._masses().clip(0), np.random.default_rng(seed)
        if not root @ masses > 0:
            raise ValueError("no tree has any weight")
        sums = np.c_[leaves.T, (core * np.outer(masses, masses)).reshape(self.rank, -1)].cumsum(1)
        states = random.choice(self.rank, count, p=root * masses / (root @ masses))
        generations, nodes = list[np.ndarray](), 0
        while len(states):
            if (nodes := nodes + len(states)) > 2 * _MOST_LEAVES + 1000 * count:
                raise ValueError(f"the trees passed {nodes:,} nodes: the grammar is near critical")
            sides, cuts = np.zeros(len(states), int), random.random(len(states)) * sums[states, -1]
            for state in np.unique(states):
                sides[states == state] = sums[state].searchsorted(cuts[states == state], "right")
            generations.append(sides := sides - len(leaves))
            states = np.stack(np.divmod(sides[sides >= 0], self.rank), 1).ravel()
        trees: list[Any] = []
        for sides in reversed(generations):
            below = iter(trees)
            trees = [
                self.alphabet[s] if s < 0 else (next(below), next(below)) for s in sides.tolist()
            ]
        return trees

    def to(self, backend: Any) -> "TreeAutomaton":
        self._refuse_gradients()
        arrays = map(self.backend.to_host, (self.root, self.core, self.leaves))
        root, core, leaves = map(tg.get_backend(backend).from_host, arrays)
        return TreeAutomaton(root, core, leaves, self.alphabet)

    def _refuse_gradients(self) -> None:
        refuse_gradients("a TreeAutomaton", self.root, self.core, self.leaves)

    def _fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("root", "core", "leaves", "alphabet")}
