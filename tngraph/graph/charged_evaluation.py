"""Plans and runs a network with charges, for its value or its gradients, at any magnitude."""

import math
from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np

from tngraph.backends import Array, DType, move
from tngraph.compiler.grouped import Input
from tngraph.graph import charged_entries, charged_products
from tngraph.graph.charged import ChargedTensor, charged
from tngraph.graph.evaluation import SCALED_HINT, require_in_range
from tngraph.graph.graph import Graph
from tngraph.graph.planning import require_same_indices
from tngraph.graph.tensor import ChargeError, Tensor
from tngraph.planner import foreign
from tngraph.planner.cost import Objective
from tngraph.planner.problem import Pairs, Problem
from tngraph.runtime import bands
from tngraph.runtime.automatic import automatic
from tngraph.runtime.bands import Bands
from tngraph.runtime.plan import Plan, make_plan
from tngraph.sectors import arithmetic, dense
from tngraph.sectors.arithmetic import multiplied


def refuse_options(call: str, **options: object) -> None:
    """Those that need slices."""
    for name, value in options.items():
        if value is not None:
            raise ChargeError(f"{call}({name}=) needs slices, which a network with charges lacks")


def plan(
    network: Graph, minimize: Objective, seconds: float | None, path: Any, seed: int, runs: float
) -> Plan:
    """For a dense network of the effective sizes, and never sliced."""
    shapes = _effective(network), network.numbered[1], network.dtype, network.backend
    made = make_plan(*shapes, minimize, math.inf, seconds, path, seed, runs=runs)
    _require_unsliced(made.order.widths)
    return made


def _effective(network: Graph) -> Problem:
    problem, sizes = network.numbered[0], list(network.numbered[0].sizes)
    for tensor, term in zip(network.values(), problem.inputs, strict=True):
        if isinstance(tensor, ChargedTensor):
            for index, space in zip(term, tensor.layout.spaces, strict=True):
                # The planner ignores a size of 1, but each choice of sectors has a cost.
                sizes[index] = max(charged_products.effective_size(space), min(space.size, 2))
    return problem._replace(sizes=tuple(sizes))


def _pairs(network: Graph, given: Any) -> Pairs:
    """A plan's sizes need not be the network's, since only its order is used."""
    if given is None:
        program = automatic(_effective(network), network.dtype, network.backend, math.inf)
        return program.plan_for_call().order.pairs
    if isinstance(given, Plan):
        require_same_indices(given, network)
        pairs, widths = given.order.pairs, given.order.widths
    else:
        pairs, widths = foreign.read_order(given, _effective(network), network.numbered[1])
    _require_unsliced(widths)
    return pairs


def _require_unsliced(widths: object) -> None:
    if widths:
        raise ChargeError("the plan has slices, which a network with charges cannot have")


