"""Any network, dtypes, layouts, bound, executor and job, on every tier and back end."""

import math
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import tngraph as tg
from tests.oracles import Joint, host, mixed_dtypes, shapes, values
from tests.pools import CopyingPool
from tngraph.backends import blas
from tngraph.compiler import fitting

JOBS = ["value", "scaled", "gradients", "marginals", "max_product", "program", "einsum"]
THREADS = ThreadPoolExecutor(2)


@dataclass
class Case:
    shape: tuple
    dtypes: list
    layouts: list
    job: str
    seed: int
    largest: float | None  # of a given plan's intermediates; None for no plan
    memory: int | None
    executor: str | None
    checkpoint: bool
    constants: set
    chunks: dict
    long_products: bool
    power: int  # of two, by which one tensor is multiplied and another divided


@st.composite
def cases(draw):
    inputs, _, sizes = shape = draw(shapes(6, (1, 2, 2, 3, 5, 9)))
    turns = math.prod(sizes.values())
    assume(turns <= 20_000)
    each, few_slices = {"min_size": len(inputs), "max_size": len(inputs)}, turns <= 400
    widths = st.dictionaries(st.integers(0, 7), st.integers(1, 4), max_size=2)
    return Case(
        shape,
        dtypes=draw(mixed_dtypes(len(inputs))),
        layouts=draw(st.lists(st.sampled_from(list(LAYOUTS)), **each)),
        job=draw(st.sampled_from(JOBS)),
        seed=draw(st.integers(0, 999)),
        largest=draw(
            st.sampled_from([None, None, math.inf, 1 if few_slices else 200, turns // 20 + 4])
        ),
        memory=draw(st.sampled_from([None, None, 10**9, *[1, 1000, 30_000] * few_slices])),
        executor=draw(st.sampled_from([None, None, "threads", "processes"])),
        checkpoint=draw(st.integers(0, 5)) == 0,
        constants=draw(st.sets(st.integers(0, len(inputs) - 1))),
        chunks=draw(widths),
        long_products=draw(st.integers(0, 3)) == 0,
        power=draw(st.sampled_from([0, 0, 100, 900])),
    )


def _turned(array, backend):
    return backend.transpose(backend.from_host(array.T.copy()), range(array.ndim)[::-1])


def _with_gaps(array, backend):
    return backend.from_host(np.stack([array, array * 0], -1).astype(array.dtype))[..., 0]


def _reversed(array, backend):
    flip = (*[slice(None, None, -1)] * array.ndim, ...)
    return backend.from_host(array[flip].copy()[flip])


def _unaligned(array, backend):
    records = np.zeros(array.shape, [("gap", "u1"), ("entry", array.dtype)])
    records["entry"] = array
    return backend.from_host(records["entry"])


LAYOUTS = {
    "contiguous": lambda array, backend: backend.from_host(array.copy()),
    "turned": _turned,
    "with gaps": _with_gaps,
    "reversed": _reversed,
    "unaligned": _unaligned,
}


def entries(case):
    inputs, _, sizes = case.shape
    arrays = [
        values([sizes[index] for index in term], dtype, case.seed + at)
        for at, (term, dtype) in enumerate(zip(inputs, case.dtypes, strict=True))
    ]
    if case.job in ("marginals", "max_product"):
        arrays = [np.asarray(abs(array)) for array in arrays]
    return arrays


def within_memory(call, memory):
    """What is refused must run within the limit that the refusal names. Each pass may ask."""
    for _ in range(8):
        try:
            return call(memory)
        except tg.TooLargeError as refusal:
            least = int(re.search(r"is (\d+) bytes", str(refusal))[1])
            assert least > memory
            memory = least
    raise AssertionError("no limit would do")


class Check:
    """One case, on one back end."""

    def __init__(self, case, backend):
        self.case, self.backend = case, backend
        inputs, output, self.sizes = case.shape
        plain = entries(case)
        self.joint = Joint(plain, inputs, self.sizes)
        self.powers = [0] * len(plain)
        doubles = [at for at, array in enumerate(plain) if array.dtype.char in "dD"]
        if len(doubles) > 1 and case.job not in ("program", "einsum"):
            self.powers[doubles[0]], self.powers[doubles[-1]] = case.power, -case.power
        self.arrays = [
            LAYOUTS[layout](np.asarray(array * 2.0**power) if power else array, backend)
            for array, layout, power in zip(plain, case.layouts, self.powers, strict=True)
        ]
        self.network = tg.Network(list(map(tg.Tensor, self.arrays, inputs)), output)
        self.plan = None if case.largest is None else tg.plan(*case.shape, largest=case.largest)
        self.executor = {None: None, "threads": THREADS, "processes": CopyingPool()}[case.executor]
        self.floating = self.joint.dtype if self.joint.dtype.kind in "fc" else np.dtype(float)

    def call(self, method, **options):
        return within_memory(
            lambda memory: method(self.plan, memory=memory, **options), self.case.memory
        )

    def contracted(self, method):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "run") if self.case.checkpoint else None
            for _ in range(1 + self.case.checkpoint):  # the second run reads the first one's
                result = self.call(method, executor=self.executor, checkpoint=path)
        return result

    def value(self):
        found, dtype = self.contracted(self.network.contract), self.joint.dtype
        assert found.dtype == (np.int64 if dtype.kind in "iu" else dtype)
        if dtype.kind == "b":
            assert np.array_equal(found, self.joint.summed(self.network.output)[0] > 0)
        else:
            self.joint.check(np.asarray(found), self.network.output)

    def scaled(self):
        found, log_scale = self.contracted(self.network.contract_scaled)
        assert found.dtype == self.floating
        scale = 2.0 ** round(log_scale / math.log(2))
        self.joint.check(np.asarray(found, complex) * scale, self.network.output, floor=scale)

    def cotangent(self):
        shape = [self.sizes[index] for index in self.network.output]
        return values(shape, self.floating, 7) if self.case.seed % 2 else None

    def gradients(self):
        cotangent = self.cotangent()
        found = self.call(self.network.gradients, cotangent=cotangent, executor=self.executor)
        for at, gradient in found.items():
            assert gradient.dtype == self.floating
            unscaled = np.asarray(gradient, complex) * 2.0 ** self.powers[at]
            self.joint.check_gradient(unscaled, at, cotangent, self.network.output)

    def marginals(self):
        total = self.joint.summed([])[0]
        if not total and self.sizes:
            with pytest.raises(ValueError, match="sums to zero"):
                self.call(self.network.marginals, executor=self.executor)
            return
        found = self.call(self.network.marginals, executor=self.executor)
        assert found.keys() == self.sizes.keys()
        for index, marginal in found.items():
            expected = self.joint.summed([index])[0] / total
            assert abs(host(marginal) - expected).max() <= self.joint.rounding + 1e-14

    def max_product(self):
        if not (largest := self.joint.table.real.max()):
            with pytest.raises(ValueError, match="every product is zero"):
                self.call(self.network.max_product)
            return
        log_value, assignment = self.call(self.network.max_product)
        attained = self.joint.table[tuple(assignment[index] for index in self.sizes)]
        assert [math.exp(log_value), attained] == pytest.approx([largest] * 2, rel=1e-11)

    def program(self):
        case, output = self.case, self.network.output
        dtype = np.promote_types(self.floating, np.float32)
        constants = {at: self.arrays[at] for at in case.constants}
        variables = [at for at in range(len(self.arrays)) if at not in constants]
        arrays, cotangent = [self.arrays[at] for at in variables], self.cotangent()
        of = [at % len(arrays) for at in (case.seed, case.seed // 7)] if arrays else []

        def calls(memory):
            plan = tg.plan(
                *case.shape, memory=memory, largest=case.largest or math.inf, dtype=dtype
            )
            program = plan.compile(dtype, self.backend, constants)
            return [
                (program(*arrays), program.gradients(*arrays, cotangent=cotangent, of=of))
                for _ in range(2)  # the second call takes a shortcut
            ]

        for result, gradients in within_memory(calls, case.memory):
            assert host(result).dtype == dtype
            self.joint.check(host(result), output)
            for at, gradient in zip(of, gradients, strict=True):
                self.joint.check_gradient(host(gradient), variables[at], cotangent, output)

    def einsum(self):
        inputs, output, _ = self.case.shape
        operands = [part for pair in zip(self.arrays, inputs, strict=True) for part in pair]
        for _ in range(2):
            found = np.asarray(host(tg.einsum(*operands, output, optimize=self.plan)))
            assert found.dtype == self.joint.dtype
            if found.dtype.kind in "fc":
                self.joint.check(found, output)
            else:  # they wrap
                exact = self.joint.summed(output)[0].real
                assert np.array_equal(found, exact.astype(np.int64).astype(found.dtype))


@settings(max_examples=8 * settings().max_examples)
@given(cases())
def test_every_tier_gives_numpys_answer(backend, case):
    def chunks(flow, *_):
        return {i: w for i, w in case.chunks.items() if i < len(flow.sizes) and w < flow.sizes[i]}

    has_kernels = backend.kernels(np.dtype(float)) is not None
    for tier in ["loop", "eager", "fused"] if has_kernels else ["eager"]:
        with ExitStack() as stack:
            # Small arrays are chunked and cut up as large ones would be.
            stack.enter_context(mock.patch.object(fitting, "chunks", chunks))
            if case.long_products:
                stack.enter_context(mock.patch.object(blas, "LONGEST_CALL", 1e-8))
            ran = stack.enter_context(tg.tier(tier))
            check = Check(case, backend)
            before = [host(array).copy() for array in check.arrays]
            getattr(check, case.job)()
        assert set(ran) <= {tier, "eager"}
        assert all(map(np.array_equal, before, map(host, check.arrays)))
