import itertools
import math
import os
import random
import subprocess
import sys

import cotengra
import networkx as nx
import numpy as np
import opt_einsum
import pytest
from hypothesis import given

import tngraph as tg
from tests.oracles import assert_close, dense, filled, lattice, shapes, values


def regular(tensors, bond=2):
    graph = nx.random_regular_graph(3, tensors, seed=1)
    inputs = [[frozenset(edge) for edge in graph.edges(node)] for node in graph]
    return inputs, [], {index: bond for term in inputs for index in term}


def costs(inputs, output, sizes, path):
    """The multiplications and the largest intermediate, from the definition."""
    terms, flops, largest = list(map(set, inputs)), 0, 0
    terms = [{i for i in t if i in output or sum(i in u for u in terms) > 1} for t in terms]
    for step in path if len(terms) > 1 else []:
        both = set().union(*(terms.pop(at) for at in sorted(step, reverse=True)))
        terms.append(both & set(output).union(*terms))
        flops += math.prod(sizes[index] for index in both)
        largest = max(largest, math.prod(sizes[index] for index in terms[-1]))
    return flops, largest


@given(shapes(5, (2, 3, 7)))
def test_few_tensors_are_planned_exactly(shape):
    steps = [itertools.combinations(range(left), 2) for left in range(len(shape[0]), 1, -1)]
    flops, largest = zip(*(costs(*shape, path) for path in itertools.product(*steps)), strict=True)
    plan = tg.plan(*shape, minimize="flops")
    assert plan.flops == min(flops) == costs(*shape, plan.path)[0]
    assert tg.plan(*shape, minimize="size").largest == min(largest)


def test_hyperedges_that_mislead_greedy_search():
    sizes = {"i": 300, "j": 300, "s": 50, "t": 50, "P": 2000, "Q": 2000}
    inputs = ["iP", "sP", "PQ", "jQ", "tQ", "ti", "sj"]
    assert tg.plan(inputs, "", sizes).flops < 5e8
    assert tg.plan(inputs, "", sizes, "flops").flops < 4.7e8


def test_annealing_beats_greedy_search():
    shape = regular(80)
    plan = tg.plan(*shape, "flops")
    assert plan.flops == costs(*shape, plan.path)[0]
    assert plan.flops < tg.plan(*shape, "flops", path="greedy").flops / 2
    assert tg.plan(*shape, "flops", seconds=0.2).flops <= tg.plan(*shape, "flops", seconds=0).flops


def test_costs_are_exact_integers():
    plan = tg.plan(["ab", "bc", "cd"], "ad", dict.fromkeys("abcd", 10**12 + 1), memory=math.inf)
    assert plan.flops == 2 * (10**12 + 1) ** 3 and "years" in str(plan)


@pytest.mark.slow
def test_plans_repeat_across_processes_and_leave_random_state_alone():
    code = (
        "from tests.planner.test_planner import *; i, o, s = regular(60, 3);"
        "name = {k: str(sorted(k)) for k in s};"
        "i = [[name[x] for x in t] for t in i];"
        "p = tg.plan(i, o, {name[k]: 3 for k in s}, 'flops', '50kB');"
        "print(p.path, p.sliced)"
    )
    printed = {
        subprocess.check_output(
            [sys.executable, "-c", code],
            env={**os.environ, "PYTHONHASHSEED": seed, "TNGRAPH_THREADS": seed},
        )
        for seed in "13"
    }
    assert len(printed) == 1
    before = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    tg.plan(*regular(30), "flops", seconds=1.7)
    assert before == (random.getstate(), np.random.get_state()[1].tolist())  # noqa: NPY002


def test_slices_and_order_are_annealed_together():
    shape = regular(100)
    free = tg.plan(*shape, "flops")
    afterwards = tg.plan(*shape, "flops", path=free.path, largest=free.largest // 32)
    together = tg.plan(*shape, "flops", seconds=1, largest=free.largest // 32)
    assert together.largest <= free.largest // 32 and together.flops < afterwards.flops


@pytest.mark.parametrize(
    "path", ["greedy", "dp", opt_einsum.RandomGreedy(max_repeats=4), cotengra.GreedyOptimizer()]
)
def test_other_optimisers(path):
    network, expected = lattice(3, 2)
    assert_close(network.contract(network.plan(path=path)), expected)


def test_a_sliced_cotengra_tree():
    inputs, output, _, sizes = cotengra.utils.lattice_equation([3, 3], d_min=2)
    tree = cotengra.array_contract_tree(inputs, output, sizes).slice(target_slices=4)
    plan, network = tg.plan(inputs, output, sizes, path=tree), filled(inputs, output, sizes)
    assert plan.slices == tree.nslices
    assert_close(network.contract(plan), dense(network))


def test_a_tree_that_fixes_an_index_is_refused():
    inputs, output, _, sizes = cotengra.utils.lattice_equation([2, 2], d_min=2)
    tree = cotengra.array_contract_tree(inputs, output, sizes)
    tree.remove_ind_(next(iter(tree.size_dict)), project=1)
    with pytest.raises(ValueError, match="select"):
        tg.plan(inputs, output, sizes, path=tree)


@pytest.mark.parametrize("limit", [1, 30, 100])
def test_the_optimizer_keeps_opt_einsums_memory_limit(limit):
    arrays = [values((3, 3, 3), seed=at) for at in range(6)]
    equation = "abc,ade,bfg,dfh,cgi,ehi->"
    options = {"optimize": tg.Optimizer(), "memory_limit": limit}
    assert opt_einsum.contract_path(equation, *arrays, **options)[1].largest_intermediate <= limit
    assert_close(opt_einsum.contract(equation, *arrays, **options), np.einsum(equation, *arrays))


def test_the_optimizer_in_opt_einsum_and_quimb():
    a = values((3, 3))
    assert_close(
        opt_einsum.contract("ij,jk,kl,li", a, a, a, a, optimize=tg.Optimizer()),
        np.trace(a @ a @ a @ a),
    )
    qtn = pytest.importorskip("quimb.tensor")
    network, expected = lattice(4, 2)
    theirs = qtn.TensorNetwork(
        [qtn.Tensor(t.data, list(map(str, t.indices))) for t in network.values()]
    )
    assert_close(theirs.contract(optimize=tg.Optimizer()), expected)
    theirs.exponent = 2.5
    assert_close(tg.io.from_quimb(theirs).contract(), expected * 10**2.5)


def test_the_report():
    plan = tg.plan(
        [["<i>", "j"], "jk", "kl"], ["<i>", "l"], {"<i>": 10, "j": 20, "k": 30, "l": 5}, largest=25
    )
    for part in ("multiplications", "peak memory", "predicted time", "heaviest steps", "slices"):
        assert part in str(plan)
    assert "<i>" not in plan._repr_html_()
