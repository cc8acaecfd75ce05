"""How good an order each planner finds in a given time."""

import math
import time
import warnings
from importlib.util import find_spec

import tngraph as tg
from benchmarks import networks
from benchmarks.harness import CORES, Ratio, Table, isolated, once, warm_kernels

CHEAP_PLANNERS = "greedy", "random-greedy"
_MOST_ELEMENTS, _MOST_MULTIPLICATIONS, _MOST_AXES = 2**29, 1e12, 64


def cotengra_search(case, seconds, minimize="flops", **settings):
    import cotengra

    warnings.simplefilter("ignore")
    search = cotengra.HyperOptimizer(
        minimize=minimize, max_time=seconds, max_repeats=10**6, parallel=CORES, **settings
    )
    return search.search(*case.symbols)


def cotengra_planner(name):
    """Its `optimize` argument. The random one is seeded, so its plan can be checked beforehand."""
    import cotengra

    if name == "random-greedy":
        return cotengra.RandomGreedyOptimizer(max_repeats=32, seed=0)
    return name


def _can_run(tree):
    axes = max(len(tree.get_legs(node)) for node, _, _ in tree.traverse())
    small = tree.max_size() <= _MOST_ELEMENTS and axes <= _MOST_AXES
    return small and tree.contraction_cost() <= _MOST_MULTIPLICATIONS


def _cost_and_path(case, planner, seconds):
    import cotengra

    if planner == "search":
        tree = cotengra_search(case, seconds, "combo")
    else:
        tree = cotengra.array_contract_tree(*case.symbols, optimize=cotengra_planner(planner))
    return (tree.combo_cost(), tree.get_path()) if _can_run(tree) else None


def _planned(case, planner, seconds=None):
    """In another process, so that this one keeps no plan and none of cotengra's workers."""
    return isolated(_cost_and_path, case, planner, seconds, timeout=60, forked=True)


def cheap_planners(case):
    """Those whose plan can run. A greedy one may ask for more memory than there is."""
    return [planner for planner in CHEAP_PLANNERS if _planned(case, planner)]


def cotengra_paths(case, seconds):
    """By planner, cotengra's cheapest path, and the next if that is close enough to win."""
    found = {}
    for planner in (*CHEAP_PLANNERS, "auto", "search"):
        if plan := _planned(case, planner, seconds):
            found.setdefault(plan[0], (planner, plan[1]))
    return dict(found[cost] for cost in sorted(found)[:2] if cost <= 2 * min(found))


def _cotengra(case, seconds, settings):
    taken, tree = once(lambda: cotengra_search(case, seconds, **settings))
    return math.log2(tree.contraction_cost()), taken


def _omeco(case, seconds, bits=None):
    """One trial on each core, with as many sweeps as a short run says will fill the time."""
    import omeco

    score = omeco.ScoreFunction(sc_weight=1.0 if bits else 0.0, sc_target=bits or 1000.0)

    def search(sweeps):
        steps = min(sweeps, 300)
        betas = [0.01 + 15 * step / steps for step in range(1, steps + 1)]
        free = omeco.ScoreFunction(sc_weight=0.0, sc_target=1000.0)
        method = omeco.TreeSA(ntrials=CORES, niters=sweeps // steps, betas=betas, score=free)
        return omeco.optimize_code(*case.shapes, method)

    share = seconds / 2 if bits else seconds
    fixed, short = once(lambda: search(1))[0], once(lambda: search(101))[0]
    start = time.perf_counter()
    tree = search(max(int(100 * (share - fixed) / max(short - fixed, 1e-4)), 20))
    if not bits:
        return tree.complexity(case.inputs, case.sizes).tc, time.perf_counter() - start

    def cut(sweeps):
        slicer = omeco.TreeSASlicer(ntrials=CORES, niters=sweeps, score=score)
        return omeco.slice_code(tree, case.inputs, case.sizes, slicer)

    searched = time.perf_counter() - start
    taken, found = once(lambda: cut(max(int(10 * share / once(lambda: cut(10))[0] * 0.9), 1)))
    return found.complexity(case.inputs, case.sizes).tc, searched + taken


def _ours(case, seconds, largest=math.inf):
    taken, plan = once(lambda: tg.plan(*case.shapes, "flops", math.inf, seconds, largest=largest))
    return math.log2(plan.flops), taken


def _text(found):
    return found and f"{found[0]:.2f} ({found[1]:.1f} s)"


def _times(theirs, ours):
    return theirs and Ratio(2 ** (theirs[0] - ours[0]))


def flops(options):
    long, short = (1, 0.3) if options.quick else (10, 1)
    table = Table(
        "Planning: log2 multiplications (and the time really taken)",
        *("network", "tensors", f"tngraph, {long} s", f"tngraph, {short} s"),
        *(f"cotengra, {long} s", f"omeco, {short} s", f"omeco's flops / ours, {short} s"),
    )
    generated = [networks.regular(260, 2), networks.lattice(24, 2), networks.circuit(6, 7, 16)]
    warm_kernels()
    for cases in (networks.published(options, with_path=False), generated):
        for case in networks.chosen(options, cases):
            ours = _ours(case, long), _ours(case, short)
            theirs = isolated(_cotengra, case, long, {}, timeout=3 * long + 5)
            rust = find_spec("omeco") and isolated(_omeco, case, short, timeout=30)
            table.row(
                case.name,
                len(case.inputs),
                *map(_text, (*ours, theirs, rust)),
                _times(rust, ours[1]),
            )
        table.mean()


def sliced(options):
    cases = [c for c in networks.published(options, False) if c.name == "sycamore_n53_m20"]
    case, bits, seconds = (cases[0], 30, 60) if cases else (networks.circuit(6, 6, 14), 20, 3)
    table = Table(
        f"{case.name} in slices of at most 2^{bits} elements, {seconds} s of planning",
        *("planner", "log2 multiplications", "its flops / ours"),
    )
    warm_kernels()
    table.row("tngraph", _text(ours := _ours(case, seconds, 2**bits)), "")
    for name, settings in (
        ("slicing and reconfiguring", {"slicing_reconf_opts": {"target_size": 2**bits}}),
        ("annealing", {"simulated_annealing_opts": {"target_size": 2**bits}}),
    ):
        theirs = isolated(_cotengra, case, seconds, settings, timeout=2 * seconds + 10)
        table.row(f"cotengra, {name}", _text(theirs), _times(theirs, ours))
    rust = find_spec("omeco") and isolated(_omeco, case, seconds, bits, timeout=3 * seconds + 10)
    table.row("omeco", _text(rust), _times(rust, ours))
