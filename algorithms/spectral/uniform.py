"""A uniform matrix product state: a weighted automaton, or a linear second-order RNN."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import tngraph as tg
from tngraph.algorithms.autograd import refuse_gradients
from tngraph.algorithms.saving import Saved
from tngraph.algorithms.spectral import columns, matching, recovery, strings
from tngraph.algorithms.spectral.chances import Chances
from tngraph.algorithms.spectral.expressions import Expression, text_of
from tngraph.algorithms.spectral.trie import Trie, string_cell

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def _with_outputs(vector: Any, leg: str) -> tg.Tensor:
    """A vector that may have a second axis."""
    axes = np.ndim(vector) if isinstance(vector, list) else vector.ndim
    return tg.Tensor(vector, [leg, "output"][: max(axes, 1)])


class UniformMPS(Saved):
    """The value of a string is start @ core[:, s1] @ core[:, s2] ... @ final.

    `core` has the axes (state, symbol, next state), and `final` may have a second, of outputs.
    `alphabet` names the symbols, which by default are 0, 1, 2 and so on.
    """

    def __init__(self, start: Any, core: Any, final: Any, alphabet: Iterable[Any] | None = None):
        parts = {"start": tg.Tensor(start, "b"), "core": tg.Tensor(core, "b symbol b")}
        network = recovery.checked({**parts, "final": _with_outputs(final, "b")})
        self.backend, (self.start, self.core, self.final) = network.backend, network.arrays
        self.rank, self.alphabet = len(self.start), strings.named(alphabet, self.core.shape[1])
        matrices = tg.Tensor(self.core, "a s b").transpose("s a b").data
        # A copy is faster to multiply by, but only a view follows an optimiser's steps.
        trained = self.backend.tracks_gradient(self.core)
        self.matrices = matrices if trained else self.backend.copy(matrices)

    def __repr__(self) -> str:
        return f"UniformMPS of {self.rank} states and {len(self.alphabet)} symbols"

    @classmethod
    def from_hmm(
        cls, start: Any, transitions: Any, emissions: Any, stop: Any = None, alphabet: Any = None
    ) -> "UniformMPS":
        """Each state emits, then moves. With `stop`, the chance of ending before each emission,
        values are the probabilities of whole strings; without it, of beginnings."""
        moves, emits = np.asarray(transitions, float), np.asarray(emissions, float)
        final = np.ones(len(moves)) * (1 if stop is None else np.asarray(stop))
        emits = emits if stop is None else emits * (1 - final)[:, None]
        return cls(start, emits[:, :, None] * moves[:, None], final, alphabet)

    @classmethod
    def from_hankel(
        cls,
        block: Any,
        shifted: Any,
        row: Any,
        column: Any,
        rank: int | None = None,
        alphabet: Any = None,
    ) -> "UniformMPS":
        """From block[u, v] = f(uv), shifted[u, s, v] = f(usv), row[v] = f(v), column[u] = f(u)."""
        left, right = recovery.inverse_factors(tg.Tensor(block, "u v"), "u", rank)
        ends = _with_outputs(column, "u")
        return cls(
            tg.contract(tg.Tensor(row, "v"), right).data,
            tg.contract(left, tg.Tensor(shifted, "u s v"), right, output="a s b").data,
            tg.contract(left, ends, output=("a", *ends.indices[1:])).data,
            alphabet,
        )

    @classmethod
    def from_mps(
        cls,
        single: tg.Tree,
        double: tg.Tree,
        longer: tg.Tree,
        rank: int | None = None,
        alphabet: Any = None,
    ) -> "UniformMPS":
        """From a function's values at the lengths l, 2l and 2l + 1, with no dense tensor.

        Each may have a last site of outputs. For a Born machine give the signed amplitudes: if
        each was normalised alone, the distribution at every length is still right.
        """
        half = len(double.sites) - len(single.sites)
        counts = [len(t.sites) for t in (single, double, longer)]
        outputs = ["output"] * (counts[0] - half)
        if half < 1 or counts[0] - half not in (0, 1) or counts[2] != counts[1] + 1:
            raise ValueError(f"the trees have {counts} sites, not l, 2l and 2l + 1")
        left, right = recovery.halves(double, half, rank)
        first, second = list(left.output[1:]), list(right.output[1:])
        return cls(
            recovery.overlap(single, second, right),
            recovery.overlap(longer, [*first, "symbol", *second], left, right, middle=["symbol"]),
            recovery.overlap(single, first + outputs, left, middle=outputs),
            alphabet,
        )

    # Values

    def cell(self) -> tg.Cell:
        """What takes a state and a symbol to the next state, for a `Dag`."""
        return string_cell(self.matrices)

    def evaluate(self, batch: Iterable[Any]) -> np.ndarray:
        """Of each string, or of each sequence of vectors: an array of (length, symbols)."""
        return recovery.unscaled(*self.log_evaluate(batch))

    @tg.serial_blas
    def log_evaluate(self, batch: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
        """The same as values and the logarithms of their scales, which never underflow."""
        batch = batch if isinstance(batch, str) else list(columns.strings_in(batch))
        if any(getattr(sequence, "ndim", 1) == 2 for sequence in batch):
            return self._on_vectors(batch)
        values, logs = [], []
        for trie, states in self._runs(batch):
            values.append(self._host(states.vectors @ self.final)[trie.ends])
            logs.append(trie.log_scales(states)[trie.ends])
        return np.concatenate(values), np.concatenate(logs)

    def _runs(self, batch: Any, noise: float = 0.0) -> Iterator[tuple[Trie, tg.States]]:
        self._refuse_gradients()
        tries: Iterable[Trie] = [batch]
        if not isinstance(batch, Trie):
            encoded, width = strings.encode(batch, self.alphabet), self.rank + len(self.alphabet)
            tries = (trie for _, trie in Trie.parts(encoded, width))
        cell = self.cell()
        return ((trie, trie.forward(cell, self.start[None], noise)) for trie in tries)

    def _on_vectors(self, batch: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        self._refuse_gradients()
        refuse_gradients("the inputs of a UniformMPS", *batch)
        arrays = [tg.backend_of(sequence).to_host(sequence) for sequence in batch]
        for at, array in enumerate(arrays):
            if array.shape[1:] != (len(self.alphabet),):
                raise ValueError(
                    f"sequence {at} has the shape {array.shape}, not (length, {len(self.alphabet)})"
                )
        lengths, flat = np.array(list(map(len, arrays))), np.concatenate(arrays)
        order, backend = np.argsort(-lengths, kind="stable"), self.backend
        dtype = np.result_type(flat, backend.dtype(self.core))
        starts = (lengths.cumsum() - lengths)[order]
        states = backend.zeros((self.rank, len(arrays)), dtype) + self.start[:, None]
        logs, core = backend.zeros([len(arrays)], np.dtype(float)), tg.Tensor(self.core, "a s b")
        longer = len(lengths) - np.bincount(lengths).cumsum()[:-1]
        for step, count in enumerate(longer.tolist()):
            inputs = backend.from_host(flat[starts[:count] + step].T)
            given = (
                tg.Vectors(tg.Tensor(x, (i, tg.SAMPLE)))
                for x, i in ((states[:, :count], "a"), (inputs, "s"))
            )
            moved = tg.join(core, list(given), "b")
            states[:, :count] = moved.tensor.data
            logs[:count] += moved.log_scale
        back = np.argsort(order)
        return self._host(states.T @ backend.cast(self.final, dtype))[back], self._host(logs)[back]

    # As a distribution over strings

    def total(self) -> Any:
        """The sum of the values of all strings."""
        if abs(np.linalg.eigvals(self._host(self.core.sum(1)))).max() >= 1 - 1e-12:
            raise ValueError("the sum over all strings diverges: the spectral radius is at least 1")
        return self._host(self.start @ self.futures())[()]

    def prefix_probabilities(self, prefixes: Iterable[Any]) -> np.ndarray:
        """For each, the share of the total that lies on strings which begin with it."""
        futures = self.futures() * (1 / self.total().item())
        return UniformMPS(self.start, self.core, futures, self.alphabet).evaluate(prefixes)

    @tg.serial_blas
    def next_probabilities(self, prefixes: Iterable[Any], floor: float = 0.0) -> np.ndarray:
        """For each, the chances of each next symbol, and last of the end.

        Negative weights count as zero, and the share `floor` is spread evenly.
        """
        chances = Chances(self, floor)
        runs = self._runs(prefixes, chances.noise)
        return np.concatenate([chances(states.vectors)[trie.ends] for trie, states in runs])

    @tg.serial_blas
    def log_probabilities(self, batch: Iterable[Any] | Trie, floor: float = 0.0) -> np.ndarray:
        """Of whole strings, as products of `next_probabilities`, so they sum to 1."""
        reader, found = Chances(self, floor), []
        for trie, states in self._runs(batch, reader.noise):
            chances = reader(states.vectors)
            with np.errstate(divide="ignore"):
                steps = np.r_[0, np.log(chances[trie.inputs[0], trie.symbols])]
                found.append(trie.sum_below(steps)[trie.ends] + np.log(chances[trie.ends, -1]))
        return np.concatenate(found)

    @tg.serial_blas
    def sample(self, count: int, seed: Any = None, floor: float = 0.0) -> list[Any]:
        """Strings drawn by `next_probabilities`."""
        if not floor:
            self.total()  # which refuses what would never end
        chances, longest = Chances(self, floor), matching.longest_sample(self)
        drawn = matching.drawn(
            self, count, seed, lambda vectors, _: chances(vectors), None, longest, chances.noise
        )
        return strings.decode(drawn, self.alphabet)

    @tg.serial_blas
    def sample_matching(self, pattern: Expression, count: int, seed: Any = None) -> list[str]:
        """Strings that match a regular expression, drawn exactly by their squared values."""
        self._refuse_gradients()
        return strings.decode(matching.sample(self, text_of(pattern), count, seed), self.alphabet)

    def futures(self) -> tg.Array:
        """From each state, the sum over all strings."""
        leak = np.eye(self.rank) - self._host(self.core.sum(1))
        return self.backend.from_host(np.linalg.lstsq(leak, self._host(self.final), 1e-14)[0])

    # Other forms

    def minimised(self, tol: float = 1e-10) -> "UniformMPS":
        """The same function with the fewest states."""
        self._refuse_gradients()
        start, final = tg.Tensor(self.start, "a"), _with_outputs(self.final, "a")
        core = tg.Tensor(self.core, "a s b")
        for _ in range(2):  # what the start reaches; then, turned round, what reaches the end
            basis = recovery.reachable(start, core, tol)
            inverse = basis.conj()
            core = tg.contract(basis, core, inverse.rename({"a": "b", "n": "m"}), output="m s n")
            core = core.rename({"m": "a", "n": "b"})
            start, final = tg.contract(basis, final), tg.contract(inverse, start)
            start, final = start.rename({"n": "a"}), final.rename({"n": "a"})
        return UniformMPS(start.data, core.data, final.data, self.alphabet)

    def unroll(self, length: int) -> tg.Network:
        """At one length, with the open indices 0, 1, 2 and so on, then perhaps "output"."""
        bonds = [("bond", at) for at in range(length + 1)]
        outputs = ["output"] * (self.final.ndim - 1)
        cores: dict[Any, Any] = {
            at: tg.Tensor(self.core, (bonds[at], at, bonds[at + 1])) for at in range(length)
        }
        start, final = tg.Tensor(self.start, bonds[:1]), tg.Tensor(self.final, bonds[-1:] + outputs)
        return tg.Network({"start": start, **cores, "final": final}, [*range(length), *outputs])

    def to_tree(self, length: int) -> tg.Tree:
        """The same as a chain."""
        if length < 1:
            raise ValueError(f"a tree needs at least one site, not {length}")
        network = self.unroll(length)
        network = network.rename({("bond", at): tg.Bond() for at in range(length + 1)})
        network = network.apply(tg.fuse(network, 0, "start"))
        network = network.apply(tg.fuse(network, length - 1, "final"))
        return tg.Tree([network[at] for at in range(length)], network.output, 0, network.exponent)

    def to(self, backend: Any) -> "UniformMPS":
        target = tg.get_backend(backend or self.backend)
        start, core, final = (target.from_host(self._host(array)) for array in self._arrays)
        return UniformMPS(start, core, final, self.alphabet)

    def draw(self, axes: "Axes | None" = None, length: int = 4) -> "Figure":
        return self.unroll(length).draw(axes)

    def _fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("start", "core", "final", "alphabet")}

    @property
    def _arrays(self) -> Sequence[tg.Array]:
        return self.start, self.core, self.final

    def _host(self, array: tg.Array) -> np.ndarray:
        self._refuse_gradients()
        return self.backend.to_host(array)

    def _refuse_gradients(self) -> None:
        refuse_gradients("a UniformMPS, except through unroll() and to_tree()", *self._arrays)
