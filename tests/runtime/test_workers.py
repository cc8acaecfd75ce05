import gc
import math
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tngraph as tg
from tests.oracles import assert_close, dense, lattice
from tests.pools import CopyingPool
from tngraph.runtime import executors, workers
from tngraph.runtime.slices import Slices
from tngraph.runtime.totals import Totals


@pytest.fixture(scope="module")
def job():
    network, expected = lattice(5, 4)
    plan = tg.plan(*network.plan().shapes, seconds=0, largest=64)
    assert plan.slices >= 64
    return network, plan, expected


@pytest.mark.slow
@pytest.mark.parametrize("method", ["thread", "fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("tier", ["eager", "fused"])
def test_executors_give_the_same_bits(job, method, tier, request):
    request.getfixturevalue(tier)
    network, plan, expected = job
    alone = network.contract(plan)
    assert_close(alone, expected)
    threads = method == "thread"
    with (
        ThreadPoolExecutor(3)
        if threads
        else ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool
    ):
        assert network.contract(plan, executor=pool).item() == alone.item()
        marginals = network.marginals(plan, executor=pool)
    for index, marginal in network.marginals().items():
        assert_close(marginals[index], marginal)


def test_inputs_are_sent_once_to_a_worker_and_dropped_at_the_end(job):
    with CopyingPool() as pool:
        job[0].contract(job[1], executor=pool)
    parcels = sum(isinstance(task[-1], workers.Parcel) for task in pool.tasks)
    assert parcels == 1 < len(pool.tasks) and not workers._latest


def test_a_sliced_index_that_the_gradient_does_not_read(eager):
    network = tg.Network([tg.Tensor(np.ones((4, 3)), "summed kept")], "kept")
    plan = tg.plan(*network.plan().shapes)
    order = plan.order._replace(widths={0: 1, 1: 1})
    sliced = tg.Plan(plan.problem, plan.labels, order, None, plan.dtype)
    with CopyingPool() as pool:
        found = network.gradients(sliced, cotangent=np.arange(3.0), executor=pool)
    assert_close(found[0], np.tile(np.arange(3.0), (4, 1)))


def test_an_unsliced_job_is_shared_out():
    network, expected = lattice(7, 8)
    with ThreadPoolExecutor(2) as pool:
        assert_close(network.contract(executor=pool), expected)
        assert pool._threads


@pytest.mark.slow
def test_dask_with_a_worker_killed_midway(job, monkeypatch):
    distributed = pytest.importorskip("distributed")
    network, plan, _ = job
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        distributed.LocalCluster(host="127.0.0.1", **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        whole = network.contract(plan, executor=client).item()
        victims, add = list(client.run(os.getpid).values())[:1], Totals.add

        def add_and_kill(totals, piece):
            if totals.done == 5:
                os.kill(victims.pop(), signal.SIGKILL)
            add(totals, piece)

        monkeypatch.setattr(Totals, "add", add_and_kill)
        assert network.contract(plan, executor=client).item() == whole and not victims
    assert whole == pytest.approx(job[2])


def _parcels_alive():
    gc.collect()
    return sum(isinstance(thing, workers.Parcel) for thing in gc.get_objects())


def test_a_dask_cluster_that_starts_empty_is_sized_by_its_workers_and_left_clean(job):
    distributed = pytest.importorskip("distributed")
    network, plan, expected = job
    options = {"n_workers": 0, "threads_per_worker": 2, "memory_limit": "1GB"}
    with (
        distributed.LocalCluster(host="127.0.0.1", dashboard_address=None, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        cluster.adapt(maximum=1, interval="100ms", wait_count=1000)
        assert workers._window(client, task_bytes=8, memory=1e6) > 3
        assert executors.memory_each(client, tg.get_backend("numpy")) == 0.25e9
        assert_close(network.contract(plan, executor=client), expected)
        deadline = time.monotonic() + 30
        while any(client.run(_parcels_alive).values()):
            assert time.monotonic() < deadline
            time.sleep(0.05)


def count_slices(monkeypatch, interrupt_at=None):
    """The numbers of the slices that are run."""
    numbers, piece = [], Slices.piece

    def counted(slices, number):
        if number == interrupt_at:
            raise KeyboardInterrupt
        numbers.append(number)
        return piece(slices, number)

    monkeypatch.setattr(Slices, "piece", counted)
    return numbers


@pytest.mark.parametrize(("before", "after"), [("eager", "fused"), ("fused", "eager")])
def test_a_run_resumes_on_the_tier_that_began_it(job, tmp_path, before, after):
    network, plan, _ = job
    with tg.tier(before):
        whole = network.contract(plan, checkpoint=tmp_path / "whole").item()
        with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
            count_slices(patch, interrupt_at=20)
            network.contract(plan, checkpoint=tmp_path / "run")
    with tg.tier(after) as ran:
        assert network.contract(checkpoint=tmp_path / "run").item() == whole
    assert ran == [before]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_checkpoint_of_large_integers(tmp_path, sign):
    network = tg.Network([tg.Tensor([sign * 2**30 + 1, 3], "i")] * 2, ())
    for _ in range(2):
        assert network.contract(checkpoint=tmp_path / "run").item() == (sign * 2**30 + 1) ** 2 + 9
    value, log_scale = network.contract_scaled(checkpoint=tmp_path / "run")
    assert value.item() * math.exp(log_scale) == pytest.approx(2.0**60)


def test_a_checkpoint_of_version_1_resumes(tmp_path, monkeypatch):
    folder = Path(__file__).parents[1] / "data"
    network = tg.load(folder / "checkpointed1.tng")
    shutil.copy(folder / "checkpoint1.tng", tmp_path / "run")
    numbers = count_slices(monkeypatch)
    assert_close(network.contract(checkpoint=tmp_path / "run"), dense(network))
    assert numbers[0] == 5


def test_an_interrupted_run_repeats_nothing(job, tmp_path):
    network, plan, expected = job
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        count_slices(patch, interrupt_at=20)
        network.contract(plan, checkpoint=tmp_path / "run")
    with pytest.MonkeyPatch.context() as patch:
        numbers = count_slices(patch)
        for _ in range(2):
            assert_close(network.contract(checkpoint=tmp_path / "run"), expected)
    assert numbers == list(range(20, plan.slices))


def test_a_killed_run_resumes(job, tmp_path, monkeypatch):
    network, plan, expected = job
    tg.save([network, plan], tmp_path / "job")
    code = """if True:
        import sys, time, tngraph as tg
        from tngraph.runtime.totals import Totals
        add = Totals.add
        Totals.add = lambda *arguments: (time.sleep(0.05), add(*arguments))
        network, plan = tg.load(sys.argv[1] + "/job")
        network.contract(plan, checkpoint=sys.argv[1] + "/run")
    """
    with subprocess.Popen([sys.executable, "-c", code, tmp_path]) as child:
        while not (tmp_path / "run").exists() and child.poll() is None:
            time.sleep(0.01)
        child.kill()
    numbers = count_slices(monkeypatch)
    assert_close(network.contract(plan, checkpoint=tmp_path / "run"), expected)
    assert numbers[0] > 0 and numbers == list(range(numbers[0], plan.slices))


def test_another_networks_checkpoint_is_refused_and_kept(job, tmp_path):
    job[0].contract(job[1], checkpoint=tmp_path / "run")
    before = (tmp_path / "run").read_bytes()
    with pytest.raises(ValueError, match="not a checkpoint of this network"):
        lattice(5, 4, seed=1)[0].contract(checkpoint=tmp_path / "run")
    assert (tmp_path / "run").read_bytes() == before
