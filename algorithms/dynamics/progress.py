"""All that an evolution needs to go on, and its form in a checkpoint."""

from typing import Any, NamedTuple

import tngraph as tg
from tngraph.algorithms.dynamics.control import Pace
from tngraph.algorithms.dynamics.tracks import Track, Tracks


class Reading(NamedTuple):
    """At one of the user's times."""

    values: dict[str, Any]
    error: float
    log_norm: float


class Progress(NamedTuple):
    time: float
    tracks: Tracks
    pace: Pace
    error: float
    forced: float
    """What `max_bond` has made the fine run lose."""
    readings: list[Reading]
    attempt: int

    @property
    def worst_error(self) -> float:
        return max([self.error, *[reading.error for reading in self.readings]])

    def saved(self) -> dict[str, Any]:
        """With a dict for each record."""
        fine, coarse = self.tracks.fine._asdict(), self.tracks.coarse._asdict()
        return self._asdict() | {
            "tracks": self.tracks._asdict() | {"fine": fine, "coarse": coarse},
            "pace": self.pace._asdict(),
            "readings": [reading._asdict() for reading in self.readings],
        }


def restored(saved: dict[str, Any], backend: tg.Backend) -> Progress:
    tracks = dict(saved["tracks"])
    for name in ("fine", "coarse"):
        state = tracks[name]["state"].to(backend).normalised()
        tracks[name] = Track(**tracks[name] | {"state": state})
    readings = [Reading(**reading) for reading in saved["readings"]]
    records: dict[str, Any] = {
        "tracks": Tracks(**tracks),
        "pace": Pace(**saved["pace"]),
        "readings": readings,
    }
    return Progress(**saved | records)
