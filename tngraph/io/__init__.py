"""The saved format, and readers of other tools' files and objects."""

from tngraph.io.fcidump import read_fcidump
from tngraph.io.others import Shapes, from_quimb, read_cotengra
from tngraph.io.quimb_chains import from_quimb_mpo, from_quimb_mps, to_quimb_mpo, to_quimb_mps
from tngraph.io.saved import fingerprint, load, save
from tngraph.io.uai import read_uai
from tngraph.support.archive import Pacer
from tngraph.support.results import Result

__all__ = [
    "Pacer", "Result", "Shapes", "fingerprint", "from_quimb", "from_quimb_mpo", "from_quimb_mps",
    "load", "read_cotengra", "read_fcidump", "read_uai", "save", "to_quimb_mpo", "to_quimb_mps",
]  # fmt: skip
