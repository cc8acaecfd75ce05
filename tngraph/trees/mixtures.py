"""Random mixtures of all that crosses a bond: the directions that an expansion tries."""

from collections import Counter
from collections.abc import Sequence
from functools import reduce

import numpy as np

from tngraph.graph.charged import charged
from tngraph.graph.direct import contract
from tngraph.graph.tensor import Index, Tensor
from tngraph.sectors.layout import layout_of
from tngraph.sectors.space import Space
from tngraph.trees.samples import SAMPLE
from tngraph.trees.skeleton import as_charged


def of_dense(
    parts: Sequence[Tensor],
    rows: Sequence[Index],
    count: int,
    like: Tensor,
    random: np.random.Generator,
) -> Tensor:
    """The parts' product, with `SAMPLE` in place of all its legs but these rows."""
    crossing = _crossing(parts, rows)
    # A product of random factors costs far less to draw and to apply than a full one.
    mixing: list[Tensor] = []
    for part in parts:
        sizes = {index: size for index, size in part.sizes.items() if index in crossing}
        if sizes or (not mixing and part is parts[-1]):
            noise = Tensor(random.random((*sizes.values(), count), "f") - 0.5, (*sizes, SAMPLE))
            mixing.append(noise.to(like.backend, like.dtype))
    return contract(*reversed(parts), *mixing, output=(*rows, SAMPLE))


def of_charged(
    parts: Sequence[Tensor],
    rows: Sequence[Index],
    sample: Space,
    flux: int,
    random: np.random.Generator,
) -> Tensor:
    """The same, with this space on `SAMPLE`, and this code as its whole charge."""
    tensors, crossing, symmetry = (
        list(map(as_charged, parts)),
        _crossing(parts, rows),
        sample.symmetry,
    )
    legs = {i: space.dual for part in tensors for i, space in part.spaces.items() if i in crossing}
    held = reduce(symmetry.add, [part.layout.flux for part in tensors])
    lacking = int(symmetry.add(flux, symmetry.negated(held)))
    layout = layout_of(symmetry, (*legs.values(), sample), len(legs), lacking)
    noise = charged(layout, random.random(layout.size) - 0.5, (*legs, SAMPLE))
    return contract(*parts, noise.to(parts[0].backend, parts[0].dtype), output=(*rows, SAMPLE))


def _crossing(parts: Sequence[Tensor], rows: Sequence[Index]) -> set[Index]:
    held = Counter(index for part in parts for index in part.indices)
    return {index for index, count in held.items() if count == 1}.difference(rows)
