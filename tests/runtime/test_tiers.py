"""Which tier runs, and that a seeded result does not depend on it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tngraph as tg
from tests.oracles import assert_close, lattice, values
from tests.processes import printed, python
from tngraph.runtime import tiers
from tngraph.support.compiled import Readiness

BATCH = values((10_000, 4, 4))


def squares():
    return tg.einsum("bij,bjk->bik", BATCH, BATCH)


@pytest.mark.parametrize("name", ["loop", "eager", "fused"])
def test_a_tier_can_be_forced_and_seen(name):
    network, expected = lattice(2, 3)
    product = tg.bind(*network.values())
    program = network.plan().compile()
    program(*network.arrays)
    with tg.tier(name) as ran:
        results = [
            network.contract().data,
            tg.contract(*network.values()).data,
            product(network.arrays[0]),
        ]
        results += [program(*network.arrays) for _ in range(2)]
    assert ran == [name] * 3 + [name.replace("loop", "eager")] * 2
    assert_close(np.array(results), [expected] * 5)


def test_a_tier_that_does_not_exist_for_a_job_gives_way():
    with tg.tier("fused") as ran:
        tg.einsum("i,i", [1, 2], [3, 4])
    assert ran == ["eager"]
    with pytest.raises(ValueError, match="'fast'"), tg.tier("fast"):
        pass


def test_a_forced_tier_binds_one_thread_and_reaches_into_algorithms():
    def elsewhere():
        with tg.tier() as ran:
            tg.einsum("i,i", [1.0], [2.0])
        return ran

    with tg.tier("fused") as ran, ThreadPoolExecutor(1) as pool:
        assert pool.submit(elsewhere).result() == ["loop"] and not ran
        tg.algorithms.dmrg(tg.models.heisenberg(4))
    assert set(ran) == {"fused"}


@pytest.mark.slow
def test_a_repeated_job_climbs_the_tiers_the_same_way_after_any_work():
    small = values((6, 6))

    @tg.repeatable()
    def climb():
        with tg.tier() as ran:
            for _ in range(100):
                tg.einsum("ij,jk,kl", small, small, small)
            while ran[-1] != "fused":
                squares()
        return ran

    first = climb()
    assert list(dict.fromkeys(first)) == ["loop", "eager", "fused"]
    assert climb() == first


@given(
    st.floats(1e-6, 1), st.floats(0, 1), st.integers(1, 10**4), st.integers(0, 500), st.booleans()
)
def test_a_job_of_under_a_second_never_compiles(seconds, share, calls, expected, one_core):
    each = seconds / calls
    figures = tiers.Figures(each, share * each, 5, one_core, calls, expected, lost_seconds=seconds)
    assert tiers.readiness_to_fuse(figures) != Readiness.UNCOMPILED
    assert tiers.readiness_to_anneal(seconds, False) != Readiness.UNCOMPILED


def test_small_jobs_on_a_new_machine_do_not_even_import_numba(tmp_path):
    code = """
        import sys, numpy as np, tngraph as tg
        from tests.oracles import lattice
        network, batch = lattice(7, 5)[0], np.ones((20_000, 4, 4))
        network.contract(), network.marginals(memory="50MB"), network.max_product()
        network.contract(network.plan(memory="5MB"))
        sizes = {"b": 20_000, "i": 4, "j": 4, "k": 4}
        tg.plan(["bij", "bjk"], "bik", sizes).compile()(batch, batch)
        tg.algorithms.dmrg(tg.models.heisenberg(12))
        print("numba" in sys.modules)
    """
    assert printed(code, NUMBA_CACHE_DIR=str(tmp_path)) == "False"


def test_without_numbas_compiler_all_runs_eagerly():
    code = """
        import tngraph as tg
        from tests.oracles import assert_close, lattice
        network, expected = lattice(5, 3)
        with tg.tier("fused") as ran:
            assert_close(network.contract(network.plan("flops", seconds=0.1)), expected)
        print(ran)
    """
    done = python(code, NUMBA_DISABLE_JIT="1")
    assert (done.stdout.strip(), done.stderr) == ("['eager']", "")


SEEDED = """
    import hashlib, numpy as np, tngraph as tg
    from tngraph.algorithms import *

    def results():
        random = np.random.default_rng(5)
        bits, table = np.cumsum(random.random((1500, 12)) < 0.2, 1) % 2, random.random((400, 6))
        words = ["".join(random.choice(list("ab"), n)) for n in random.integers(1, 7, 200)]
        trees = [
            dmrg(tg.models.heisenberg(14), 24, seed=3).state,
            tci(lambda points: 1 / (1 + points.sum(1)), [4] * 8, seed=3).tree,
            AdaptiveTree(max_sweeps=4, random_state=3).fit(bits).tree_,
            BornMachine(max_sweeps=3, random_state=3).fit(bits).tree_,
            Regressor(max_sweeps=2, random_state=3).fit(table, table.prod(1)).tree_,
            Classifier(solver="descent", max_sweeps=2).fit(table, table.sum(1) > 3).tree_,
            tg.Tree.random([3] * 9, 5, "random", seed=3),
        ]
        arrays = [tensor.data for tree in trees for tensor in tree.tensors]
        arrays.append(trees[0].to(dtype="f").sample(5000, seed=3))
        arrays.append(UniformBornMachine(max_sweeps=3).fit(words).history_[-1]["loss"])
        return hashlib.sha256(b"".join(np.asarray(a).tobytes() for a in arrays)).hexdigest()
"""


@pytest.mark.slow
def test_a_seed_gives_the_same_bits_on_a_new_machine_and_after_other_work(tmp_path):
    fresh = printed(SEEDED + "\n    print(results())", NUMBA_CACHE_DIR=str(tmp_path))
    other_work = """
    for dtype in "df":
        with tg.tier("fused"):
            tg.einsum("i,i", *np.ones((2, 3), dtype))
    dmrg(tg.models.heisenberg(14), 24, seed=4)
    print(results(), results())
    """
    assert printed(SEEDED + other_work, PYTHONHASHSEED="7").split() == [fresh] * 2
