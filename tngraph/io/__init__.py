"""The saved format, and readers of other tools' files and objects."""

from tngraph.io.others import Shapes, from_quimb, read_cotengra
from tngraph.io.saved import load, save
from tngraph.io.uai import read_uai

__all__ = ["Shapes", "from_quimb", "load", "read_cotengra", "read_uai", "save"]
