"""Peak resident memory under `memory=`, as Linux counts it, for every job and kind of input."""

import ctypes
import gc
import tempfile
from importlib.util import find_spec
from pathlib import Path

import networkx as nx
import numpy as np

import tngraph as tg
from benchmarks.harness import Table, isolated

Network = tg.Network


def _kilobytes(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field))


def resident_peak(function):
    """The bytes by which the process grew at most, apart from code, and whether the job was
    refused."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or pages that were freed earlier would hide new ones
    Path("/proc/self/clear_refs").write_text("5")
    before, refused = _kilobytes("VmRSS") - _kilobytes("RssFile"), False
    try:
        function()
    except tg.TooLargeError:
        refused = True
    return 1024 * (_kilobytes("VmHWM") - _kilobytes("RssFile") - before), refused


def jobs(side, folder):
    """Each as a name, a function that makes its network, a call, and a bound in bytes."""
    random, matrix_bytes = np.random.default_rng(0), 8 * side**2
    tight, roomy = matrix_bytes // 4, 1.15 * matrix_bytes

    def entries(shape, dtype=float, bits=2, scale=1):
        if np.dtype(dtype).kind in "bi":
            return random.integers(-(2**bits), 2**bits, shape).astype(dtype)
        return (scale * random.random(shape) / shape[0] ** 0.5).astype(dtype)

    def form(*kind, turned=False):
        """A large input, and a small result."""
        array = entries((side, side), *kind)
        ends = [tg.Tensor(random.random(side), [index]) for index in "ij"]
        return Network([tg.Tensor(array.T if turned else array, "i j"), *ends])

    def outer(*kind):
        """Small inputs, and a large result."""
        return Network([tg.Tensor(entries((side, 6), *kind), [index, "k"]) for index in "ij"])

    def ring(*kind):
        """Small inputs and result, and large intermediates."""
        bond = round(side**0.5)
        shapes = tg.builders.on_graph(nx.complete_graph(4), bond).values()
        return Network([tg.Tensor(entries(t.shape, *kind), t.indices) for t in shapes])

    def spanning():
        """Entries of one intermediate that span more than a float can."""
        vectors = [np.resize(ends, side) for ends in [[1, 1e-200]] * 3 + [[1e-300, 1e300]] * 2]
        return Network([*form().values(), *(tg.Tensor(vector, "i") for vector in vectors)])

    def lazy_conjugate():
        tensors = form(complex).to("torch").values()
        return Network([tg.Tensor(tensor.data.conj(), tensor.indices) for tensor in tensors])

    def checkpointed(network, memory):
        with tempfile.TemporaryDirectory(dir=folder) as own:
            for _ in range(2):
                network.contract(memory=memory, checkpoint=Path(own, "run"))

    def program(network, memory):
        network.plan(memory=memory).compile()(*network.arrays)

    def with_autograd(network, memory):
        network.arrays[0].requires_grad_()
        network.contract(memory=memory).data.backward()

    for dtype in ("float64", "float32", "float16", "complex128", "int64", "bool"):
        yield f"intermediates, {dtype}", lambda d=dtype: ring(d, 1, 0.1), Network.contract, tight
    for dtype in ("float32", "float16", "int8", "bool"):
        yield f"{dtype} beside float64", lambda d=dtype: form(d), Network.contract, tight
    yield "a result of small integers", lambda: outer(int), Network.contract, roomy
    yield "a result of large integers", lambda: outer(int, 28), Network.contract, roomy
    yield "an input to rescale", lambda: form(float, 0, 1e-305), Network.contract_scaled, tight
    yield "an exponent to each entry", spanning, Network.contract_scaled, tight
    yield "a program that casts", lambda: form("float32"), program, tight
    yield "gradients", ring, Network.gradients, tight
    yield "a gradient too large", form, Network.gradients, tight
    yield "a result too large", lambda: outer(int), Network.contract, tight
    yield "marginals", ring, Network.marginals, tight
    yield "marginals of a large input", form, Network.marginals, tight
    yield "max_product", ring, Network.max_product, tight
    yield "max_product of a large input", form, Network.max_product, tight
    yield "a checkpoint of a turned input", lambda: form(turned=True), checkpointed, tight
    yield "a checkpoint of a large result", outer, checkpointed, 1.5 * matrix_bytes
    if find_spec("torch"):
        yield "a lazy conjugate", lazy_conjugate, Network.contract, tight
        yield "autograd", lambda: ring().to("torch"), with_autograd, tight


def measure(tier, side):
    """For each job, its peak as a share of its bound, and whether it was refused."""
    found = {}
    for dtype in "fdD":  # BLAS keeps buffers of its own, from its first large product on
        square = np.ones((1200, 1200), dtype)
        square @ square
    with tempfile.TemporaryDirectory() as folder, tg.tier(tier):
        for _, make, call, _ in jobs(300, folder):  # which loads the libraries' code
            call(make(), memory="100MB")
        for name, make, call, bound in jobs(side, folder):
            network = make()
            peak, refused = resident_peak(lambda: call(network, memory=bound))  # noqa: B023
            found[name] = peak / bound, refused
    return found


def peaks(options):
    side, tiers = 2500 if options.quick else 5000, ("eager", "fused")
    found = [isolated(measure, tier, side, timeout=900) for tier in tiers]
    table = Table("Peak resident memory, as a share of memory=", "job", *tiers)
    for name in found[0]:
        table.row(name, *("refused" if run[name][1] else f"{run[name][0]:.2f}" for run in found))
