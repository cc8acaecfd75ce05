"""The calls made so far, which alone may move a job to another tier; and who sets them aside."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar, get_args

from tngraph.runtime.cache import CAPACITY, weight
from tngraph.runtime.tiers import Tier
from tngraph.support.cache import Cache
from tngraph.support.compiled import Readiness

V = TypeVar("V")


class _Loadable(Protocol):
    def is_ready(self, least: Readiness) -> bool: ...


class History:
    """The process has one, and so has each block of `repeatable` or `tier`."""

    def __init__(self, repeatable: bool = False, forced: Tier | None = None) -> None:
        self.repeatable, self.forced = repeatable, forced
        self.entries: Cache[Any] = Cache(CAPACITY)
        """Whatever counts calls."""
        self.seconds = 0.0
        """Of all its eager calls, as predicted at the fused speed."""
        self.lost_seconds: defaultdict[Hashable, float] = defaultdict(float)
        """By back end and dtype, what their kernels would have saved."""
        self.paid_for: set[Hashable] = set()
        """The same, whose kernels its own calls have loaded."""

    def add(self, key: Hashable, steps: int, entry: V) -> V:
        self.entries.put(key, entry, weight(steps))
        return entry

    def finds_ready(self, code: _Loadable, needed: Readiness | None) -> bool:
        """A repeatable block must not see what other work has compiled or loaded."""
        if needed is None:
            return False
        return needed == Readiness.UNCOMPILED if self.repeatable else code.is_ready(needed)


@dataclass(frozen=True, slots=True)
class Context:
    history: History
    shortcuts: dict[Hashable, Any]
    """The history's entries, as a program looks them up; none while its calls are watched."""
    watchers: tuple[list[Tier], ...] = ()

    def starting(self, history: History) -> "Context":
        return Context(history, {} if self.watchers else history.entries, self.watchers)

    def record(self, ran: Tier) -> None:
        for watcher in self.watchers:
            watcher.append(ran)


_process = History()
_context = ContextVar("context", default=Context(_process, _process.entries))  # noqa: B039
current = _context.get


@contextmanager
def _within(context: Context) -> Iterator[None]:
    token = _context.set(context)
    try:
        yield
    finally:
        _context.reset(token)


@contextmanager
def repeatable() -> Iterator[None]:
    """A block, or a decorator, whose results are the same to the bit after any other work.

    Its contractions choose their plans and tiers from its own calls alone. Every algorithm
    that takes a seed runs in one.
    """
    with _within(current().starting(History(True, current().history.forced))):
        yield


@contextmanager
def tier(name: Tier | None = None) -> Iterator[list[Tier]]:
    """A block that gives the list of the tiers on which this thread's contractions run in it.

    With a name, "loop", "eager" or "fused", they run on that tier wherever it exists for them,
    and else eagerly.
    """
    if name is not None and name not in get_args(Tier):
        raise ValueError(f"the tier must be 'loop', 'eager', 'fused' or None, not {name!r}")
    ran: list[Tier] = []
    context = replace(current(), watchers=(*current().watchers, ran))
    history = context.history if name is None else History(context.history.repeatable, name)
    with _within(context.starting(history)):
        yield ran
