"""The grouped product: one product of matrices for each charge, shared among the threads."""

from typing import Any

import numpy as np

from tngraph.sectors.kernels.board import share
from tngraph.sectors.kernels.calls import address_of, entry_of, keep
from tngraph.sectors.kernels.operands import at, multiply, sort_by
from tngraph.sectors.records import PRODUCT, WORKERS
from tngraph.support.jit import general_helper as helper

Array = Any
_TASKS_A_WORKER = 6
_LEAST_ROWS = 48  # of a task, unless its matrix has fewer


def example(_function: str, dtype: np.dtype[Any]) -> tuple[Any, ...]:
    buffer = np.empty(1, dtype)
    return np.empty(1, np.int64), 0, np.empty(1, PRODUCT), buffer, buffer, buffer


def run(board: Array, gemm: int, products: Array, a: Array, b: Array, out: Array) -> None:
    work, most = 0.0, 0
    for product in products:
        work += float(product.rows) * product.columns * product.depth
        most += product.rows // _LEAST_ROWS + 1
    # A task is a product's number, its first row and its number of rows. Large ones go first.
    tasks, count = np.empty((most, 3), np.int64), 0
    costs, order = np.empty(most, np.int64), np.empty(most, np.int64)
    largest = work / (_TASKS_A_WORKER * board[WORKERS]) + 1
    for number in range(len(products)):
        rows, row_work = products[number].rows, products[number].columns * products[number].depth
        parts = max(min(int(rows * row_work / largest) + 1, rows // _LEAST_ROWS), 1)
        for part in range(parts):
            first, stop = rows * part // parts, rows * (part + 1) // parts
            tasks[count, 0], tasks[count, 1], tasks[count, 2] = number, first, stop - first
            costs[count], order[count] = (first - stop) * row_work, count
            count += 1
    sort_by(costs[:count], order[:count])
    job = gemm, products, a, b, out, tasks, order
    share(board, entry_of(_multiply_rows, job), address_of(job), count, work)
    keep(job)


@helper
def _multiply_rows(job: Any, task: int, _worker: int) -> None:
    gemm, products, a, b, out, tasks, order = job
    number, first, rows = tasks[order[task], 0], tasks[order[task], 1], tasks[order[task], 2]
    product = products[number]
    left = at(a, product.a + first * product.a_row, product.a_row, product.a_depth)
    right = at(b, product.b, product.b_depth, product.b_column)
    result = at(out, product.out + first * product.columns, product.columns, 1)
    multiply(gemm, out, (rows, product.columns, product.depth), left, right, result, 1.0, False)
