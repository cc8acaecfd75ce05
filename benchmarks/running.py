"""How fast a planned contraction runs."""

from functools import partial
from importlib.util import find_spec

import cotengra
import opt_einsum

import tngraph as tg
from benchmarks import networks
from benchmarks.harness import Table, best, fastest, peak_bytes, ratio, warm_kernels
from benchmarks.planning import cotengra_paths
from tngraph.support.units import bytes_text


def peers(case, path, arrays):
    """Saved expressions of cotengra and opt_einsum, on these arrays and on PyTorch's."""
    tree = cotengra.ContractionTree.from_path(*case.symbols, path=path)
    expressions = {
        "cotengra": tree.get_contractor(),
        "opt_einsum": opt_einsum.contract_expression(
            case.equation, *(a.shape for a in arrays), optimize=path
        ),
    }
    libraries = {tg.backend_of(arrays[0]).xp.__name__: arrays}
    if find_spec("torch"):
        import torch

        libraries["torch"] = list(map(torch.from_dlpack, arrays))
    return {
        f"{name} on {library}": partial(expression, *operands)
        for name, expression in expressions.items()
        for library, operands in libraries.items()
    }


def _arrays(case, options):
    return list(map(tg.get_backend(options.backend).from_host, case.arrays()))


def peers_with_own_plans(case, seconds, arrays):
    return {
        f"{name}, {planner}": function
        for planner, path in cotengra_paths(case, seconds).items()
        for name, function in peers(case, path, arrays).items()
    }


def given_paths(options):
    table = Table(
        "Running the same path, float64",
        *("network", "tngraph", "fastest peer", "which", "ratio", "our peak", "cotengra's peak"),
    )
    warm_kernels()
    generated = [
        case._replace(path=tg.plan(*case.shapes, "flops").path)
        for case in networks.chosen(options, networks.runnable())
    ]
    for cases in (networks.chosen(options, networks.published(options, True)), generated):
        for case in cases:
            arrays = _arrays(case, options)
            program = tg.plan(*case.shapes, path=case.path).compile(backend=options.backend)
            ours, expected = best(partial(program, *arrays))
            others = peers(case, case.path, arrays)
            theirs, name = fastest(others, expected)
            peaks = [None, None]
            if options.backend == "numpy":
                runs = partial(program, *arrays), others["cotengra on numpy"]
                peaks = [bytes_text(peak_bytes(run)) for run in runs]
            table.row(case.name, ours, theirs, name, ratio(theirs, ours), *peaks)
        table.mean()


def own_plans(options):
    seconds = 0.5 if options.quick else 3
    table = Table(
        f"Running each tool's own plan, from {seconds} s of search",
        *("network", "tngraph", "cotengra's plan", "run by", "ratio"),
        *("tngraph on the published path", "our plan's gain on that"),
    )
    warm_kernels()
    for cases in (networks.published(options, True), networks.runnable()):
        for case in networks.chosen(options, cases):
            arrays = _arrays(case, options)
            program = tg.plan(*case.shapes, seconds=seconds).compile(backend=options.backend)
            ours, expected = best(partial(program, *arrays))
            theirs, name = fastest(peers_with_own_plans(case, seconds, arrays), expected)
            published = None
            if case.path:
                given = tg.plan(*case.shapes, path=case.path).compile(backend=options.backend)
                published = best(partial(given, *arrays)).seconds
            gain = ratio(published, ours)
            table.row(case.name, ours, theirs, name, ratio(theirs, ours), published, gain)
        table.mean(median=True)
