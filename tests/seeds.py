"""Seeds of tests that take seconds for each."""

import pytest


def seeds(usual, further):
    """The further ones run with `-m further`."""
    return [*usual, *(pytest.param(seed, marks=pytest.mark.further) for seed in further)]
