"""Algorithms, written on the public names of `tngraph` alone."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tngraph.algorithms.calculus.heat import heat
from tngraph.algorithms.calculus.poisson import poisson
from tngraph.algorithms.calculus.schroedinger import schroedinger
from tngraph.algorithms.convergence import ConvergenceWarning
from tngraph.algorithms.cross.black_box import BlackBox
from tngraph.algorithms.cross.extremes import extremes
from tngraph.algorithms.cross.integration import Integral, integrate
from tngraph.algorithms.cross.interpolation import Cross, tci
from tngraph.algorithms.cross.optimisation import Optimum, maximise, minimise
from tngraph.algorithms.cross.quantics import GridFunction, Quantics
from tngraph.algorithms.dynamics.correlations import Correlation, correlation
from tngraph.algorithms.dynamics.evolution import evolve
from tngraph.algorithms.dynamics.result import Evolution
from tngraph.algorithms.dynamics.thermal import Thermal, thermal
from tngraph.algorithms.eigenstates.dmrg import dmrg, excited_states
from tngraph.algorithms.eigenstates.result import Eigenstate
from tngraph.algorithms.equations.solver import Solution, solve
from tngraph.algorithms.matrices import TTMatrix
from tngraph.algorithms.spectral.forest import read_brackets
from tngraph.algorithms.spectral.recurrent import learn_rnn
from tngraph.algorithms.spectral.strings import read_pautomac
from tngraph.algorithms.spectral.tree_automata import TreeAutomaton
from tngraph.algorithms.spectral.uniform import UniformMPS

if TYPE_CHECKING:
    from tngraph.algorithms.generative.born import AdaptiveTree, BornMachine
    from tngraph.algorithms.generative.exact import ExactDMRG
    from tngraph.algorithms.generative.sketching import SketchedDensity
    from tngraph.algorithms.spectral.born import UniformBornMachine
    from tngraph.algorithms.spectral.learner import SpectralLearner
    from tngraph.algorithms.spectral.tree_learner import TreeLearner
    from tngraph.algorithms.supervised import features
    from tngraph.algorithms.supervised.models import Classifier, Regressor
    from tngraph.algorithms.supervised.overlaps import OverlapClassifier

__all__ = [
    "AdaptiveTree", "BlackBox", "BornMachine", "Classifier", "ConvergenceWarning", "Correlation",
    "Cross", "Eigenstate", "Evolution", "ExactDMRG", "GridFunction", "Integral", "Optimum",
    "OverlapClassifier", "Quantics", "Regressor", "SketchedDensity", "Solution", "SpectralLearner",
    "TTMatrix", "Thermal", "TreeAutomaton", "TreeLearner", "UniformBornMachine", "UniformMPS",
    "correlation", "dmrg", "evolve", "excited_states", "extremes", "features", "heat", "integrate",
    "learn_rnn", "maximise", "minimise", "poisson", "read_brackets", "read_pautomac",
    "schroedinger", "solve", "tci", "thermal",
]  # fmt: skip
_ESTIMATORS = {
    "AdaptiveTree": "generative.born",
    "BornMachine": "generative.born",
    "Classifier": "supervised.models",
    "OverlapClassifier": "supervised.overlaps",
    "Regressor": "supervised.models",
    "SpectralLearner": "spectral.learner",
    "UniformBornMachine": "spectral.born",
    "TreeLearner": "spectral.tree_learner",
    "ExactDMRG": "generative.exact",
    "SketchedDensity": "generative.sketching",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """The estimators are loaded on first use, since scikit-learn is slow to import."""
        if name == "features":
            return import_module(f"{__name__}.supervised.features")
        if name not in _ESTIMATORS:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_ESTIMATORS[name]}"), name)
