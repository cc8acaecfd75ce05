"""The file from which an interrupted contraction goes on."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tngraph.backends import HOST, Array, Backend
from tngraph.planner.cost import Order, measure
from tngraph.planner.problem import Pairs, Problem
from tngraph.runtime.tiers import Tier
from tngraph.runtime.totals import Totals
from tngraph.support import archive


class Checkpoint:
    """It holds the sums of one attempt: the number that `magnitude` or `integers` gives it."""

    def __init__(
        self, path: archive.File, problem: Problem, arrays: Sequence[Array], backend: Backend
    ) -> None:
        self.path, self.network = path, _digest(problem, arrays, backend)
        self._pacer = archive.Pacer()
        self.header: dict[str, Any] = {}
        self.arrays: list[np.ndarray] = []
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
        self.attempt = self.saved_attempt = int(self.header.get("tier", 0))

    def _resumes(self) -> bool:
        return bool(self.arrays) and self.attempt == self.saved_attempt

    def tier(self) -> Tier | None:
        """That of the saved slices, which another tier might not fit in the memory."""
        return self.header.get("runs_on", "fused") if self._resumes() else None

    def restore(self, totals: Totals) -> None:
        if self._resumes():
            if dict(self.header["widths"]) != totals.executable.widths:
                raise ValueError(
                    f"the checkpoint {self.path} was made with more memory than this "
                    "run has. Raise memory=, or delete the file"
                )
            totals.restore(self.header, self.arrays)
        self.arrays = []

    def save(self, totals: Totals, pairs: Pairs, now: bool = False) -> None:
        self._pacer.write(lambda: self._write(totals, pairs), now)

    def _write(self, totals: Totals, pairs: Pairs) -> None:
        state, arrays = totals.state()
        header = {
            "kind": "checkpoint",
            "network": self.network,
            "tier": self.attempt,
            "runs_on": totals.executable.target.tier,
            "pairs": pairs,
            "widths": list(totals.executable.widths.items()),
        }
        archive.write(self.path, header | state, arrays)


def _digest(problem: Problem, arrays: Sequence[Array], backend: Backend) -> str:
    digest = hashlib.sha256(repr(problem).encode())
    for array in arrays:
        archive.hash_array(np.asarray(backend.to_host(array)), digest.update)
    return digest.hexdigest()
