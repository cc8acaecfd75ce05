"""Keeps new odd tensors' labels clear of those that came from elsewhere."""

from tngraph.sectors import dummies
from tngraph.sectors.dummies import Labels

_MOST_SKIPPED = 2**22  # a label further ahead is out of the reach of new tensors


def reserve(labels: Labels) -> None:
    """Tensors that are made from now on get higher labels than these."""
    for label in map(abs, labels):
        if label > dummies.STATE and (ahead := label - dummies.new_label()) < _MOST_SKIPPED:
            for _ in range(ahead):
                dummies.new_label()
