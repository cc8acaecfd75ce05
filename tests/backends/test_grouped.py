"""The CUDA kernel for grouped products: on a GPU, and as C++ with a thread for each of CUDA's."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tngraph as tg
from tngraph.backends.gpu import grouped
from tngraph.backends.gpu.kernels import THREADS
from tngraph.sectors import arithmetic

STAND_IN = """
#include <complex>
#include <pthread.h>
using std::complex;
#define __global__
#define __launch_bounds__(threads)
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __syncthreads() pthread_barrier_wait(&barrier)
static pthread_barrier_t barrier;
static thread_local struct { unsigned x; } threadIdx, blockIdx;
"""
LAUNCH = f"""
static void** given;
static long blocks;
static void* run(void* thread) {{
    for (threadIdx.x = (long)thread; blockIdx.x < blocks; blockIdx.x++)
        grouped((Product*)given[0], (Tile*)given[1], (T*)given[2], (T*)given[3], (T*)given[4]);
    return 0;
}}
extern "C" void launch(long count, void** arrays) {{
    pthread_t threads[{THREADS}];
    given = arrays, blocks = count;
    pthread_barrier_init(&barrier, 0, {THREADS});
    for (long at = 0; at < {THREADS}; at++) pthread_create(threads + at, 0, run, (void*)at);
    for (pthread_t thread : threads) pthread_join(thread, 0);
}}
"""


def matrices(dtype):
    """With sectors on either side of a tile's edge, and one that only the result has."""
    sizes = [33, 1, 16, 3], [17, 32, 1], [5, 65, 32, 2]
    a, b, c = (tg.Space({"N": np.repeat(np.arange(len(own)), own)}) for own in sizes)
    return (
        tg.ChargedTensor.random({"a": a, "b": b.dual}, dtype),
        tg.ChargedTensor.random({"b": b, "c": c.dual}, dtype, seed=1),
    )


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_the_source_on_the_cpu(dtype, tmp_path):
    if not shutil.which("g++") or not hasattr(ctypes.CDLL(None), "pthread_barrier_init"):
        pytest.skip("there is no g++, or no POSIX barrier")
    source = grouped.source(np.dtype(dtype)).replace("#include <cupy/complex.cuh>", "")
    (tmp_path / "kernel.cpp").write_text(STAND_IN + source + LAUNCH)
    command = ["g++", "-shared", "-fPIC", "-pthread", "kernel.cpp", "-o", "kernel.so"]
    subprocess.run(command, cwd=tmp_path, check=True)
    library = ctypes.CDLL(str(tmp_path / "kernel.so"))

    def launched(products, a, b, like):
        tiles, out = grouped.tiles_of(products), np.zeros_like(like.buffer)
        arrays = products, tiles, a.buffer, b.buffer, out
        addresses = (ctypes.c_void_p * 5)(*[array.ctypes.data for array in arrays])
        library.launch(ctypes.c_long(len(tiles)), addresses)
        return np.asarray(like.with_vector(out))

    left, right = matrices(dtype)
    result = tg.contract(left, right)
    products = arithmetic.products_of(left.layout, right.layout, result.layout)
    by_left, by_right = arithmetic.reverse_products(products)
    a, b, c = map(np.asarray, (left, right, result))
    tolerance = 10**4 * np.finfo(dtype).eps
    assert_allclose(launched(products, left, right, result), a @ b, atol=tolerance)
    assert_allclose(launched(by_left, result, right, left), c @ b.T, atol=tolerance)
    assert_allclose(launched(by_right, left, result, right), a.T @ c, atol=tolerance)


@pytest.mark.parametrize("backend", ["cupy"], indirect=True)
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
def test_on_a_gpu(backend, dtype):
    network = tg.Network(matrices(dtype))
    assert backend.grouped_product is None
    backend.group_products()
    try:
        value, gradients = network.to(backend).contract(), network.to(backend).gradients()
        assert backend.grouped_product.tables
    finally:
        backend.group_products(False)
    tolerance = 10**4 * np.finfo(dtype).eps
    assert_allclose(np.asarray(value), np.asarray(network.contract()), atol=tolerance)
    for name, expected in network.gradients().items():
        assert_allclose(np.asarray(gradients[name]), np.asarray(expected), atol=tolerance)
