"""The order of symbols, on which seeded fits and samples rest, follows no hash or address."""

import os
import subprocess
import sys

import pytest

from tngraph.algorithms import SpectralLearner

PROGRAM = """
import numpy as np
from tngraph.algorithms import BornMachine, SpectralLearner, TreeLearner

letters = set("abcdef")
table = np.array([["a", 1.5], ["b", "1.5"], ["c", b"x"], ["d", "b'x'"]], object)
print(BornMachine(2, categories={0: letters}).fit(table).sample(9, random_state=0).tolist())
print(SpectralLearner(1, alphabet=letters).fit(["ab", "cd", "f"]).sample(9, 0))
print(TreeLearner(1, letters).fit(["a", "b", "c", ("d", "e")]).sample(9, 0))
tokens = [None, "None", 0.5, "0.5", frozenset("az"), frozenset("by"), frozenset("cx")]
print([tokens.index(token) for token in SpectralLearner(1).fit([tokens]).alphabet_])
"""


@pytest.mark.slow
def test_the_hash_seed_changes_nothing():
    def output(seed):
        environment = os.environ | {"PYTHONHASHSEED": seed}
        return subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment)

    assert output("1") == output("2")


def test_objects_with_no_text_keep_the_order_of_the_data():
    tokens = sorted((object() for _ in range(5)), key=id, reverse=True)
    assert SpectralLearner(1, max_sweeps=0).fit([tokens]).alphabet_ == tokens
