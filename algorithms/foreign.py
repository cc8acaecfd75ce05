"""Values of pandas and of the standard library that label users' data, as plain data for files."""

import datetime
import decimal
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple


class _Kind(NamedTuple):
    plain: Callable[[Any], list[object]]
    restored: Callable[..., object]


def _pandas() -> ModuleType:
    return import_module("pandas")


def _timestamp(text: str, zone: str | None, unit: str) -> object:
    return _pandas().Timestamp(text, tz=zone).as_unit(unit)


KINDS = {
    "pandas.Interval": _Kind(
        lambda v: [v.left, v.right, v.closed], lambda *parts: _pandas().Interval(*parts)
    ),
    "pandas.Timestamp": _Kind(lambda v: [v.isoformat(), v.tz and str(v.tz), v.unit], _timestamp),
    "pandas.Timedelta": _Kind(
        lambda v: [v.isoformat(), v.unit],
        lambda text, unit: _pandas().Timedelta(text).as_unit(unit),
    ),
    "pandas.Period": _Kind(
        lambda v: [v.ordinal, v.freqstr], lambda at, freq: _pandas().Period(ordinal=at, freq=freq)
    ),
    "datetime.date": _Kind(lambda v: [v.isoformat()], datetime.date.fromisoformat),
    "datetime.time": _Kind(lambda v: [v.isoformat()], datetime.time.fromisoformat),
    "datetime.datetime": _Kind(lambda v: [v.isoformat()], datetime.datetime.fromisoformat),
    "datetime.timedelta": _Kind(lambda v: [v.days, v.seconds, v.microseconds], datetime.timedelta),
    "decimal.Decimal": _Kind(lambda v: [str(v)], decimal.Decimal),
}


def kind_of(value: object) -> str:
    """Its library and class, as `KINDS` has them."""
    return f"{type(value).__module__.partition('.')[0]}.{type(value).__name__}"
