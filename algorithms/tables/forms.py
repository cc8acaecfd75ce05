"""The forms in which ordered values come: numbers, dates and durations, also as text.

All are read as numbers; a time as seconds, and a date from the start of 1970.
"""

import datetime
import math
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from typing import Literal

import numpy as np

import tngraph as tg
from tngraph.algorithms.saving import Saved
from tngraph.algorithms.tables import reading
from tngraph.algorithms.tables.cells import MOST_ATOMS

Kind = Literal["number", "moment", "date", "duration"]
_TEXTS: dict[Kind, re.Pattern[str]] = {
    "date": re.compile(r"\d{4}-\d\d-\d\d"),
    "moment": re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d(\.\d+)?)?(?P<zone>Z|[+-]\d\d:\d\d)?"),
    "duration": re.compile(r"(-?\d+) days \+?(\d\d):(\d\d):(\d\d(?:\.\d+)?)"),
    "number": re.compile(r"[+-]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][+-]?\d+)?"),  # but no 007
}
_DIGIT, _MOST_MARKERS = re.compile(r"\d"), 3
_DAY, _MINUTE = 86_400.0, 60.0
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


@dataclass
class Form(Saved):
    kind: Kind = "number"
    example: str = ""
    """If the values are text: one whose style the results take."""
    markers: list[str] = field(default_factory=list)
    """Words that stand among them for a missing value, such as "?"."""
    zone: str = ""
    """Of a pandas column, in which times that name none are read."""

    @classmethod
    def of(cls, name: Hashable, column: tg.Array) -> "Form | None":
        """None, if the column's values have no order."""
        if column.dtype.kind in "iufc":
            return cls()
        if column.dtype.kind in "mM":
            kind: Kind = "duration" if column.dtype.kind == "m" else "moment"
            return cls(kind, zone=str(getattr(column.dtype, "tz", None) or ""))
        distinct = reading.labels(name, column).distinct
        if all(isinstance(value, str) for value in distinct):
            return cls._of_texts(distinct)
        if all(map(_is_number, distinct)):
            return cls()
        if all(type(value) is datetime.date for value in distinct):
            return cls("date")
        are_naive = all(isinstance(v, datetime.datetime) and not v.tzinfo for v in distinct)
        return cls("moment") if are_naive else None

    @classmethod
    def _of_texts(cls, distinct: Sequence[str]) -> "Form | None":
        markers = sorted(text for text in distinct if not _DIGIT.search(text))
        texts = [text.strip() for text in distinct if _DIGIT.search(text)]
        if not texts or len(markers) > _MOST_MARKERS or (markers and len(texts) <= MOST_ATOMS):
            return None
        for kind, pattern in _TEXTS.items():
            # With no marker, `read_csv` would have made numbers. So the user has chosen text.
            if (markers or kind != "number") and all(map(pattern.fullmatch, texts)):
                form = cls(kind, max(sorted(texts), key=len), markers)
                try:
                    list(map(form._number, texts))
                except ValueError:  # such as a 13th month
                    return None
                return form
        return None

    @property
    def steps(self) -> tuple[float, ...]:
        """What values may be whole multiples of."""
        return (1.0,) if self.kind == "number" else (1.0, _MINUTE, _DAY)

    def numbers(self, name: Hashable, column: tg.Array) -> np.ndarray:
        """Integers as they are, and all else as floats, with NaN where a value is missing."""
        kind = column.dtype.kind
        if kind == "c":
            raise ValueError(f"column {name!r} is complex: give its two parts as two columns")
        lacks_zone = self.zone and not hasattr(column.dtype, "tz")
        if self.kind == "number" and kind in "biuf":
            is_nullable = not isinstance(column.dtype, np.dtype)
            values = column.to_numpy(float, na_value=np.nan) if is_nullable else np.asarray(column)
        elif self.kind == "duration" and kind == "m":
            values = np.asarray(column) / np.timedelta64(1, "s")
        elif self.kind in ("moment", "date") and kind == "M" and not lacks_zone:
            moments = column.to_numpy("datetime64[us]") if reading.is_pandas(column) else column
            values = (moments - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        else:
            found = reading.labels(name, column)
            try:
                values = found.spread(np.array(list(map(self._number, found.distinct))), np.nan)
            except (TypeError, ValueError) as error:
                what = "numbers" if self.kind == "number" else "times"
                raise ValueError(f"column {name!r} must hold {what}, as in fit: {error}") from None
        if values.dtype.kind == "f" and np.isinf(values).any():
            raise ValueError(f"column {name!r} holds infinity")
        return np.asarray(values)

    def shown(self, numbers: np.ndarray) -> np.ndarray:
        """As the user has them."""
        if self.example:
            return np.array(list(map(self._text, numbers.tolist())), object)
        if self.kind == "number":
            return numbers
        durations = np.round(numbers * 1e6).astype("timedelta64[us]")
        if self.kind == "duration":
            return np.asarray(durations)
        moments: np.ndarray = np.datetime64(0, "us") + durations
        return moments.astype("datetime64[D]").astype(object) if self.kind == "date" else moments

    def _number(self, value: tg.Array) -> float:
        if isinstance(value, str):
            if value in self.markers:
                return math.nan
            value = value.strip()
        if self.kind == "number":
            return float(value)
        if isinstance(value, np.datetime64 | np.timedelta64):
            value = value.astype(f"{value.dtype.kind}8[us]").item()
        if self.kind == "duration":
            if isinstance(value, str) and (parts := _TEXTS["duration"].fullmatch(value)):
                return float(np.array(parts.groups(), float) @ [_DAY, 60 * _MINUTE, _MINUTE, 1])
            return float(value / datetime.timedelta(seconds=1))
        if isinstance(value, Real):
            raise ValueError(f"it holds the number {value!r}")
        moment = datetime.datetime.fromisoformat(str(value))
        return (moment.replace(tzinfo=moment.tzinfo or self._tzinfo()) - _EPOCH).total_seconds()

    def _text(self, number: float) -> str:
        if self.kind == "number":
            return f"{number:.15g}"
        if self.kind == "duration":
            days, seconds = divmod(number, _DAY)
            clock = (_EPOCH + datetime.timedelta(seconds=seconds)).time()
            return f"{days:.0f} days {'+' * (days < 0)}{clock.isoformat()}"
        moment = (_EPOCH + datetime.timedelta(seconds=number)).astimezone(self._tzinfo())
        parts = _TEXTS["moment"].fullmatch(self.example)
        zone = (parts["zone"] or "") if parts else ""
        whole = moment.replace(tzinfo=None).isoformat(self.example[10:11] or " ", "microseconds")
        return whole[: len(self.example) - len(zone)] + zone

    def _tzinfo(self) -> datetime.tzinfo:
        if self.zone:
            import pandas

            return pandas.DatetimeTZDtype(tz=self.zone).tz  # type: ignore[no-any-return]
        example = datetime.datetime.fromisoformat(self.example or "1970-01-01")
        return example.tzinfo or datetime.UTC


def _is_number(value: object) -> bool:
    return not isinstance(value, bool) and isinstance(value, Real | Decimal)
