"""Models in files, as plain data: each is its class's name and its fields."""

import os
from typing import Any, Self

import tngraph as tg

_KINDS: dict[str, Any] = {}


class Saved:
    """A subclass can be saved, alone or as a field of another."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        _KINDS[cls.__name__] = cls

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it without pickle. A callback or a start is left out."""
        tg.save(_plain("model", self), path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """What `save` wrote, with its arrays on NumPy."""
        if not isinstance(model := _restored(tg.load(path)), cls):
            raise ValueError(f"{path} holds a {type(model).__name__}, not a {cls.__name__}")
        return model

    def _fields(self) -> dict[str, Any]:
        return vars(self)

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        return cls(**fields)


def _plain(name: str, value: Any) -> Any:
    if isinstance(value, Saved):
        fields = {key: _plain(key, part) for key, part in value._fields().items()}
        return {"class": type(value).__name__, "fields": fields}
    if callable(value):
        raise TypeError(f"{name} is a function, and a file holds no code: save tree_ with tg.save")
    return list(value) if isinstance(value, range) else value


def _restored(value: Any) -> Any:
    if not isinstance(value, dict) or value.keys() != {"class", "fields"}:
        return value
    if value["class"] not in _KINDS:
        raise ValueError(f"the file holds a {value['class']}: load it with that class")
    fields = {key: _restored(part) for key, part in value["fields"].items()}
    return _KINDS[value["class"]]._from_fields(fields)
