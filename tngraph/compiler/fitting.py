"""Chooses a flow's slices: to keep within a memory limit, or to keep within the CPU's cache."""

from collections import Counter

from tngraph.compiler.executable import Executable
from tngraph.compiler.flow import NONE, Flow, step_indices
from tngraph.planner.cost import SLICE_SECONDS, Widths, narrowed, slice_count, step_seconds
from tngraph.planner.problem import volume
from tngraph.planner.slicing import Slicer, under_limit

_LONG_INDEX, _CHUNK_BYTES, _LEAST_CHUNK_SECONDS = 256, 2**18, 1e-4


def fitted(start: Executable, limit: float) -> Executable:
    """Sliced further until its peak is within the limit; failing that, with the least peak."""
    if start.peak_bytes <= limit:
        return start
    flow, target = start.flow, start.target
    tried = {} if start.chunked else {tuple(start.widths.items()): start}

    def sliced(widths: Widths) -> Executable:
        if (key := tuple(widths.items())) not in tried:
            tried[key] = Executable(flow, target, widths)
        return tried[key]

    # Fused kernels read an input where it lies. Any other may be copied, so it must be cut too.
    copied = [v for v, _ in flow.inputs if target.tier == "eager" or v in target.converted]
    tensors = [flow.legs[value] for value in (*[out for out, _, _ in flow.steps], *copied)]
    widths = {} if start.chunked else start.widths
    slicer = Slicer(flow.sizes, step_indices(flow), tensors, "time", widths)
    if target.dtype.itemsize * flow.elements(flow.outputs) > limit:
        slicer.cut(0)  # only to learn the least peak
    found = sliced(under_limit(slicer, lambda widths: sliced(widths).peak_bytes, limit))
    if found.peak_bytes <= limit:
        return found
    return min(tried.values(), key=lambda executable: executable.peak_bytes)


def chunks(flow: Flow, itemsize: int, threads: int) -> Widths:
    """Cache-sized blocks of a long index, such as samples, that most of the work shares."""
    sizes = flow.sizes
    if max(sizes, default=0) < _LONG_INDEX:
        return {}
    elements = {out: volume(flow.legs[out], sizes) for out, _, b in flow.steps if b != NONE}
    largest = itemsize * max(elements.values(), default=0)
    if largest < 4 * _CHUNK_BYTES:
        return {}
    for value, _ in flow.outputs:
        elements.pop(value, None)
    bulk: Counter[int] = Counter()
    for value, size in elements.items():
        bulk.update({i: size for i in flow.legs[value] if sizes[i] >= _LONG_INDEX})
    for index, share in bulk.most_common(1):
        seconds = _seconds(flow, {})
        count = min(largest / _CHUNK_BYTES, seconds / _LEAST_CHUNK_SECONDS, sizes[index] / 64)
        count = threads * round(count / threads)
        if count > 1 and share > 0.8 * sum(elements.values()):
            widths = {index: -(-sizes[index] // (32 * count)) * 32}
            return widths if _seconds(flow, widths) < 1.3 * seconds else {}
    return {}


def _seconds(flow: Flow, widths: Widths) -> float:
    """In the planner's model."""
    sizes, slices = narrowed(flow.sizes, widths), slice_count(flow.sizes, widths)
    touched = {value for value, axes in flow.inputs if not widths.keys().isdisjoint(axes)}
    total = SLICE_SECONDS * (slices - 1)
    for step, indices in zip(flow.steps, step_indices(flow), strict=True):
        out, *operands = step
        if not touched.isdisjoint(operands):
            touched.add(out)
        moved = sum(volume(flow.legs[value], sizes) for value in step if value != NONE)
        total += step_seconds(volume(indices, sizes), moved) * (slices if out in touched else 1)
    return total
