"""The file from which an interrupted contraction goes on."""

import hashlib
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tngraph.backends import HOST, Array, Backend
from tngraph.planner.cost import Order, measure
from tngraph.planner.problem import Pairs, Problem
from tngraph.runtime.totals import Totals
from tngraph.support import archive

_PATIENCE = 10  # work this many times as long as a write took before the next


class Checkpoint:
    def __init__(
        self, path: archive.File, problem: Problem, arrays: Sequence[Array], backend: Backend
    ) -> None:
        digest = hashlib.sha256(repr(problem).encode())
        for array in arrays:
            digest.update(backend.dtype(array).str.encode())
            digest.update(np.ascontiguousarray(backend.to_host(array)).data)
        self.path, self.network, self.due = path, digest.hexdigest(), 0.0
        self.header: dict[str, Any] = {}
        self.order: Order | None = None
        """The order that the saved sums belong to, which a resumed run must keep."""
        if Path(path).exists() and Path(path).stat().st_size:
            self.header, self.arrays = archive.read(path, HOST.free_bytes())
            if self.header.get("kind") != "checkpoint" or self.header["network"] != self.network:
                raise ValueError(
                    f"{path} is not a checkpoint of this network: its shapes or values "
                    "differ. Give another path, or delete the file"
                )
            pairs = [(a, b) for a, b in self.header["pairs"]]
            self.order = measure(problem, pairs, dict(self.header["widths"]))
        self.tier = int(self.header.get("tier", 0))

    def restore(self, totals: Totals) -> None:
        if self.header.get("tier") == self.tier:
            if dict(self.header["widths"]) != totals.schedule.widths:
                raise ValueError(
                    f"the checkpoint {self.path} was made with more memory than this "
                    "run has. Raise memory=, or delete the file"
                )
            totals.restore(self.header, self.arrays)

    def save(self, totals: Totals, pairs: Pairs, now: bool = False) -> None:
        began = time.perf_counter()
        if now or began >= self.due:
            state, arrays = totals.state()
            archive.write(
                self.path,
                {
                    "kind": "checkpoint",
                    "network": self.network,
                    "tier": self.tier,
                    "pairs": pairs,
                    "widths": list(totals.schedule.widths.items()),
                    **state,
                },
                arrays,
            )
            self.due = began + (1 + _PATIENCE) * (time.perf_counter() - began)
