"""Models in files, as plain data: each is its class's name and its fields."""

import os
from collections.abc import Callable, Iterable
from dataclasses import fields as dataclass_fields
from dataclasses import is_dataclass
from functools import partial
from typing import Any, Self

import numpy as np

import tngraph as tg
from tngraph.algorithms import foreign

_KINDS: dict[str, type["Saved"]] = {}
_MODEL_KEYS = {"class", "fields"}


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
        content = tg.load(path)
        try:
            # Two classes may share a name: the one that was asked comes first.
            model = _restored(content, {**_KINDS, cls.__name__: cls})
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise ValueError(f"cannot load a {cls.__name__} from {path}: {error}") from error
        if not isinstance(model, cls):
            raise ValueError(f"{path} holds a {type(model).__name__}, not a {cls.__name__}")
        return model

    def _fields(self) -> dict[str, Any]:
        """Of a dataclass, only those that it declares: not what it has cached."""
        if is_dataclass(self):
            return {each.name: getattr(self, each.name) for each in dataclass_fields(self)}
        return vars(self)

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        return cls(**fields)


def _plain(name: str, value: object) -> object:
    if isinstance(value, Saved):
        fields = {key: _plain(key, part) for key, part in value._fields().items()}
        return {"class": type(value).__name__, "fields": fields}
    if (kind := foreign.kind_of(value)) in foreign.KINDS:
        return {"class": kind, "fields": _plain(name, foreign.KINDS[kind].plain(value))}
    if callable(value):
        raise TypeError(f"{name} is a function, and a file holds no code: save tree_ with tg.save")
    if isinstance(value, dict) and value.keys() == _MODEL_KEYS:
        raise TypeError(f"{name} has the keys 'class' and 'fields', so it would load as a model")
    if isinstance(value, range) or kind.startswith("pandas.") and isinstance(value, Iterable):
        value = list(value)
    return _mapped(partial(_plain, name), value)


def _restored(value: object, kinds: dict[str, type[Saved]]) -> object:
    if not isinstance(value, dict) or value.keys() != _MODEL_KEYS:
        return _mapped(partial(_restored, kinds=kinds), value)
    if value["class"] in foreign.KINDS:
        parts = [_restored(part, kinds) for part in value["fields"]]
        return foreign.KINDS[value["class"]].restored(*parts)
    if value["class"] not in kinds:
        raise ValueError(f"the file holds a {value['class']}: load it with that class")
    fields = {key: _restored(part, kinds) for key, part in value["fields"].items()}
    return kinds[value["class"]]._from_fields(fields)


def _mapped(function: Callable[[object], object], value: object) -> object:
    """A plain container with the function applied to what it holds. Anything else as it is."""
    if type(value) is list or type(value) is tuple:
        return type(value)(map(function, value))
    if type(value) is dict:
        return {key: function(part) for key, part in value.items()}
    if isinstance(value, np.ndarray) and value.dtype.kind == "O":
        return np.fromiter(map(function, value.flat), object, value.size).reshape(value.shape)
    return value
