"""Sums of operators that wait until they are read, so that n additions take time linear in n."""

from typing import NamedTuple

from tngraph.graph.tensor import Index
from tngraph.operators.site import Site, merged
from tngraph.operators.table import Table, require_alike, require_even


class _Summand(NamedTuple):
    table: Table
    on_left: bool


class PartialSum(NamedTuple):
    """The first `length` summands of a run of additions. The run's sums share its list, `dims`
    and `declared`, which only grow, so only the latest can be continued."""

    summands: list[_Summand]
    dims: dict[Index, int]
    declared: dict[Index, Site]
    length: int = 0
    work: int = 0
    """How many terms and sites `table` will read."""

    @property
    def is_latest(self) -> bool:
        return self.length == len(self.summands)

    def continued(self, other: "Table | PartialSum", on_left: bool) -> "PartialSum":
        table = other.copy() if isinstance(other, Table) else other.table()
        require_alike(self.dims, table.dims)
        declared = self._merged_sites(table) if self.declared or table.declared else {}
        self.declared.update(declared)
        self.summands.append(_Summand(table, on_left))
        self.dims.update(table.dims)
        work = self.work + 1 + len(table) + len(table.dims)
        return PartialSum(self.summands, self.dims, self.declared, self.length + 1, work)

    def _merged_sites(self, table: Table) -> dict[Index, Site]:
        """What the sum will declare of the table's sites, if the two fit."""
        require_even(table, self.declared)
        was_bare = {
            site: kind
            for site, kind in table.declared.items()
            if kind.is_fermionic and site in self.dims and site not in self.declared
        }
        for summand in self.summands if was_bare else ():
            require_even(summand.table, was_bare)
        kinds = table.declared.items()
        return {site: merged(site, self.declared.get(site, kind), kind) for site, kind in kinds}

    def table(self) -> Table:
        """With the terms and the sites in the order in which the sum was written."""
        summands, total = self.summands[: self.length], Table()
        left = [table for table, on_left in reversed(summands) if on_left]
        right = [table for table, on_left in summands if not on_left]
        for table in left + right:
            total.extend(table)
        return total


def added(left: Table | PartialSum, right: Table | PartialSum) -> PartialSum:
    """It continues the longer run of the two, so its cost is that of the other operand."""
    if isinstance(right, PartialSum) and _work_saved(right) > _work_saved(left):
        return right.continued(left, on_left=True)
    if not (isinstance(left, PartialSum) and left.is_latest):
        left = PartialSum([], {}, {}).continued(left, on_left=False)
    return left.continued(right, on_left=False)


def _work_saved(operand: Table | PartialSum) -> int:
    return operand.work if isinstance(operand, PartialSum) and operand.is_latest else 0
