"""Learn rules from examples: even parity, multiples of seven, and bars and stripes."""

import math

import numpy as np

from tngraph.algorithms import BornMachine, ExactDMRG


def bits(numbers, length=20):
    return (numbers[:, None] >> np.arange(length - 1, -1, -1) & 1).astype(np.uint8)


def bits_lost(rule, seed):
    """The loss on strings that training never had, above the ideal; and the model."""
    numbers = np.arange(2**20)
    valid, share, bond = {
        "parity": (np.bitwise_count(numbers) % 2 == 0, 0.02, 3),
        "sevens": (numbers % 7 == 0, 0.1, 7),
    }[rule]
    shuffled = np.random.default_rng(seed).permutation(numbers[valid])
    model = ExactDMRG(bond, random_state=seed).fit(bits(shuffled[: round(share * len(shuffled))]))
    return -model.score(bits(shuffled[-20_000:])) / math.log(2) - math.log2(len(shuffled)), model


def bars_and_stripes():
    stripes = bits(np.arange(16), 4)[:, :, None].repeat(4, 2)
    return np.unique(np.concatenate([stripes, stripes.mT]).reshape(-1, 16), axis=0)


if __name__ == "__main__":
    for rule in ("parity", "sevens"):
        lost, model = bits_lost(rule, 0)
        print(f"{rule}: {lost:.3f} bit above the ideal, with {model.tree_.parameters} parameters")
        assert lost < 0.05
    model = BornMachine(early_stopping=False).fit(images := bars_and_stripes())
    print(f"bars and stripes: loss {-model.score(images):.5f}; ln 30 is {math.log(30):.5f}")
    assert -model.score(images) < math.log(30) + 1e-3
    print(model.sample(1, given={0: 1, 1: 0}, random_state=0).reshape(4, 4))
