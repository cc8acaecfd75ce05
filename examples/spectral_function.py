"""What neutrons see of a Heisenberg chain: S(q, omega), with its continuum of two spinons.

The picture in the manual comes from `python examples/spectral_function.py 32`.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import tngraph as tg
from tngraph.algorithms import correlation, dmrg

length = int(sys.argv[1]) if sys.argv[1:] else 12
middle = length // 2
H = tg.models.heisenberg(length)
ground = dmrg(H, max_bond=64, sector={"Sz": 0})

# Spinons move at pi / 2, so this is about when they reach the ends.
times = np.arange(0, 0.35 * length, 0.5)
result = correlation(H, ground.state, "Sz", {middle: "Sz"}, times, tol=1e-2)
print(f"{len(times)} times, to bond {result.history[-1]['bond']}, error {result.errors[-1]:.0e}")

momenta, omegas = np.linspace(0, 2 * np.pi, 201), np.linspace(0, 4, 161)
phases = np.cos(np.outer(np.arange(length) - middle, momenta))
spectrum = result.spectrum(omegas, phases)

# Over all frequencies it adds up to the structure factor of the ground state.
whole = np.linspace(-2 * np.pi, 2 * np.pi, 201)
static = ground.state.correlations(tg.sites.spin()["Sz"])[middle] @ phases
assert np.allclose(np.trapezoid(result.spectrum(whole, phases), whole, axis=0), static)

figure, axes = plt.subplots(figsize=(6.5, 4), layout="constrained")
mesh = axes.pcolormesh(momenta / np.pi, omegas, spectrum, cmap="magma", vmin=0, vmax=0.5)
for edge in np.pi / 2 * abs(np.sin(momenta)), np.pi * np.sin(momenta / 2):
    axes.plot(momenta / np.pi, edge, "w--", linewidth=0.8)
axes.set(xlabel=r"$q / \pi$", ylabel=r"$\omega / J$", title=f"Heisenberg chain of {length} spins")
figure.colorbar(mesh, label=r"$S^{zz}(q, \omega)$", extend="max")
figure.savefig("spectral_function.png", dpi=90)
