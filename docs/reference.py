"""Writes reference.md from the docstrings: python docs/reference.py"""

import inspect
from pathlib import Path

import tngraph as tg
from tngraph import algorithms

PAGE = Path(__file__).with_suffix(".md")
MODULES = tg, tg.builders, tg.topologies, tg.models, tg.rules, tg.io, tg.linalg, algorithms


def _ours(value):
    return str(getattr(value, "__module__", "")).startswith("tngraph")


def _call(name, function):
    shown = [
        p.replace(annotation=p.empty, default=getattr(p.default, "__name__", p.default))
        if p.default is not p.empty
        else p.replace(annotation=p.empty)
        for p in inspect.signature(function).parameters.values()
        if p.name != "self"
    ]
    return f"{name}{inspect.Signature(shown)}"


def _entry(name, value):
    text = inspect.cleandoc(value.__doc__ or "")
    text = "" if text.startswith(f"{value.__name__}(") else text  # a dataclass writes that itself
    plain = inspect.isclass(value) and issubclass(value, Exception)
    lines = [name if plain else _call(name, value), *(f"    {line}" for line in text.splitlines())]
    for base in filter(_ours, getattr(value, "__mro__", ())[1:]):
        if "Args:" in (base.__doc__ or ""):
            lines += [f"    {line}" for line in inspect.cleandoc(base.__doc__).splitlines()[1:]]
    for key, member in inspect.getmembers(value) if inspect.isclass(value) else ():
        own = member.fget if isinstance(member, property) else member
        if not key.startswith("_") and inspect.isroutine(own) and _ours(own) and callable(own):
            summary = " ".join((own.__doc__ or "").split("\n\n")[0].split())
            lines += [f"    .{_call(key, own) if own is member else key}", f"        {summary}"]
    return "\n".join(line.rstrip() for line in lines if line.strip())


def text():
    parts = ["# Reference\n\nMade from the docstrings, by `python docs/reference.py`."]
    for module in (*MODULES, algorithms.features):
        own = [n for n, v in vars(module).items() if getattr(v, "__module__", 0) == module.__name__]
        names = sorted(getattr(module, "__all__", own))
        values = [(name, getattr(module, name)) for name in names if not name.startswith("_")]
        entries = [
            _entry(name, value)
            for name, value in values
            if _ours(value) and (inspect.isclass(value) or inspect.isfunction(value))
        ]
        title = module.__name__ if module in (tg, algorithms) else module.__name__.split(".")[-1]
        parts.append(f"## {title}\n\n```text\n" + "\n\n".join(entries) + "\n```")
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(text())
