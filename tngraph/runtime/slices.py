"""Runs an executable's prelude, and its body for any of its slices."""

from collections.abc import Iterable, Iterator

from tngraph.backends import Array
from tngraph.backends.kernels import Tick
from tngraph.compiler.executable import Executable, Instructions, block
from tngraph.runtime import launch
from tngraph.runtime.inputs import Inputs
from tngraph.runtime.memory import Arenas
from tngraph.support import threads

_LARGE_RUN = 2**21  # bytes
Piece = list[Array]
"""One slice's outputs, and last its report of rescalings if it has one."""


def run_whole(executable: Executable, inputs: Inputs, arenas: Arenas, tick: Tick | None) -> Piece:
    """An executable without slices."""
    arrays = list(_converted(executable, inputs).values()) if inputs.conversions else inputs.arrays
    run = launch.load(executable.once, executable.target, conversions=inputs.conversions)
    return run(arrays, arenas, tick)


def prepare(executable: Executable, inputs: Inputs) -> tuple[Inputs, list[Array]]:
    """Run the prelude. Returns the body's inputs, and the prelude's report if it has one."""
    prelude, backend = executable.prelude, inputs.backend
    held, results = _converted(executable, inputs), []
    if prelude.steps:
        run = launch.load(executable.once, executable.target, conversions=inputs.conversions)
        results = run([held[value] for value, _ in prelude.inputs], Arenas(0))
    for (value, _), array in zip(prelude.outputs, results, strict=False):
        held[value] = array if backend.is_contiguous(array) else backend.copy(array)
    arrays = [held[value] for value, _ in executable.body.inputs]
    left = {value: how for value, how in inputs.conversions.items() if value in executable.cut}
    return inputs._replace(arrays=arrays, conversions=left), results[len(prelude.outputs) :]


def _converted(executable: Executable, inputs: Inputs) -> dict[int, Array]:
    """Each input value's array. Those that the slices cut are left to be converted then."""
    held = {}
    for (value, _), array in zip(executable.flow.inputs, inputs.arrays, strict=True):
        now = value in executable.converted_first and value not in executable.cut
        held[value] = inputs.conversions[value](array) if now else array
    return held


class Slices:
    """`inputs` are the body's."""

    def __init__(self, executable: Executable, inputs: Inputs, arenas: Arenas) -> None:
        self.executable, self.inputs, self.arenas = executable, inputs, arenas
        self.cut = [
            (at, axes, inputs.conversions.get(value))
            for at, (value, axes) in enumerate(executable.body.inputs)
            if value in executable.cut
        ]
        self.launches: dict[Instructions, launch.Launch] = {}
        assert executable.each is not None
        self._launch(executable.each)  # on this thread, which Ctrl-C can reach while it compiles

    def pieces(self, numbers: Iterable[int]) -> Iterator[Piece]:
        """In the order of the numbers."""
        if self.executable.chunked:
            return threads.ordered_map(self.piece, numbers)
        return map(self.piece, numbers)

    def piece(self, number: int) -> Piece:
        if self.executable.peak_bytes > _LARGE_RUN:
            self.inputs.backend.release_holes()
        spans, views = self.executable.spans(number), list(self.inputs.arrays)
        for at, axes, convert in self.cut:
            view = views[at][block(axes, spans)]
            views[at] = view if convert is None else convert(view)
        lengths = tuple([span.stop - span.start for span in spans.values()])
        body = self.executable.body_for(lengths)
        return self._launch(body)(views, self.arenas)

    def _launch(self, body: Instructions) -> launch.Launch:
        if body not in self.launches:
            self.launches[body] = launch.load(body, self.executable.target)
        return self.launches[body]
