"""The records that algorithms return, as named fields that a file can hold."""

from importlib import import_module
from numbers import Real
from typing import Any, Self, get_origin, get_type_hints

import numpy as np

from tngraph.support.archive import File

_MODULES = {
    "Best": "tngraph.graph.max_product",
    "BlackBox": "tngraph.algorithms.cross.black_box",
    "Correlation": "tngraph.algorithms.dynamics.correlations",
    "Cross": "tngraph.algorithms.cross.interpolation",
    "Eigenstate": "tngraph.algorithms.eigenstates.result",
    "Evolution": "tngraph.algorithms.dynamics.result",
    "Integral": "tngraph.algorithms.cross.integration",
    "Optimum": "tngraph.algorithms.cross.optimisation",
    "Solution": "tngraph.algorithms.equations.solver",
    "Thermal": "tngraph.algorithms.dynamics.thermal",
}
"""Every class that a file may name. List a new `Result` here: nothing else is ever imported."""


class Result:
    """What tngraph's results share: they save, alone or inside what `tngraph.save` takes."""

    __slots__ = ()

    def save(self, path: File) -> None:
        """The same as `tngraph.save(result, path)`. A function is left out."""
        import_module("tngraph.io").save(self, path)  # a layer above this one

    @classmethod
    def load(cls, path: File) -> Self:
        """The same as `tngraph.load(path)`, for a file that holds one of this class."""
        found = import_module("tngraph.io").load(path)
        if not isinstance(found, cls):
            raise ValueError(f"{path} holds a {type(found).__name__}, not a {cls.__name__}")
        return found

    def _record(self) -> dict[str, Any]:
        """The fields of a dataclass or a named tuple. Any other class writes both methods."""
        fields = {name: getattr(self, name) for name in get_type_hints(type(self))}
        _check_fields(type(self), fields)
        return fields

    @classmethod
    def _from_record(cls, fields: dict[str, Any]) -> Self:
        _check_fields(cls, fields)
        return cls(**fields)


def _check_fields(kind: type, fields: dict[str, Any]) -> None:
    hints = get_type_hints(kind)
    for name, value in fields.items():
        wanted = Real if hints[name] is float else get_origin(hints[name]) or hints[name]
        plain = value.item() if isinstance(value, np.generic) else value
        if wanted is not Any and not isinstance(plain, wanted):
            raise TypeError(
                f"the {name} of a {kind.__name__} must be a {wanted.__name__}, "
                f"not a {type(value).__name__}"
            )


def is_listed(result: Result) -> bool:
    """A user's subclass is not."""
    return _MODULES.get(type(result).__name__) == type(result).__module__


def restored(name: str, fields: dict[str, Any]) -> Result:
    if name not in _MODULES:
        raise ValueError(f"{name!r:.80} is not a kind of result")
    kind: type[Result] = getattr(import_module(_MODULES[name]), name)
    return kind._from_record(fields)
