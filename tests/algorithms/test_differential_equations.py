"""The equations of Poisson, heat and Schroedinger, against solutions in the continuum."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import erf

from tests.algorithms.grids import assert_right, bell, learn
from tngraph.algorithms import heat, poisson, schroedinger

pi, SQUARE = np.pi, [(0, 1)] * 2
few = settings(max_examples=settings().max_examples // 13)


def test_poisson_at_30_bits():
    assert_right(poisson(learn(lambda x: -np.exp(x)), values=(1, np.e)), np.exp, 1e-9)


def test_a_source_that_does_not_vanish_at_the_walls():
    found = poisson(learn(lambda x, y: 2 * x * (1 - x) + 2 * y * (1 - y), SQUARE, 15))
    assert_right(found, lambda x, y: x * (1 - x) * y * (1 - y), 1e-7)


def test_sources_that_jump():
    found = poisson(learn(lambda x: 1.0 * (x > 0.3), bits=16))
    assert_right(found, lambda x: 0.245 * x - np.maximum(x - 0.3, 0) ** 2 / 2, 1e-3)
    sawtooth = poisson(learn(lambda x: 0.5 - x, bits=16), "periodic")
    assert_right(sawtooth, lambda x: x**3 / 6 - x * x / 4 + x / 12, 1e-3)


def test_values_are_read_only_on_the_boundary():
    zero = 0 * learn(np.add, SQUARE, 8, "fused")
    found = poisson(zero, values=lambda x, y: np.sin(pi * x) * (y == 1))
    assert_right(found + zero, lambda x, y: np.sin(pi * x) * np.sinh(pi * y) / np.sinh(pi), 1e-4)


@few
@given(st.integers(8, 16), st.booleans(), st.booleans(), st.integers(-9, 9), st.integers(1, 9))
def test_a_mode_of_any_size(bits, midpoints, periodic, decades, number):
    length, boundary = 10.0**decades, "periodic" if periodic else "fixed"
    k, amplitude = 2 * pi * number / length, (1 - 2j) * 1e10**decades

    def mode(x):
        return amplitude * np.sin(k * (x + length))

    f = learn(mode, (-length, 0), bits, midpoints=midpoints)
    assert_right(poisson(f, boundary), lambda x: mode(x) / k**2, 1e-6)
    assert_right(heat(f, 1 / k**2, boundary, diffusivity=2), lambda x: mode(x) / np.e**2, 1e-6)
    turned = schroedinger(f, 1 / k**2, None, boundary, mass=2)
    assert_right(turned, lambda x: mode(x) * np.exp(-0.25j), 1e-6)


def test_three_variables():
    def mode(x, y, z):
        return np.sin(pi * x) * np.sin(2 * pi * y) * np.sin(pi * z / 2)

    f, square = learn(mode, [*SQUARE, (0, 2)], 6, "branches"), 5.25 * pi * pi
    assert_right(heat(f, 1 / square), lambda *x: mode(*x) / np.e, 1e-6)
    assert_right(schroedinger(f, 2 / square), lambda *x: mode(*x) * np.exp(-1j), 1e-6)


def test_heat_from_a_start_that_differs_from_the_walls():
    found = heat(learn(np.ones_like, bits=15, midpoints=True), 1e-3, values=3)
    width = 2 * 1e-3**0.5
    assert_right(found, lambda x: 5 - 2 * erf(x / width) - 2 * erf((1 - x) / width), 1e-6)


def test_heat_keeps_a_narrow_peak():
    f = learn(lambda x: 1 + bell(1e6 * (x - 0.3)), start=[0.3])
    found = heat(f, 0.75e-12 / pi, "periodic")
    assert_right(found, lambda x: 1 + bell(5e5 * (x - 0.3)) / 2, 1e-6, near=0.3)


def test_heat_that_has_died_away_keeps_its_digits():
    found = heat(learn(lambda x: np.sin(pi * x), bits=12), 10)
    assert_right(found, lambda x: np.sin(pi * x) * np.exp(-10 * pi * pi), 1e-9)


def coherent(x, time):
    phase = time / 2 + 2 * x * np.sin(time) - np.sin(2 * time)
    return np.exp(-((x - 2 * np.cos(time)) ** 2) / 2 - 1j * phase)


@pytest.mark.parametrize(("boundary", "bits"), [("fixed", 14), ("periodic", 9)])
def test_an_oscillator_that_absorbs(boundary, bits):
    start = learn(lambda x: coherent(x, 0), (-10, 10), bits, midpoints=bits < 10)
    found = schroedinger(start, 2, lambda x: x * x / 2 - 0.5j, boundary)
    assert_right(found, lambda x: coherent(x, 2) / np.e, 1e-6)


def test_a_barrier_between_all_coarse_points():
    """The oracle is the exact Hamiltonian on sines, whose entries are integrals of cosines."""
    centre, half, height, time = 0.5123, 2e-4, 5e3, 0.01
    waves = pi * np.arange(1, 601)

    def cosine_integral(k):
        return 2 * half * np.cos(k * centre) * np.sinc(k * half / pi)

    barrier = cosine_integral(waves[:, None] - waves) - cosine_integral(waves[:, None] + waves)
    energies, states = np.linalg.eigh(np.diag(waves**2 / 2) + height * barrier)
    weights = states @ (np.exp(-1j * energies * time) * states[0])
    start = learn(lambda x: np.sin(pi * x), bits=20)
    potential = learn(lambda x: height * (abs(x - centre) < half), bits=20, start=[centre])
    found = schroedinger(start, time, potential, tol=0.05)
    assert_right(found, lambda x: np.sin(np.outer(x, waves)) @ weights, 0.05, near=centre)
    assert found.error < abs(found(centre) - np.exp(-0.5j * pi * pi * time)) / 4


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        (lambda f: poisson(f, "periodic"), "mean of 1"),
        (lambda f: poisson(f, "periodic", 1), "takes no values"),
        (lambda f: poisson(f, "open"), "boundary must"),
        (lambda f: poisson(f, values=[1, 2, 3]), "values must"),
        (lambda f: heat(f, -1), "backwards"),
        (lambda f: heat(f, 1e-12), "against a wall"),
        (lambda f: schroedinger(f, 1, mass=0), "mass"),
        (lambda f: schroedinger(f, 1), "may be off"),
        (lambda _: poisson(learn(np.sign, (-1, 2), 8)), "more bits"),
        (
            lambda _: poisson(learn(np.add, SQUARE, 5), values=lambda x, y: 1.0 * (y == 1)),
            "jump at",
        ),
    ],
)
def test_refusals(job, cause):
    with pytest.raises(ValueError, match=cause):
        job(learn(np.ones_like, bits=10))


def test_too_few_steps_are_not_taken_for_too_few_modes(monkeypatch):
    monkeypatch.setattr("tngraph.algorithms.calculus.schroedinger._MOST_WORK", 1e6)
    packet = learn(lambda x: np.exp(-x * x / 2 + 3j * x), (-10, 10), 16)
    with pytest.raises(ValueError, match="steps are too few"):
        schroedinger(packet, 2, lambda x: 1e3 * bell(1e3 * (x - 3)))
