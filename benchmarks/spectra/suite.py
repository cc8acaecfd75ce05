"""How many of the hard cases each tool solves, and how often it is wrong without saying so."""

import re
import warnings
from collections import defaultdict

from benchmarks import harness
from benchmarks.harness import Seconds, Table
from benchmarks.spectra import peers, verdicts
from benchmarks.spectra.cases import KINDS, Case, drawn
from benchmarks.spectra.terms import chain, exchange

_SEEDS = 1, 3  # odd ones, since tngraph was tuned on the even
_MOST_SECONDS = 60
_UNDERSTATED = 10
_TOOLS = {"tngraph": verdicts.ours, "TeNPy": peers.tenpy, "quimb": peers.quimb}
_WARM_UP = Case(exchange(chain(5), spin=1.5), bond=11)
_NO_ANSWER = verdicts.Verdict(miss=float("inf"), converged=False, understatement=float("nan"))


def _attempt(tool, kind, seed):
    warnings.simplefilter("ignore")
    with harness.threads(1):
        _TOOLS[tool](_WARM_UP, seed)
        try:
            return harness.once(lambda: _TOOLS[tool](drawn(kind, seed), seed))
        except Exception as error:  # a tool that fails has not solved the case
            print(f"{tool} failed on {kind}, seed {seed}: {error!r:.100}", flush=True)
            return None


def _outcomes(kind, seed):
    """For each tool that can try the case: its verdict and its time."""
    for tool in _TOOLS if drawn(kind, seed).count == 1 else ("tngraph", "TeNPy"):
        run = harness.isolated(_attempt, tool, kind, seed, timeout=_MOST_SECONDS, forked=True)
        verdict = verdicts.judged(kind, seed, run.result) if run else _NO_ANSWER
        yield tool, verdict, run.seconds if run else _MOST_SECONDS


def correctness(options):
    harness.kernels_on_disk("float32", "float64", "complex128")
    kinds = [kind for kind in KINDS if re.search(options.only, kind)][:: 8 if options.quick else 1]
    groups = defaultdict(list)
    for seed in _SEEDS[: 1 if options.quick else None]:
        for kind in kinds:
            wanted = "the ground state" if drawn(kind, seed).count == 1 else "several levels"
            for tool, verdict, seconds in _outcomes(kind, seed):
                groups[wanted, tool].append((verdict, seconds))
                if (
                    not (verdict.solved and verdict.converged)
                    or verdict.understatement > _UNDERSTATED
                ):
                    figures = ", ".join(f"{k} {v:.2g}" for k, v in verdict._asdict().items())
                    print(f"{tool} on {kind}, seed {seed}: {figures}, {seconds:.2g} s", flush=True)
    table = Table(
        f"DMRG on {len(kinds)} kinds of hard case, with {_MOST_SECONDS} s for each",
        *("wanted", "tool", "cases", "solved", "wrong but converged"),
        *(f"error understated over {_UNDERSTATED} times", "median time"),
    )
    for (wanted, tool), rows in sorted(groups.items(), key=lambda item: item[0][0], reverse=True):
        found, times = zip(*rows, strict=True)
        solved = sum(verdict.solved for verdict in found)
        false = sum(verdict.converged and not verdict.solved for verdict in found)
        understated = sum(verdict.understatement > _UNDERSTATED for verdict in found)
        estimates = understated if tool == "tngraph" else None
        median = Seconds(sorted(times)[len(times) // 2])
        table.row(wanted, tool, len(rows), solved, false, estimates, median)
