"""Runs the searches of one call, and keeps the progress of each in its checkpoint.

A call that is made again asks for the same searches in the same order. Those that had converged
give their results at once, and the next one goes on after its last saved sweep.
"""

from functools import partial

import tngraph as tg
from tngraph.algorithms.checkpoints import Checkpoint, Progress
from tngraph.algorithms.eigenstates.result import Eigenstate
from tngraph.algorithms.eigenstates.search import Search


class Journal:
    def __init__(
        self, checkpoint: Checkpoint, max_sweeps: int, callback: tg.Callback | None
    ) -> None:
        self._checkpoint, self._max_sweeps, self._callback = checkpoint, max_sweeps, callback
        saved = checkpoint.load()
        self._entries: list[Progress] = saved["searches"] if saved else []
        self._position = -1

    def run(self, search: Search) -> Eigenstate:
        self._position += 1
        history = []
        if self._position < len(self._entries):
            entry = self._entries[self._position]
            if "result" in entry:
                return search.restore_outcome(entry)
            search.restore(entry)
            history = entry["history"]
        with tg.Iterations("dmrg", self._max_sweeps, self._callback) as run:
            run.history += history
            run.result = partial(search.result, run)
            for _ in search.sweeps(run):
                self._save(search.progress(run), now=False)
            result = search.result(run)
            if result.converged:
                self._save(search.outcome(result), now=True)
            elif len(run.history) > len(history):
                self._save(search.progress(run), now=True)
            return result

    def _save(self, entry: Progress, now: bool) -> None:
        self._entries[self._position :] = [entry]  # later searches built on the old one
        self._checkpoint.save({"searches": self._entries}, now)
