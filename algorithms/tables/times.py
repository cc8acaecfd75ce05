"""Dates and durations as numbers of seconds, and back to the form that they came in."""

import datetime
import re
from collections.abc import Hashable, Sequence
from typing import Literal

import numpy as np

import tngraph as tg
from tngraph.algorithms.tables import reading

Form = Literal["datetime", "duration", "date", "date text", "time text", "time text with T"]
DAY = 86_400.0
_TEXTS: dict[Form, re.Pattern[str]] = {  # as `read_csv` leaves them
    "date text": re.compile(r"\d{4}-\d\d-\d\d"),
    "time text": re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"),
    "time text with T": re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d"),
}


def form_of_labels(distinct: Sequence[object]) -> Form | None:
    """The form that all these values have, if they are times."""
    if all(type(value) is datetime.date for value in distinct):
        return "date"
    if all(isinstance(value, datetime.datetime) and not value.tzinfo for value in distinct):
        return "datetime"
    for form, pattern in _TEXTS.items():
        if all(isinstance(value, str) and pattern.fullmatch(value) for value in distinct):
            try:
                np.array(distinct, "datetime64[s]")
            except ValueError:  # such as a 13th month
                return None
            return form
    return None


def to_seconds(name: Hashable, column: tg.Array, form: Form) -> np.ndarray:
    """Dates count from 1970, in UTC if they have a zone. A missing one is NaN."""
    dtype = np.dtype("timedelta64[us]" if form == "duration" else "datetime64[us]")
    if column.dtype.kind == dtype.kind:
        return _seconds(column.to_numpy(dtype) if reading.is_pandas(column) else column)
    found = reading.labels(name, column)
    try:
        times = np.array([_time(value) for value in found.distinct], dtype)
    except (TypeError, ValueError) as error:
        raise ValueError(f"column {name!r} must hold times, as in fit: {error}") from None
    return found.spread(_seconds(times), np.nan)


def from_seconds(seconds: np.ndarray, form: Form) -> np.ndarray:
    durations = np.round(seconds * 1e6).astype("timedelta64[us]")
    if form == "duration":
        return np.asarray(durations)
    moments: np.ndarray = np.datetime64(0, "us") + durations
    if form == "datetime":
        return moments
    if form == "date":
        return moments.astype("datetime64[D]").astype(object)
    texts = np.datetime_as_string(moments, "D" if form == "date text" else "s")
    return (np.char.replace(texts, "T", " ") if form == "time text" else texts).astype(object)


def _seconds(times: np.ndarray) -> np.ndarray:
    durations = times - np.datetime64(0, "s") if times.dtype.kind == "M" else times
    return np.asarray(durations / np.timedelta64(1, "s"))


def _time(value: object) -> object:
    """NumPy would take a bare number for a count of microseconds, and warn of a zone."""
    if isinstance(value, int | float):
        raise ValueError(f"it holds the number {value!r}")
    if isinstance(value, datetime.datetime) and value.tzinfo:
        return value.astimezone(datetime.UTC).replace(tzinfo=None)
    return value
