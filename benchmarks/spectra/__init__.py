"""Hard cases for DMRG, with answers that owe nothing to it."""
