"""The networks that are timed: published ones where their files are at hand, and generated ones."""

import itertools
import json
import re
from typing import NamedTuple

import networkx as nx
import numpy as np
import opt_einsum

import tngraph as tg


class Case(NamedTuple):
    name: str
    inputs: list
    output: list
    sizes: dict
    path: list | None = None

    @property
    def shapes(self):
        return self.inputs, self.output, self.sizes

    @property
    def symbols(self):
        """As the peers want them."""
        letter = opt_einsum.get_symbol
        *inputs, output = (tuple(map(letter, term)) for term in (*self.inputs, self.output))
        return inputs, output, {letter(index): size for index, size in self.sizes.items()}

    @property
    def equation(self):
        inputs, output, _ = self.symbols
        return ",".join(map("".join, inputs)) + "->" + "".join(output)

    def arrays(self, dtype=float):
        """Positive entries, so that results can be compared, scaled to a result near 1."""
        random, seen, arrays = np.random.default_rng(0), set(self.output), []
        for term in self.inputs:
            summed = np.prod([self.sizes[index] for index in set(term) - seen], dtype=float)
            seen.update(term)
            array = random.uniform(0.5, 1.5, [self.sizes[index] for index in term]) / summed
            arrays.append(np.asarray(array, dtype))
        return arrays

    def network(self):
        return tg.Network(list(map(tg.Tensor, self.arrays(), self.inputs)), self.output)


def of(name, network):
    problem = network.numbered[0]
    return Case(
        name, list(map(list, problem.inputs)), list(problem.output), dict(enumerate(problem.sizes))
    )


def on_graph(name, graph, bond):
    return of(name, tg.builders.on_graph(graph, bond))


def lattice(side, bond):
    return on_graph(f"lattice {side}x{side}, bond {bond}", nx.grid_2d_graph(side, side), bond)


def regular(tensors, bond):
    return on_graph(
        f"3-regular {tensors}, bond {bond}", nx.random_regular_graph(3, tensors, 7), bond
    )


def norm(name, ket):
    return of(name, ket.bra() @ ket)


def markov(variables, degree, states):
    edges = nx.random_regular_graph(degree, variables, 3).edges
    return Case(
        f"Markov field {variables}",
        list(map(list, edges)),
        [],
        dict.fromkeys(range(variables), states),
    )


def batch(sites, bond, samples):
    """An MPS's value on each of many product states."""
    cores = [[at, sites + 1 + at, at + 1] for at in range(sites)]
    sample = 2 * sites + 1
    sizes = dict(enumerate([1, *[bond] * (sites - 1), 1, *[3] * sites, samples]))
    return Case(
        f"MPS on {samples} samples", cores + [[sample, s] for _, s, _ in cores], [sample], sizes
    )


def circuit(rows, columns, depth):
    """An amplitude of two-qubit gates on a grid."""
    fresh = itertools.count()
    wires = {qubit: next(fresh) for qubit in itertools.product(range(rows), range(columns))}
    inputs = [[wire] for wire in wires.values()]
    for layer in range(depth):
        axis, parity = layer % 2, layer // 2 % 2
        for qubit in list(wires):
            pair = qubit, (qubit[0] + 1 - axis, qubit[1] + axis)
            if sum(qubit) % 2 == parity and pair[1] in wires:
                before = [wires[q] for q in pair]
                wires.update({q: next(fresh) for q in pair})
                inputs.append(before + [wires[q] for q in pair])
    inputs += [[wire] for wire in wires.values()]
    return Case(
        f"circuit {rows}x{columns}, depth {depth}", inputs, [], dict.fromkeys(range(next(fresh)), 2)
    )


def runnable():
    return [
        lattice(8, 5),
        regular(120, 2),
        norm("MERA norm 32", tg.builders.mera(32, 4)),
        markov(60, 4, 3),
        batch(30, 12, 20_000),
        circuit(5, 5, 12),
    ]


def published(options, with_path):
    """From JSON files with `inputs`, `output`, `sizes` and perhaps `path`."""
    cases = []
    for file in [] if options.quick else sorted((options.data / "networks").glob("*.json")):
        path = json.loads(file.read_bytes()).get("path")
        if bool(path) == with_path:
            cases.append(
                Case(file.stem, *tg.io.read_cotengra(file), path and list(map(tuple, path)))
            )
    return sorted(cases, key=lambda case: len(case.inputs))


def chosen(options, cases):
    found = [case for case in cases if re.search(options.only, case.name)]
    return found[:1] if options.quick else found
