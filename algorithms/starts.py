"""What users give an algorithm to begin from."""

import tngraph as tg

_HINTS = {
    "Network": "Tree.from_network converts an acyclic network",
    "Eigenstate": "give its state",
    "ndarray": "Tree.from_dense converts an array",
}


def require_trees(what: str, *values: object) -> None:
    for value in values:
        if not isinstance(value, tg.Tree):
            kind = type(value).__name__
            hint = f": {_HINTS[kind]}" if kind in _HINTS else ""
            raise TypeError(f"{what} must be a Tree, not a {kind}{hint}")
