import gc
import re
import tracemalloc

import numpy as np
import pytest

import tngraph as tg
from tests.oracles import assert_close, filled, lattice
from tngraph.backends.host import NumpyBackend
from tngraph.runtime.memory import BETWEEN_CALLS


def peak_of(function):
    function()  # to plan and compile, which is not the contraction's memory
    BETWEEN_CALLS.idle.clear()
    gc.collect()
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [float, np.complex64])
@pytest.mark.parametrize("share", [4, 16])
def test_the_limit_holds_and_the_peak_is_predicted(share, dtype):
    network, expected = lattice(7, 7, dtype)
    limit = network.plan(seconds=0).peak_bytes // share
    plan = network.plan(memory=limit, seconds=0.1)
    for tier in ("eager", "fused"):
        with tg.tier(tier):
            result, peak = peak_of(lambda: network.contract(plan))
        assert_close(result, expected)
        assert peak <= limit
    assert plan.peak_bytes <= limit and plan.peak_bytes == pytest.approx(peak, rel=0.2)


def test_the_reverse_pass_keeps_to_the_limit():
    network, _ = lattice(6, 7)
    plan = network.plan(seconds=0.1)
    expected, needed = peak_of(lambda: network.marginals(plan))
    limited = network.plan(path=plan.path, memory=needed // 4)
    found, peak = peak_of(lambda: network.marginals(limited))
    assert peak <= needed // 4
    for index, marginal in expected.items():
        assert_close(found[index], marginal)


def test_what_cannot_fit_is_refused_with_a_limit_that_does():
    network = filled(["ij", "jk", "kl"], "il", dict.fromkeys("ijkl", 12))
    with pytest.raises(tg.TooLargeError, match="smallest limit") as refusal:
        network.contract(memory=1000)
    least = int(re.search(r"is (\d+) bytes", str(refusal.value))[1])
    assert_close(network.contract(memory=least), np.linalg.multi_dot(network.arrays))


def test_a_result_too_large_for_any_machine_is_refused():
    with pytest.raises(tg.TooLargeError, match="result takes"):
        tg.builders.mps(200, 2).contract()
    with pytest.raises(tg.TooLargeError):
        tg.einsum("a,b,c,d", *[np.ones(10**4)] * 4)


def test_years_are_refused():
    import networkx as nx

    network = tg.builders.on_graph(nx.grid_2d_graph(12, 12), 16)
    with pytest.raises(tg.TooLargeError, match="years"):
        network.contract(network.plan(seconds=0.1))


@pytest.mark.slow
def test_the_default_limit_is_what_is_free(monkeypatch):
    network, expected = lattice(7, 8)
    monkeypatch.setattr(NumpyBackend, "free_bytes", lambda _: 20_000_000)
    plan = network.plan(seconds=0.2)
    assert plan.sliced and plan.peak_bytes <= 20_000_000
    assert_close(network.contract(plan), expected)
