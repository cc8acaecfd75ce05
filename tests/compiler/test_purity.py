"""The compiler is a function of its arguments."""

import ast

import numpy as np
import pytest

import tngraph as tg
from tests.oracles import lattice
from tests.processes import ROOT
from tngraph.compiler import flow
from tngraph.compiler.executable import Executable, Target
from tngraph.planner.problem import Problem

HOST = tg.get_backend("numpy")


def test_it_imports_no_clock_thread_or_setting():
    stateful = {"time", "os", "random", "threading", "threads", "blas_threads", "compiled", "cache"}
    for path in ROOT.glob("tngraph/compiler/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [getattr(node, "module", ""), *(alias.name for alias in node.names)]
                assert stateful.isdisjoint(".".join(names).split(".")), path


@pytest.mark.parametrize("tier", ["eager", "fused"])
def test_running_changes_no_instruction(tier):
    network, _ = lattice(4, 3)
    plan, target = network.plan(), Target(HOST, np.dtype(float), tier=tier, threads=2)

    def lowered():
        return vars(Executable(flow.gradients(plan.problem, plan.order.pairs), target, {}).once)

    before = lowered()
    with tg.tier(tier):
        network.gradients(plan)
    assert lowered() == before


def test_an_output_knows_the_sliced_indices_that_it_lacks():
    problem = Problem(inputs=((0,), (0,), (1,), (1,)), output=(), sizes=(4, 4))
    steps = flow.trail(problem, [(0, 1), (2, 3), (4, 5)])
    executable = Executable(steps, Target(HOST, np.dtype(float)), {0: 1, 1: 2})
    idle = dict(zip((value for value, _ in steps.outputs), executable.idle_indices, strict=True))
    assert idle == {4: {1}, 5: {0}, 6: set()}
