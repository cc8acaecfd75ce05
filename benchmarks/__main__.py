import argparse
import os
from importlib import import_module
from pathlib import Path

SUITES = {
    "planning": "planning.flops",
    "sliced": "planning.sliced",
    "paths": "running.given_paths",
    "plans": "running.own_plans",
    "calls": "latency.repeated_calls",
    "variety": "variety.interfaces",
    "survey": "survey.features",
    "first": "latency.first_calls",
    "process": "latency.new_process",
    "limits": "scale.memory_limits",
    "resident": "resident.peaks",
    "inference": "scale.inference",
    "stress": "stress.tenfold",
    "workers": "scale.workers",
    "dmrg": "ground_states.suites.race",
    "dense_dmrg": "ground_states.suites.without_charges",
    "dmrg_threads": "ground_states.suites.threads",
    "dmrg_memory": "ground_states.suites.memory",
    "charged_spectra": "spectra.suite.in_sectors",
    "spectra": "spectra.suite.correctness",
    "quench": "dynamics.suites.quench",
    "long_range": "dynamics.suites.long_range",
    "tree_quench": "dynamics.suites.tree_quench",
    "thermal": "dynamics.suites.thermal_energy",
    "products": "equations.products",
    "systems": "equations.systems",
    "calculus": "calculus.calculus",
    "trees": "trees.operations",
    "gates": "gates.circuits",
    "blocks": "blocks.operations",
    "measurements": "measurements.products",
    "rules": "generative.rules",
    "capacity": "generative.capacity",
    "densities": "generative.densities",
    "structure": "generative.structure",
    "sketching": "generative.sketching",
    "small_tables": "density_tables.small_tables",
    "continuous": "density_tables.continuous",
    "gaps": "density_tables.gaps",
    "length": "ground_states.suites.length",
    "cross": "cross.interpolation",
    "hard_cross": "hard_cross.cross",
    "hard_integrals": "integrals.hard",
    "integrals": "integrals.integrals",
    "optima": "optima.optima",
    "tables": "supervised.tables",
    "raw_tables": "tables.raw_tables",
    "generated_tables": "tables.generated_tables",
    "completion": "tables.completion",
    "predictions": "tables.predictions",
    "digits": "supervised.digits",
    "clothes": "supervised.clothes",
    "race": "supervised.race",
    "growth": "supervised.growth",
    "automata": "sequences.automata",
    "languages": "sequences.formal_languages",
    "words": "sequences.english_words",
    "tags": "sequences.tag_trees",
    "devices": "devices.against_the_cpu",
}


def main():
    parser = argparse.ArgumentParser("python -m benchmarks")
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)} (default: all)")
    add("--quick", action="store_true", help="few inputs, all generated, and shorter searches")
    add("--backend", default="numpy", help="numpy or cupy")
    add("--only", default="", help="only the inputs whose name matches this regular expression")
    folder = Path(__file__).parents[2] / "shared"
    add("--data", type=Path, default=folder, help="holds networks/ and data/, if it exists")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}")
    # These hold OpenBLAS, and so every peer, to older instructions than our kernels use.
    # It reads them as NumPy loads, which is why no suite is imported before this.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    print(import_module("benchmarks.machine").description(options.backend), flush=True)
    for suite in options.suites or SUITES:
        module, function = SUITES[suite].rsplit(".", 1)
        getattr(import_module(f"benchmarks.{module}"), function)(options)


if __name__ == "__main__":
    main()
