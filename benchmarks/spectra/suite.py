"""How many of the hard cases each tool solves, and how often it is wrong without saying so."""

import re
import warnings
from collections import defaultdict

import tngraph as tg
from benchmarks import harness
from benchmarks.harness import Table
from benchmarks.spectra import charged, peers, verdicts
from benchmarks.spectra.cases import KINDS, drawn

# Odd seeds, since tngraph was tuned on even ones. The peers are too slow to be given them all.
_SHARED_SEED, _MORE_SEEDS = 1, (3, 5)
_MOST_SECONDS = 60
_UNDERSTATED = 10
_TOOLS = {"tngraph": verdicts.ours, "TeNPy": peers.tenpy, "quimb": peers.quimb}
_NO_ANSWER = verdicts.Verdict(miss=float("inf"), converged=False, understatement=float("nan"))


def _attempt(tool, kind, seed):
    warnings.simplefilter("ignore")
    with harness.threads(1):
        try:
            return _TOOLS[tool](drawn(kind, seed), seed)
        except Exception as error:  # a tool that fails has not solved the case
            print(f"{tool} failed on {kind}, seed {seed}: {error!r:.100}", flush=True)
            return None


def _verdicts(kind, seed):
    """For each tool that tries the case."""
    peers_names = ["TeNPy", "quimb"] if drawn(kind, seed).count == 1 else ["TeNPy"]
    for tool in ["tngraph", *peers_names] if seed == _SHARED_SEED else ["tngraph"]:
        answer = harness.isolated(_attempt, tool, kind, seed, timeout=_MOST_SECONDS, forked=True)
        yield tool, verdicts.judged(kind, seed, answer) if answer else _NO_ANSWER


def correctness(options):
    harness.kernels_on_disk("float32", "float64", "complex128")
    kinds = [kind for kind in KINDS if re.search(options.only, kind)][:: 8 if options.quick else 1]
    groups = defaultdict(list)
    for seed in (_SHARED_SEED, *(() if options.quick else _MORE_SEEDS)):
        for kind in kinds:
            wanted = "ground state" if drawn(kind, seed).count == 1 else "several levels"
            for tool, verdict in _verdicts(kind, seed):
                groups["shared" if seed == _SHARED_SEED else "more", wanted, tool].append(verdict)
                if not verdict.solved or verdict.understatement > _UNDERSTATED:
                    print(f"{tool} on {kind}, seed {seed}: {verdict}", flush=True)
    table = Table(
        f"DMRG on {len(kinds)} kinds of hard case, with {_MOST_SECONDS} s for each",
        *("seeds", "wanted", "tool", "cases", "solved", "wrong but converged", "no answer"),
        f"error understated over {_UNDERSTATED} times",
    )
    for group, found in groups.items():
        solved = sum(verdict.solved for verdict in found)
        false = sum(verdict.converged and not verdict.solved for verdict in found)
        unanswered = sum(verdict is _NO_ANSWER for verdict in found)
        understated = sum(verdict.understatement > _UNDERSTATED for verdict in found)
        estimates = understated if "tngraph" in group else None
        table.row(*group, len(found), solved, false, unanswered, estimates)


def _in_a_sector(kind, seed):
    warnings.simplefilter("ignore")
    with harness.threads(1):
        exact = charged.target(kind, seed).exact
        return verdicts.judged(kind, seed, charged.ours(kind, seed), exact)


def in_sectors(options):
    kinds = [kind for kind in KINDS if re.search(options.only, kind)][:: 8 if options.quick else 1]
    table = Table(
        "DMRG on the hard cases that have charges, in a sector of those",
        *("seed", "cases", "solved", "wrong but converged", "no answer"),
        f"error understated over {_UNDERSTATED} times",
    )
    for seed in (_SHARED_SEED, *(() if options.quick else _MORE_SEEDS)):
        found = []
        for kind in kinds:
            if not charged.charges_of(tg.OpSum(drawn(kind, seed).terms)):
                continue
            # The time also covers the exact levels, or the dense run that tells the sector.
            verdict = harness.isolated(
                _in_a_sector, kind, seed, timeout=2 * _MOST_SECONDS, forked=True
            )
            found.append(verdict or _NO_ANSWER)
            if not found[-1].solved or found[-1].understatement > _UNDERSTATED:
                print(f"{kind}, seed {seed}: {found[-1]}", flush=True)
        solved = sum(verdict.solved for verdict in found)
        false = sum(verdict.converged and not verdict.solved for verdict in found)
        unanswered = sum(verdict is _NO_ANSWER for verdict in found)
        understated = sum(verdict.understatement > _UNDERSTATED for verdict in found)
        table.row(seed, len(found), solved, false, unanswered, understated)
