"""A regular expression as a deterministic automaton, so that each string counts once."""

import math
import re
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from tngraph.algorithms.spectral.strings import is_text

Expression: TypeAlias = str | re.Pattern[str]
MOST_STATES = 10_000
_MOST_SPELLED = 50_000  # characters, with counted repeats written out
_TOKEN = re.compile(
    r"\[\^?\]?(?:\\.|[^\]\\])*\]|\\x..|\\u....|\\."
    r"|\(\?:|\(\?P<[^>]+>|\{\d*,?\d*\}\??|[*+?]\??|.",
    re.DOTALL,
)
_ACCEPTING = "accepting"  # in a subset, for any final state
_FIRST_LETTER = 0x4E00  # symbols are renamed to a run of letters that no syntax reserves


def text_of(pattern: Expression) -> str:
    """The pattern as it was written, whether or not `re` has compiled it."""
    text = pattern.pattern if isinstance(pattern, re.Pattern) else pattern
    if not isinstance(text, str):
        raise TypeError(f"the pattern must be a regular expression on text, not {pattern!r}")
    if isinstance(pattern, re.Pattern) and pattern.flags != re.UNICODE:
        raise ValueError(f"flags cannot be sampled: {pattern!r}")
    return text


def compiled(pattern: str, alphabet: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Each state's next state by symbol, or -1; and whether it accepts. State 0 is the start."""
    if pattern == ".*":  # which any alphabet has
        return np.zeros((1, len(alphabet)), int), np.ones(1, bool)
    from automata.fa.nfa import NFA

    if not is_text(alphabet):
        raise ValueError("a regular expression needs an alphabet of single characters")
    letters = [chr(_FIRST_LETTER + at) for at in range(len(alphabet) + 1)]  # the last for nothing
    nfa = NFA.from_regex(_spelled(pattern, alphabet, letters), input_symbols=set(letters))
    # Subsets are one state if they read alike and both accept, or else each symbol makes its own.
    reading = {state for state, moves in nfa.transitions.items() if moves.keys() - {""}}

    def closed(states: set[Any]) -> frozenset[Any]:
        waiting = list(states)
        while waiting:
            new = nfa.transitions.get(waiting.pop(), {}).get("", set()) - states
            states |= new
            waiting += new
        accepting = set() if nfa.final_states.isdisjoint(states) else {_ACCEPTING}
        return frozenset(states & reading | accepting)

    # The library's own subset construction cannot be stopped at a limit.
    subsets, table = [closed({nfa.initial_state})], []
    numbers = {frozenset(): -1, subsets[0]: 0}
    for subset in subsets:
        moves = [nfa.transitions.get(state, {}) for state in subset]
        targets = [closed({to for own in moves for to in own.get(c, ())}) for c in letters[:-1]]
        for target in targets:
            if numbers.setdefault(target, len(subsets)) == len(subsets):
                subsets.append(target)
        table.append([numbers[target] for target in targets])
        if len(subsets) > MOST_STATES:
            raise ValueError(f"the expression's automaton has over {MOST_STATES:,} states")
    return np.array(table), np.array([_ACCEPTING in subset for subset in subsets])


def _spelled(pattern: str, alphabet: Sequence[str], letters: Sequence[str]) -> str:
    """Python's syntax in the library's, with each class of characters as a union of symbols."""
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from error
    parts, sizes = ["("], [[0]]
    for token in _TOKEN.findall(pattern):
        if (
            token in ("^", "$")
            or re.fullmatch(r"\\[bBAZ1-9]", token)
            or (token[0] in "?+" and parts[-1][-1] in "(*+?}")
        ):
            raise ValueError(
                f"anchors, flags, look-arounds and references cannot be sampled: {pattern!r}"
            )
        if token in (")", "|") and parts[-1] in ("(", "|"):
            parts.append("()")
        if token[0] == "(":
            parts.append("(")
            sizes.append([0])
        elif token == ")":
            parts.append(token)
            sizes[-2].append(sum(sizes.pop()))
        elif token[0] in "|*+?":
            parts.append(token[0])
        elif token[0] == "{" and token[1:] not in ("", "}"):
            low, *high = token.strip("{}?").split(",")
            parts.append(f"{{{low or 0},{(high or [low])[0]}}}")
            sizes[-1][-1] *= max(int(number or 1) for number in (low, *high))
        else:
            own = [
                c
                for c, symbol in zip(letters, alphabet, strict=False)
                if re.fullmatch(token, symbol, re.DOTALL)
            ]
            parts.append(f"({'|'.join(own or letters[-1])})")
            sizes[-1].append(math.isqrt(len(own)) + 1)
    if sum(sizes[0]) > _MOST_SPELLED:
        raise ValueError(f"the expression's automaton has over {MOST_STATES:,} states")
    return "".join([*parts, "()" * (parts[-1] in "(|"), ")"])
