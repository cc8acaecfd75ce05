"""An oracle for fermionic networks: dense arrays, one exchange of neighbouring legs at a time."""

from typing import NamedTuple

import numpy as np

import tngraph as tg


class Leg(NamedTuple):
    name: object
    odd: np.ndarray
    is_ket: bool


class Graded(NamedTuple):
    array: np.ndarray
    legs: list


def graded(tensor):
    """With its dummy legs in front."""
    dummies = [Leg(("label", label), np.ones(1, bool), True) for label in tensor.labels]
    legs = [
        Leg(name, space.odd, not space.is_dual)
        for name, space in zip(tensor.indices, tensor.layout.spaces, strict=True)
    ]
    return Graded(np.asarray(tensor).reshape((1,) * len(dummies) + tensor.shape), dummies + legs)


def exchanged(tensor, at):
    """Legs `at` and `at + 1`."""
    array, legs = tensor
    signs = 1 - 2 * np.outer(legs[at].odd, legs[at + 1].odd)
    array = array * signs.reshape(signs.shape + (1,) * (len(legs) - at - 2))
    return Graded(array.swapaxes(at, at + 1), [*legs[:at], legs[at + 1], legs[at], *legs[at + 2 :]])


def in_order(tensor, key):
    for end in reversed(range(len(tensor.legs))):
        for at in range(end):
            if key(tensor.legs[at]) > key(tensor.legs[at + 1]):
                tensor = exchanged(tensor, at)
    return tensor


def summed(tensor, name):
    """The two legs of this name, once they stand in front with the bra first."""
    array, legs = in_order(tensor, lambda leg: (leg.name != name, leg.name == name and leg.is_ket))
    return Graded(np.trace(array), legs[2:])


def value(tensors, output):
    total = Graded(np.ones(()), [])
    for tensor in map(graded, tensors):
        total = Graded(np.multiply.outer(total.array, tensor.array), total.legs + tensor.legs)
        names = [leg.name for leg in total.legs]
        for name in dict.fromkeys(name for name in names if names.count(name) == 2):
            total = summed(total, name)
    labels = sorted(leg.name for leg in total.legs if leg.name not in output)
    order = [*labels, *output]
    array = in_order(total, lambda leg: order.index(leg.name)).array
    return array.reshape(array.shape[len(labels) :])


KINDS = "U(1)", "Z3 x U(1)", "parity", "fermions"


def random_space(random, kind, most=5):
    size = random.integers(1, most + 1)
    number, other = random.integers(0, 3, (2, size))
    if kind == "U(1)":
        return tg.Space({"Sz": number / 2})
    if kind == "Z3 x U(1)":
        return tg.Space({"k": other, "N": number % 2}, {"k": 3})
    return tg.Space({"N": number} if kind == "fermions" else {}, odd=number % 2)


def random_tensor(random, legs, dtype=float):
    """Of the charge of a random entry."""
    flux = np.zeros((), np.int64)
    symmetry = next(iter(legs.values())).symmetry
    for space in legs.values():
        flux = symmetry.add(flux[..., None], space.codes)
    array = random.standard_normal(flux.shape)
    if np.dtype(dtype).kind == "c":
        array = array + 1j * random.standard_normal(flux.shape)
    return tg.ChargedTensor((array * (flux == random.choice(flux.ravel()))).astype(dtype), legs)


def random_network(random, kind, count, dtype=float):
    """Tensors on a random graph with loops and directions, and its open indices."""
    legs = [{} for _ in range(count)]
    edges = [(at, random.integers(at)) for at in range(1, count)]
    edges += [random.choice(count, 2, replace=False) for _ in range(2 * (count > 1))]
    for name, ends in enumerate([*edges, *random.integers(count, size=(3, 1))]):
        space = random_space(random, kind, 4)
        space = space.dual if random.random() < 0.5 else space
        for end, own in zip(ends, (space, space.dual), strict=False):
            legs[end][name] = own
    shuffled = [
        {name: own[name] for name in random.permutation(list(own)).tolist()} for own in legs
    ]
    output = (len(edges) + random.permutation(3)).tolist()
    return [random_tensor(random, own, dtype) for own in shuffled], output
