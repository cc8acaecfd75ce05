"""A correlation in a MERA, checked against its dense state."""

import numpy as np

import tngraph as tg

ket = tg.builders.mera(16, bond=4)
z, measured = np.diag([1.0, -1.0]), [("site", 3), ("site", 4)]
inner = {site: ("inner", site) for site in measured}
operator = tg.Network({site: tg.Tensor(z, [site, inner[site]]) for site in measured})
found = (ket.bra() @ (operator @ ket.rename(inner))).contract().item()

chances = (ket.contract().data ** 2).reshape(8, 2, 2, -1).sum((0, 3))
expected = z.diagonal() @ chances @ z.diagonal()
print(f"<Z3 Z4> = {found:.12f}; dense {expected:.12f}")
assert abs(found - expected) < 1e-12
