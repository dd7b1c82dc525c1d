"""Fourier-Motzkin elimination: each entry's bounds, given the entries placed before it.

A row ``(a, b)`` stands for ``a @ x + b > 0``. Nothing here uses an absolute tolerance, so regions
of any scale are treated alike.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import scipy

from pbf.errors import HypothesisError, UnsupportedModelError

MAX_ENTRIES = 100
MAX_ROWS = 1000
ROUNDING = 1e-13  # A sum this much smaller than its terms is zero.


class Level(NamedTuple):
    """One entry, above each row of `lower` and below each row of `upper`, applied to (x, 1)."""

    entry: int
    lower: np.ndarray
    upper: np.ndarray


def empty_region() -> HypothesisError:
    """The error for inequalities that leave no volume."""
    return HypothesisError(
        "The inequalities leave no room: they contradict each other or the prior's support. "
        "Check their directions, and write an equality with '='."
    )


def eliminate(rows: np.ndarray) -> list[Level]:
    """The levels in the order in which to place their entries."""
    remaining = list(range(rows.shape[1] - 1))
    check_size(len(remaining), len(rows))
    rows, levels = _pruned(rows, len(rows)), []
    while remaining:
        entry = _easiest(rows, remaining)
        remaining.remove(entry)
        slopes = rows[:, entry]
        lower, upper = (_solved(rows[side], entry) for side in (slopes > 0, slopes < 0))
        levels.append(Level(entry, lower, upper))
        check_size(len(remaining), int((slopes == 0).sum()) + len(lower) * len(upper))
        room = widths(lower, upper)
        settled = ~room[:, :-1].any(axis=1)
        if (room[settled, -1] <= 0).any():
            raise empty_region()
        rows = _pruned(np.vstack([rows[slopes == 0], room[~settled]]), int((~settled).sum()))
    return levels[::-1]


def widths(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Each upper row less each lower row."""
    difference = upper[:, None] - lower
    difference[abs(difference) <= ROUNDING * abs(lower)] = 0
    return difference.reshape(-1, lower.shape[1])


def _solved(rows: np.ndarray, entry: int) -> np.ndarray:
    bounds = -rows / rows[:, [entry]]
    bounds[:, entry] = 0
    return bounds


def _easiest(rows: np.ndarray, remaining: list[int]) -> int:
    """Prefer an entry with one bound a side: the largest of several bounds has a kink."""
    lower, upper = (rows > 0).sum(axis=0), (rows < 0).sum(axis=0)
    kinks = np.maximum(lower - 1, 0) + np.maximum(upper - 1, 0)
    return min(remaining, key=lambda entry: (kinks[entry], lower[entry] * upper[entry], -entry))


def _pruned(rows: np.ndarray, count: int) -> np.ndarray:
    """Drop those of the last `count` rows that the others imply."""
    keep = np.ones(len(rows), bool)
    for index in range(len(rows) - count, len(rows))[::-1]:
        keep[index] = False
        keep[index] = not _implied(rows[index], rows[keep])
    return rows[keep]


def _implied(row: np.ndarray, others: np.ndarray) -> bool:
    """Whether the row is a nonnegative combination of the others and of 1 > 0 (Farkas)."""
    if not (others[:, :-1] * row[:-1] > 0).any(axis=0)[row[:-1] != 0].all():
        return False
    basis = np.vstack([others, np.eye(1, len(row), len(row) - 1)]).T
    scale = np.maximum(abs(basis[:, :-1]).max(axis=1), abs(row))
    scale[scale == 0] = 1
    with suppress(RuntimeError):  # A row that is kept in vain does no harm.
        weights = scipy.optimize.nnls(basis / scale[:, None], row / scale)[0][:-1]
        weights[weights < ROUNDING * weights.max()] = 0
        excess = row - weights @ others
        allowed = ROUNDING * (weights @ abs(others))
        return bool((abs(excess[:-1]) <= allowed[:-1]).all() and excess[-1] >= -allowed[-1])
    return False


def check_size(entries: int, rows: int) -> None:
    """Refuse a system that would take too long to solve."""
    if entries > MAX_ENTRIES or rows > MAX_ROWS:
        raise UnsupportedModelError(
            f"The inequalities are too intricate: pbf handles up to {MAX_ENTRIES} parameters "
            f"tied together, and {MAX_ROWS} bounds between them, implied ones included. "
            "Compare fewer parameters at once, or build the order into the model."
        )
