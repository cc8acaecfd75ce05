"""`numpy.einsum`'s interface on this engine."""

from collections.abc import Callable, Hashable, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from tngraph.backends import (
    HOST,
    Array,
    Backend,
    as_array,
    backend_of,
    common_backend,
    get_backend,
    move,
)
from tngraph.graph import subscripts
from tngraph.graph.tensor import require_dense
from tngraph.linalg import require_untracked
from tngraph.planner.problem import Problem, number_indices
from tngraph.runtime.direct import DirectProgram
from tngraph.runtime.history import current
from tngraph.runtime.plan import Plan, make_plan

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

Function = Callable[..., Array]
_kind = attrgetter("__class__", "shape", "dtype")
_OWN_PLANNER = (None, False, True, "greedy", "optimal", "auto")


def einsum(
    *operands: Any,
    out: Array = None,
    dtype: "DTypeLike | None" = None,
    order: str = "K",
    casting: Any = "safe",
    optimize: Any = None,
    backend: str | Backend | None = None,
) -> Array:
    """`numpy.einsum`, for arrays of any back end, with no limit on the number of labels.

    Labels are any letters in a string, or any hashable values in the interleaved form.
    The order is always planned. `optimize` may give a `Plan`, a path or an optimiser instead.
    `backend` moves the operands first.
    """
    plain = out is None and dtype is None and optimize is None and backend is None
    if plain and order == "K" and casting == "safe":
        try:
            arrays = operands[1:]
            function = current().history.entries.get(
                (operands[0], backend_of(arrays[0]), *map(_kind, arrays))
            )
        except (AttributeError, TypeError, IndexError):  # not a string followed by arrays
            function = None
        if function is not None:
            return function(*arrays)

    equation, given = _read(operands)
    held = _on_one_backend(given, backend)
    home = backend_of(held[0])
    if str(order).upper() not in ("C", "F", "A", "K", "NONE"):
        raise ValueError(f"order must be 'C', 'F', 'A' or 'K', not {order!r}")
    if out is not None and not (isinstance(out, np.ndarray) if home is HOST else home.owns(out)):
        raise TypeError(f"out must be an array on {home}, like the operands")
    plain = out is None and dtype is None
    if not (plain and casting == "safe"):
        dtype = _checked_dtype(held, home, out, dtype, casting)
        held = [home.cast(array, dtype) for array in held]
    if optimize in _OWN_PLANNER:
        history, key = current().history, (equation, home, *map(_kind, held))
        function = history.entries.get(key)
        function = function or history.add(key, len(held), _compile(equation, held, None))
    else:
        function = _compile(equation, held, optimize)
    result = function(*held)
    shape = getattr(result, "shape", ())  # the sum of objects is one of those
    if out is not None:
        if tuple(out.shape) != tuple(shape):
            raise ValueError(f"out has shape {tuple(out.shape)}, but the result {shape}")
        out[...] = result
        return out
    if not plain and len(held) == 1 and shape:
        result = home.copy(result)  # not a view
    return _in_order(result, str(order).upper(), held, home)


def _read(operands: Sequence[Any]) -> tuple[Hashable, Sequence[Any]]:
    """The subscripts in a form that can key the cache, and the operands."""
    if len(operands) < 2:
        raise ValueError("einsum needs subscripts and at least one operand")
    if isinstance(operands[0], str | bytes):
        return operands[0] if isinstance(operands[0], str) else operands[0].decode(), operands[1:]
    pairs = len(operands) // 2 * 2
    output = tuple(operands[-1]) if len(operands) % 2 else None
    return (tuple(map(tuple, operands[1:pairs:2])), output), operands[:pairs:2]


def _on_one_backend(operands: Sequence[Any], backend: str | Backend | None) -> list[Array]:
    require_dense("einsum(), unlike contract(),", *operands)
    arrays = list(map(as_array, operands))
    if backend is not None:
        target = get_backend(backend)
        if target is not HOST:  # a move to NumPy plainly leaves autograd
            require_untracked(f"a move to {target}", *[a for a in arrays if not target.owns(a)])
        return [move(array, target) for array in arrays]
    if devices := [found for found in map(backend_of, arrays) if found is not HOST]:
        for at, operand in enumerate(operands):  # a plain number belongs to no device
            if np.isscalar(operand):
                arrays[at] = move(arrays[at], devices[0])
        common_backend(arrays, "operand {}".format)
    return arrays


