"""BLAS's threads, forks, and threads that outlive the main one."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.processes import printed
from tngraph.support import blas_threads

forks = pytest.mark.skipif(sys.platform != "linux", reason="forking is safe on Linux alone")


class Library:
    """A BLAS of eight threads, whose limit binds one thread or all."""

    filepath = "blas"

    def __init__(self, internal_api, threading_layer, per_thread):
        self.internal_api, self.threading_layer = internal_api, threading_layer
        self.state = threading.local() if per_thread else SimpleNamespace()

    def get_num_threads(self):
        return getattr(self.state, "count", 8)

    def set_num_threads(self, count):
        self.state.count = count


@pytest.mark.parametrize(
    "kind", [("mkl", "intel", True), ("openblas", "openmp", True), ("openblas", "pthreads", False)]
)
def test_overlapping_runs_limit_blas_and_leave_it_as_it_was(monkeypatch, kind):
    library, serial = Library(*kind), blas_threads._SerialBlas()
    monkeypatch.setattr(blas_threads, "_libraries", lambda _: [library])
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        counts = []
        for thread, action in [
            (first, serial.__enter__),
            (second, serial.__enter__),
            (first, serial.__exit__),
        ]:
            thread.submit(action).result()
            counts.append(second.submit(library.get_num_threads).result())
        second.submit(serial.__exit__).result()
        assert counts[1:] == [1, 1]
        assert [thread.submit(library.get_num_threads).result() for thread in (first, second)] == [
            8,
            8,
        ]


def test_the_real_blas_is_restored_by_whichever_thread_ends_last():
    code = """
        import threadpoolctl, tngraph as tg
        from concurrent.futures import ThreadPoolExecutor

        with threadpoolctl.threadpool_limits(2), ThreadPoolExecutor(1) as other:
            with tg.serial_blas:
                other.submit(tg.serial_blas.__enter__).result()
            other.submit(tg.serial_blas.__exit__).result()
            print({library["num_threads"] for library in threadpoolctl.threadpool_info()})
    """
    assert printed(code) == "{2}"


@forks
def test_a_fork_beside_busy_threads():
    code = """
        import faulthandler, os, threading, threadpoolctl, tngraph as tg
        from tests.oracles import assert_close, lattice

        def blas():
            return [library["num_threads"] for library in threadpoolctl.threadpool_info()]

        def work():
            with tg.serial_blas, tg.tier("fused"):
                assert_close(network.contract(plan), expected)

        def busy():
            while not done:
                work()

        network, expected = lattice(5, 6)
        plan, done = network.plan(), False
        work()
        before = blas()
        (thread := threading.Thread(target=busy)).start()
        statuses = []
        for _ in range(25):
            with tg.serial_blas:
                if not (child := os.fork()):
                    faulthandler.dump_traceback_later(60, exit=True)
                    work()
                    os._exit(blas() != before)
            statuses.append(os.waitpid(child, 0)[1])
        done = True
        print(set(statuses))
    """
    assert printed(code) == "{0}"


def test_a_thread_that_outlives_the_main_one():
    code = """
        import threading, tngraph as tg
        from tests.oracles import assert_close, lattice

        def late():
            threading.main_thread().join()
            network, expected = lattice(6, 7)
            with tg.tier("fused"):
                assert_close(network.contract(network.plan(seconds=1.8)), expected)
            print(round(tg.algorithms.dmrg(tg.models.heisenberg(2)).energy, 9))

        threading.Thread(target=late).start()
    """
    assert printed(code, TNGRAPH_THREADS="2") == "-0.75"
