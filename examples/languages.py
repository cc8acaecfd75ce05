"""A uniform Born machine learns a language from short strings, and writes longer ones."""

import itertools
import re

import numpy as np

from tngraph.algorithms import UniformBornMachine


def _balanced(string):
    depths = np.cumsum([{"(": 1, ")": -1}.get(symbol, 0) for symbol in string])
    return depths.min() >= 0 == depths[-1]


LANGUAGES = {
    "Tomita 3": lambda s: not re.search("(?<!1)1(11)*0(00)*(?!0)", s),
    "Tomita 4": lambda s: "000" not in s,
    "Tomita 5": lambda s: s.count("0") % 2 == s.count("1") % 2 == 0,
    "Tomita 6": lambda s: (s.count("0") - s.count("1")) % 3 == 0,
    "Tomita 7": lambda s: bool(re.fullmatch("0*1*0*1*", s)),
    "Motzkin": _balanced,
}


def motzkin_strings(length, count, random):
    steps = random.integers(-1, 2, ((length**2 // 4 + 24) * count, length), np.int8)
    depths = steps.cumsum(1, np.int8)
    valid = steps[(depths.min(1) >= 0) & (depths[:, -1] == 0)]
    return list(dict.fromkeys("".join("*()"[step] for step in row) for row in valid))[:count]


def training_strings(name, count, seed):
    """Distinct strings of the language: of length 15 for Motzkin, and else of 1 to 15."""
    random = np.random.default_rng(seed)
    if name == "Motzkin":
        return motzkin_strings(15, count, random)
    every = ("".join(s) for size in range(1, 16) for s in itertools.product("01", repeat=size))
    return random.permutation(list(filter(LANGUAGES[name], every)))[:count].tolist()


def grammatical(model, name, patterns):
    """The share, of samples that match each pattern."""
    drawn = (model.sample(1000 // len(patterns), p, at) for at, p in enumerate(patterns))
    return np.mean([LANGUAGES[name](string) for strings in drawn for string in strings])


if __name__ == "__main__":
    model = UniformBornMachine(4).fit(training_strings("Tomita 4", 1000, 0))
    print("no three zeros in a row:", model.sample(3, "00.{8}(01|10)*11", random_state=0))
    print(f"grammatical at length 30: {(share := grammatical(model, 'Tomita 4', ['.{30}'])):.1%}")
    print("of length 20:", model.sample(2, length=20, random_state=0))
    assert share > 0.99
