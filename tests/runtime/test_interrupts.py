"""Ctrl-C is heard during any contraction, and harms nothing."""

import signal
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tngraph as tg
from tests.oracles import assert_close, values
from tests.processes import start
from tngraph.backends import blas
from tngraph.backends.cpu import kernels


@given(st.lists(st.integers(1, 6), min_size=4, max_size=4), st.integers(1, 300), st.integers(0, 2))
def test_the_blocks_of_a_product_cover_it_once(lengths, parts, stacked):
    stack, rows, depth, columns = lengths
    a = values((stack, rows, depth)[stacked < 2 :])
    b = values((stack, depth, columns)[stacked < 1 :])
    total = np.zeros_like(a @ b)
    blocks = list(blas.blocks(a.shape, b.shape, parts))
    for in_a, in_b, in_total in blocks:
        total[in_total] += a[in_a] @ b[in_b]
    assert len(blocks) >= min(parts, total.size)
    assert_close(total, a @ b)


@pytest.mark.parametrize(("tier", "dtype"), [("eager", int), ("eager", float), ("fused", float)])
def test_a_long_product_returns_to_python(monkeypatch, tier, dtype):
    calls, blocks = [], blas.blocks
    monkeypatch.setattr(blas, "LONGEST_CALL", 1e-5)
    monkeypatch.setattr(
        blas, "blocks", lambda *shapes: (calls.append(b) or b for b in blocks(*shapes))
    )
    monkeypatch.setattr(kernels, "_BLAS_SECONDS", 0)
    monkeypatch.setattr(kernels, "_BLAS_SIDE", 100)
    a = values((200, 200), dtype)
    with tg.tier(tier):
        program = tg.plan(["ij", "jk"], "ik", dict.fromkeys("ijk", 200)).compile(dtype)
        assert_close(program(a, a), a @ a)
    assert len(calls) > 3


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="it sends a signal")
def test_ctrl_c_in_the_first_compile_stops_it_and_the_next_call_works(tmp_path):
    code = """
        import signal, numpy as np, tngraph as tg
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        a = np.ones((2000, 40))
        with tg.tier("fused"):
            try:
                tg.einsum("ij,kj->ik", a, a)
            except KeyboardInterrupt:
                print("interrupted")
            print(tg.einsum("ij,kj->ik", a, a).mean())
    """
    with start(code, NUMBA_CACHE_DIR=str(tmp_path), TNGRAPH_THREADS="2") as child:
        assert "compiling its float64 kernels" in child.stderr.readline()
        child.send_signal(signal.SIGINT)
        assert child.stdout.read().split() == ["interrupted", "40.0"]
    assert child.returncode == 0
