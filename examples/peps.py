"""The norm of a PEPS, whole and under a memory limit, checked against its dense state."""

import numpy as np

import tngraph as tg

ket = tg.builders.peps(4, 4, bond=4, dtype=complex)
sandwich = ket.bra() @ ket
expected = np.linalg.norm(ket.contract().data)
for memory in (None, "250kB"):
    plan = sandwich.plan(memory=memory)
    norm = sandwich.contract(plan).item().real ** 0.5
    print(f"norm {norm:.12f}, in {plan.slices} slices and {plan.peak_bytes:,} bytes")
    assert abs(norm - expected) < 1e-12
print(f"dense {expected:.12f}")
