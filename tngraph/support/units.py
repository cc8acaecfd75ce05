"""Bytes, seconds and large counts, to and from text."""

import math
import re

YEAR = 365.25 * 86400
_PREFIXES = "kmgtp"


def parse_bytes(amount: float | str) -> float:
    """A number of bytes, or text such as "2GB" (powers of 1000) or "512 MiB" (of 1024)."""
    if isinstance(amount, str):
        match = re.fullmatch(
            r"([0-9]*\.?[0-9]+(?:e[0-9]+)?)\s*(?:([kmgtp])(i?))?b?|inf", amount.strip().lower()
        )
        if match is None:
            raise ValueError(f"memory={amount!r} is not a size; write bytes, or like '2GB'")
        power = _PREFIXES.index(match[2]) + 1 if match[2] else 0
        amount = float(match[1] or "inf") * (1024 if match[3] else 1000) ** power
    if not amount > 0:
        raise ValueError(f"memory must be a positive number of bytes, not {amount!r}")
    return float(amount)


def as_float(number: float) -> float:
    """Costs are exact integers of any length; estimates need floats that do not overflow."""
    return float(number) if number < 1e280 else 1e280


def count_text(number: int) -> str:
    if number < 10**6:
        return f"{number:,}"
    exponent = int(math.log10(number))
    return f"{number / 10**exponent:.2f}e{exponent}"


def bytes_text(amount: float) -> str:
    amount = as_float(amount)
    power = min(int(math.log10(max(amount, 1))) // 3, len(_PREFIXES))
    return f"{amount / 1000**power:.3g} {['B', 'kB', 'MB', 'GB', 'TB', 'PB'][power]}"


def seconds_text(seconds: float) -> str:
    scales = [(YEAR, "years"), (86400, "days"), (3600, "h"), (60, "min"), (1, "s"), (1e-3, "ms")]
    scale, unit = next((pair for pair in scales if seconds >= pair[0]), (1e-6, "us"))
    return f"{seconds / scale:.3g} {unit}"
