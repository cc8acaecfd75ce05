"""Each family is a sequence of rewrites: replayed on the start, they give the result."""

import numpy as np
import pytest

import tngraph as tg
import tngraph.algorithms as ta
from tests.oracles import assert_close, tree_array

pytestmark = pytest.mark.filterwarnings("ignore::tngraph.algorithms.ConvergenceWarning")
RANDOM = np.random.default_rng(0)
BITS = np.cumsum(RANDOM.random((1500, 12)) < 0.3, 1) % 2
X = RANDOM.random((200, 5))
H = tg.models.heisenberg(8)
FAMILIES = {
    "dmrg": lambda: ta.dmrg(H, 6).state,
    "one node": lambda: ta.dmrg(H, 20, "balanced", nodes=1).state,
    "regrouped": lambda: ta.dmrg(H, 8, "random", regroup=True, max_sweeps=4).state,
    "excited": lambda: ta.excited_states(H, 2, 6)[1].state,
    "born": lambda: ta.BornMachine(4, max_sweeps=3).fit(BITS[:, :6]).tree_,
    "adaptive": lambda: (
        ta.AdaptiveTree(4, "random", None, None, True, max_sweeps=3).fit(BITS).tree_
    ),
    "exact": lambda: ta.ExactDMRG(max_sweeps=3).fit(BITS[:, :6]).tree_,
    "classifier": lambda: ta.Classifier(4, max_sweeps=3).fit(X, X[:, 0] > X[:, 3]).tree_,
    "regressor": lambda: ta.Regressor(4, max_sweeps=3).fit(X, X.prod(1)).tree_,
    "cross": lambda: ta.tci(lambda p: 1 / (1 + p.sum(1)), [3] * 6, topology="balanced").tree,
}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_replay_gives_the_result(family):
    with tg.tracing() as tracer:
        result = FAMILIES[family]()
    trace = tracer.of(result)
    updates = [step for step in trace if step.rule == "update"]
    assert len(updates) >= len(result) - 1
    assert all(len(step.old) <= 2 for step in updates)
    replayed = trace.start.apply(*trace)
    assert all(replayed[node] is result[node] for node in result)
    assert (replayed.output, replayed.exponent) == (result.sites, result.exponent)
    assert_close(replayed.contract().data, tree_array(FAMILIES[family]()))
    half = len(trace) // 2
    assert dict(trace[half:].replay()) == dict(replayed)


@pytest.mark.parametrize("family", ["dmrg", "born", "adaptive", "classifier"])
def test_a_sweep_that_truncates_says_so(family):
    with tg.tracing() as tracer:
        result = FAMILIES[family]()
    assert 1e-6 < max(step.error for step in tracer.of(result)) < 1


def test_each_copy_has_its_own_trace():
    start, gate = tg.Tree.random([2] * 5, 2), np.arange(16.0).reshape(4, 4)
    with tg.tracing() as tracer:
        gated, error = start.apply_gate(gate, [1, 4], 1)
        doubled = (start + start).compress()[0]
        for _ in tg.sweep(swept := start.copy(), 0):
            pass
        simple = start.to_network().simplify()
    assert [step.rule for step in tracer.of(gated)] == ["canonical", "gate"]
    assert tracer.of(gated)[-1].error == error > 0
    assert [step.rule for step in tracer.of(doubled)] == ["add", "compress"]
    for result in (gated, doubled, swept, simple):
        assert dict(tracer.of(result).start) == dict(start)
        assert dict(tracer.of(result).replay()) == dict(result)
    with pytest.raises(ValueError, match="while the tracing was on"):
        tracer.of(start.compress()[0])
    with pytest.raises(TypeError, match="state"):
        tracer.of(ta.dmrg(H, 2, max_sweeps=1))
