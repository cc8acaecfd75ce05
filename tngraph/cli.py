"""The command line: `tngraph plan FILE` and `tngraph contract FILE`."""

import argparse
import math
import os
import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tngraph import io
from tngraph.graph import builders
from tngraph.graph.network import Network
from tngraph.graph.tensor import require_dense
from tngraph.runtime.plan import Plan, plan


def _image(name: str) -> Path:
    """Matplotlib would add a missing suffix itself, after the name had been checked."""
    return Path(name if os.path.splitext(name)[1][1:] else name.rstrip(".") + ".png")


def _parser() -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(add_help=False)
    add = common.add_argument
    add("file", type=Path, help="a .uai model, a .json contraction, or a file of tngraph.save")
    add("--evidence", type=Path, help="a UAI evidence file")
    add("--memory", help="a bound on peak memory, like 2GB (default: what is free)")
    add("--seconds", type=float, help="how long to search (default: as the job deserves)")
    add("--minimize", choices=["time", "flops", "size"], default="time")
    add("--seed", type=int, default=0, help="of the search, and of values that the file lacks")
    add("--save", type=Path, metavar="FILE", help="write the plan or the result, for tngraph.load")
    parser = argparse.ArgumentParser("tngraph", description="Plan and contract tensor networks.")
    commands = parser.add_subparsers(dest="command", required=True)
    planning = commands.add_parser("plan", parents=[common], help="print a plan's report")
    planning.add_argument(
        "--draw", type=_image, metavar="IMAGE", help="write a picture of the plan"
    )
    add = commands.add_parser("contract", parents=[common], help="print the value").add_argument
    add("--plan", type=Path, metavar="FILE", help="a saved plan to follow")
    add("--backend", default="numpy", help="numpy, cupy or torch")
    add("--checkpoint", type=Path, metavar="FILE", help="keep progress here, and resume from it")
    add("--marginals", action="store_true", help="also print every index's marginal")
    return parser


def _check_outputs(options: argparse.Namespace) -> None:
    """Before any work: no output may be an input or another output, under any name."""
    taken = {"the input": options.file}
    for option in ("evidence", "plan", "checkpoint", "save", "draw"):
        path = getattr(options, option, None)
        if path is None:
            continue
        if option not in ("evidence", "plan"):
            for role, other in taken.items():
                if _same_file(path, other):
                    raise ValueError(f"--{option} would overwrite {role}, {other}")
        taken[f"the file of --{option}"] = path


def _same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)


def _read(options: argparse.Namespace) -> Network | Plan | io.Shapes:
    path, suffix = options.file, options.file.suffix.lower()
    ours = suffix not in (".uai", ".json") or zipfile.is_zipfile(path)
    if suffix == ".uai" and not ours:
        return io.read_uai(path, options.evidence)
    if options.evidence:
        raise ValueError("--evidence applies only to a .uai file")
    found = io.load(path) if ours else io.read_cotengra(path)
    if not isinstance(found, Network | Plan | io.Shapes):
        raise ValueError(f"{path} holds a {type(found).__name__}, not a network or a plan")
    require_dense("the command line", found)
    return found


def _plan(source: Network | Plan | io.Shapes, options: argparse.Namespace) -> Plan:
    settings = {name: getattr(options, name) for name in ("minimize", "memory", "seconds", "seed")}
    if not isinstance(source, Plan):
        return source.plan(**settings) if isinstance(source, Network) else plan(*source, **settings)
    if options.memory is None and options.seconds is None and options.minimize == "time":
        return source
    return plan(*source.shapes, **settings, dtype=source.dtype)


def _contract(source: Network | Plan | io.Shapes, options: argparse.Namespace) -> None:
    if isinstance(source, Network):
        network = source.to(options.backend)
    else:
        print(f"{options.file} holds no values: they are random, from seed {options.seed}")
        shapes = source.shapes if isinstance(source, Plan) else source
        network = builders.random(*shapes, seed=options.seed).to(options.backend)
    if options.plan:
        chosen = io.load(options.plan)
        if not isinstance(chosen, Plan):
            raise ValueError(f"{options.plan} holds a {type(chosen).__name__}, not a plan")
    else:
        chosen = _plan(source if isinstance(source, Plan) else network, options)
    where = {"memory": options.memory, "checkpoint": options.checkpoint}
    if network.dtype.kind in "fc":
        value, log_scale = network.contract_scaled(chosen, **where)
    else:
        try:
            value, log_scale = network.contract(chosen, **where), 0.0
        except OverflowError:
            value, log_scale = network.contract_scaled(chosen, **where)
    array, exponent = np.asarray(value), round(log_scale / math.log(2))
    if options.save:
        io.save(Network([value], value.indices, exponent), options.save)
    if value.indices:
        print("indices:", *value.indices)
    if abs(exponent) < 900:
        print("value:", array * np.float64(2) ** exponent if exponent else array)
    else:
        decades = log_scale / math.log(10)
        print(f"value: {array * np.float64(10) ** (decades % 1)} * 1e{math.floor(decades)}")
    if not value.indices and array:
        print(f"log10 |value|: {math.log10(abs(array.item())) + log_scale / math.log(10):.9f}")
    if options.marginals:
        for index, marginal in network.marginals(chosen, memory=options.memory).items():
            print(f"{index}:", *(f"{entry:.6g}" for entry in network.backend.to_host(marginal)))


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        _check_outputs(options)
        source = _read(options)
        if options.command == "contract":
            _contract(source, options)
            return 0
        found = _plan(source, options)
        print(found)
        if options.save:
            io.save(found, options.save)
        if options.draw:
            found.draw().savefig(options.draw)
    except (OSError, ValueError, TypeError, MemoryError, ImportError, OverflowError) as error:
        print(f"tngraph: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("tngraph: interrupted", file=sys.stderr)
        return 130
    return 0
