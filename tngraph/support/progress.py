"""Progress on a terminal, for jobs that last."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_FORMAT = "{desc} {percentage:3.0f}% |{bar}| {elapsed}, {remaining} left{postfix}"
_DELAY = 2.0


@contextmanager
def progress(title: str, done: float = 0.0) -> Iterator[Callable[..., None]]:
    """Gives `tick(share, note="")`, to call as each share of the job is done.

    A bar appears after two seconds, and only if standard error is a terminal.
    """
    if sys.stderr is None or not sys.stderr.isatty():
        yield lambda share, note="": None
        return
    from tqdm import tqdm

    with tqdm(
        desc=title, total=1.0, initial=done, delay=_DELAY, leave=False, bar_format=_FORMAT
    ) as bar:

        def tick(share: float, note: str = "") -> None:
            bar.set_postfix_str(note, refresh=False)
            bar.update(min(share, 1.0 - bar.n))

        yield tick