def _checked_dtype(
    arrays: Sequence[Array], backend: Backend, out: Array, dtype: "DTypeLike | None", casting: Any
) -> np.dtype[Any]:
    dtypes = [backend.dtype(array) for array in arrays]
    target = [] if out is None else [backend.dtype(out)]
    working = np.result_type(*dtypes, *target) if dtype is None else np.dtype(dtype)
    for at, own in enumerate(dtypes):
        if not np.can_cast(own, working, casting):
            raise TypeError(f"operand {at} cannot be cast from {own} to {working} as {casting!r}")
    if target and not np.can_cast(working, target[0], casting):
        raise TypeError(f"the result cannot be cast from {working} to {target[0]} as {casting!r}")
    return working


def _compile(equation: Any, arrays: Sequence[Array], optimize: Any) -> Function:
    backend = backend_of(arrays[0])
    terms, output = subscripts.from_text(equation) if isinstance(equation, str) else equation
    shapes = [array.shape for array in arrays]
    problem, labels = number_indices(*subscripts.resolve(terms, output, shapes))
    dtypes = set(map(backend.dtype, arrays))
    dtype = np.result_type(*dtypes)
    if dtype.kind not in "biufcO":
        raise TypeError(f"einsum needs numbers, not {dtype}")
    if len(arrays) == 1 and backend is HOST and len(problem.output) == len(labels) > 0:
        return lambda array: _view(array, problem)
    working = np.dtype(np.float32) if dtype == np.float16 else dtype
    program: Function
    if optimize is None:
        program = DirectProgram(problem, working, backend, mixed=dtypes != {working})
    elif _is_limited_search(optimize):
        program = make_plan(problem, labels, working, backend, largest=max(optimize[1], 1)).compile(
            None, backend
        )
    elif not isinstance(optimize, Plan):
        program = make_plan(problem, labels, working, backend, path=optimize).compile(None, backend)
    elif optimize.problem == problem:
        program = optimize.compile(working, backend)
    else:
        raise ValueError("the plan does not fit: it was made for other subscripts or shapes")

    broadcast = sum(map(len, problem.inputs)) < sum(map(len, shapes))  # which drops an axis
    scalar = backend is HOST and not problem.output
    if not (broadcast or scalar or working != dtype):
        return program
    if broadcast:
        shapes = [tuple([problem.sizes[index] for index in term]) for term in problem.inputs]

    def adapted(*arrays: Array) -> Array:
        if broadcast:
            arrays = tuple(a.reshape(shape) for a, shape in zip(arrays, shapes, strict=True))
        result = backend.cast(program(*arrays), dtype)
        return result[()] if scalar else result

    return adapted


def _is_limited_search(optimize: Any) -> bool:
    """NumPy's way to bound the elements of an intermediate, like ("greedy", 1000)."""
    if not isinstance(optimize, tuple | list) or len(optimize) != 2:
        return False
    return isinstance(optimize[0], str) and isinstance(optimize[1], int | float | np.number)


def _view(array: np.ndarray, problem: Problem) -> np.ndarray:
    """A transpose or a diagonal, which NumPy gives as a view that can be written to."""
    strides = [0] * len(problem.sizes)
    for index, stride in zip(problem.inputs[0], array.strides, strict=True):
        strides[index] += stride
    shape = [problem.sizes[index] for index in problem.output]
    return np.lib.stride_tricks.as_strided(array, shape, [strides[i] for i in problem.output])


def _in_order(result: Array, order: str, arrays: Sequence[Array], backend: Backend) -> Array:
    if order not in ("C", "F", "A") or not getattr(result, "ndim", 0):
        return result

    def turned(array: Array) -> Array:
        return backend.transpose(array, range(array.ndim)[::-1])

    columns = order == "F" or (
        order == "A" and all(backend.is_contiguous(turned(a)) for a in arrays)
    )
    if backend.is_contiguous(turned(result) if columns else result):
        return result
    return turned(backend.copy(turned(result))) if columns else backend.copy(result)