class ChargedEvaluation:
    def __init__(self, network: Graph, given: Any = None) -> None:
        self.network, self.backend = network, network.backend
        pairs = _pairs(network, given)
        self.job = charged_products.job_for(list(network.values()), network.output, pairs=pairs)
        self.dtype: DType = network.dtype

    def value(self) -> ChargedTensor:
        value, exponent = self._value(), self.network.exponent
        if span := bands.span(value):
            require_in_range(span[1] + exponent, self.dtype, "the result", SCALED_HINT, True)
        return self._tensor(value, exponent)

    def scaled(self) -> tuple[ChargedTensor, float]:
        value, exponent = self._value(), self.network.exponent
        shift = math.floor(span[1]) + 1 if (span := bands.span(value)) else -exponent
        return self._tensor(value, -shift), (shift + exponent) * math.log(2)

    def whole(self) -> tuple[ChargedTensor, int]:
        """With no entry lost, however small, and the power of two that is taken out for that."""
        value, limits = self._value(), np.finfo(self.dtype)
        low, high = bands.span(value) or (0.0, 0.0)
        if limits.minexp < low and high < limits.maxexp - 2:
            return self._tensor(value, 0), 0
        if high - low > limits.maxexp - limits.minexp - 6:
            raise OverflowError(
                f"the entries of the product of {tuple(self.network)} span more than "
                f"{self.dtype} can hold"
            )
        middle = math.floor((low + high) / 2)
        return self._tensor(value, -middle), middle

    def gradients(self, cotangent: Tensor | Array) -> dict[Hashable, Tensor]:
        network, program = self.network, self.job.program
        seed = self._as_buffer(cotangent)
        if self.backend.dtype(seed).kind == "c":
            self.dtype = np.promote_types(self.dtype, np.complex64)
        seed = self.backend.cast(-seed if self.job.is_negated else seed, self.dtype)
        charged_products.require_entries(program.peak_entries(with_reverse=True), seed)
        operands: list[tuple[Bands, Bands]] = []
        self._forward(self.dtype, operands)
        pulls = {program.result.value: _pulled(program.result, self._banded(seed, len(network)))}
        for value, step in reversed(list(enumerate(program.steps, len(self.job.buffers)))):
            pull, (a, b) = pulls.pop(value), operands.pop()
            by_left, by_right = arithmetic.reverse_products(step.products)
            left = partial(multiplied, by_left, size=step.left.layout.size, batch=step.batch)
            right = partial(multiplied, by_right, size=step.right.layout.size, batch=step.batch)
            pulls[step.left.value] = _pulled(step.left, bands.product(left, pull, b))
            pulls[step.right.value] = _pulled(step.right, bands.product(right, a, pull))
        return {name: self._gradient(name, pulls.pop(at)) for at, name in enumerate(network)}

    def _gradient(self, name: Hashable, pull: Bands) -> Tensor:
        tensor, exponent = self.network[name], self.network.exponent
        if span := bands.span(pull):
            hint = "Rescale the tensors by what contract_scaled() gives"
            require_in_range(span[1] + exponent, self.dtype, f"the gradient of {name!r}", hint)
        return tensor.with_buffer(bands.as_array(pull, exponent).reshape(tensor.buffer.shape))

    def _as_buffer(self, cotangent: Tensor | Array) -> Array:
        """Stored as the value is. The stored signs then cancel in their product."""
        layout, output = self.job.program.layout, self.job.output
        if cotangent is None:
            ones = np.broadcast_to(np.ones((), self.dtype), layout.shape)
            return self.backend.from_host(dense.from_array(layout, ones))
        if isinstance(cotangent, ChargedTensor):
            given = cotangent.arranged(output[: layout.split], output[layout.split :])
            if given.layout.spaces != layout.spaces or given.layout.flux != layout.flux:
                raise ChargeError("a cotangent with charges needs the value's spaces and charge")
            return move(given.buffer, self.backend)
        plain = cotangent if isinstance(cotangent, Tensor) else Tensor(cotangent, output)
        array = plain.transpose(output).data
        if tuple(array.shape) != layout.shape:
            raise ValueError(f"the cotangent has shape {plain.shape}, but the value {layout.shape}")
        dtype = np.result_type(self.dtype, plain.dtype)
        array = self.backend.cast(move(array, self.backend), dtype)
        return charged_entries.allowed(layout, array)

    def _value(self) -> Bands:
        try:
            return self._forward(self.dtype)
        except bands.SpanError:  # double precision has room for far more
            if (double := np.promote_types(self.dtype, float)) == self.dtype:
                raise
            return self._forward(double)

    def _forward(self, dtype: DType, operands: list[tuple[Bands, Bands]] | None = None) -> Bands:
        """The product of the buffers. Each step's operands are appended to a list, if given."""
        program, buffers = self.job.program, self.job.buffers
        values: dict[int, Bands] = {}

        def taken(own: Input) -> Bands:
            if (at := own.value) < len(buffers):
                return bands.mapped(own.of, self._banded(self.backend.cast(buffers[at], dtype), at))
            return bands.mapped(own.of, values.pop(at))

        with self.backend.active():
            for value, step in enumerate(program.steps, len(buffers)):
                pair = taken(step.left), taken(step.right)
                times = partial(multiplied, step.products, size=step.size, batch=step.batch)
                values[value] = bands.product(times, *pair)
                if operands is not None:
                    operands.append(pair)
            return taken(program.result)

    def _banded(self, buffer: Array, position: int) -> Bands:
        try:
            return bands.of_array(buffer)
        except FloatingPointError:
            raise ValueError(f"{self.network.describe(position)} holds NaN or infinity") from None

    def _tensor(self, value: Bands, exponent: int) -> ChargedTensor:
        job, buffer = self.job, self.backend.cast(bands.as_array(value, exponent), self.dtype)
        buffer = -buffer if job.is_negated else buffer
        return charged(job.program.layout, buffer, job.output, job.labels)


def _pulled(operand: Input, pull: Bands) -> Bands:
    """Back through its move, whose transpose is its inverse."""
    return pull if operand.move is None else bands.mapped(operand.move.inverse(), pull)


def bra_signs(network: Graph) -> dict[Hashable, Tensor]:
    """The tensors, with -1 for each odd state that is open as a bra's. Then their adjoints
    close the network to a sum of squares."""
    charges = [tensor for tensor in network.values() if isinstance(tensor, ChargedTensor)]
    labels = {label for tensor in charges for label in tensor.labels}
    tensors, output = dict(network), set(network.output)
    for name, tensor in network.items():
        if isinstance(tensor, ChargedTensor):
            bras = [i for i, space in tensor.spaces.items() if space.is_dual and i in output]
            # An adjoint's label stands for a bra too, which is open unless its ket is there.
            is_minus = sum(label < 0 and -label not in labels for label in tensor.labels) % 2
            tensors[name] = tensor.twisted(bras) * -1 if is_minus else tensor.twisted(bras)
    return tensors
