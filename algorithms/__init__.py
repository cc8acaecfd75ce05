"""Algorithms, written on the public names of `tngraph` alone."""

from tngraph.algorithms.dmrg import Eigenstate, dmrg, excited_states

__all__ = ["Eigenstate", "dmrg", "excited_states"]
