"""A change of variables from unconstrained space onto a region cut out by linear inequalities."""

from functools import reduce
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import sparse

from pbf.elimination import Level, check_size, eliminate, empty_region, widths
from pbf.intervals import Box, Placed, floored_log, join, locate, log_sum, place

MAX_EXACT_WIDTHS = 4


class Polytope:
    """The region ``{x: matrix @ x + offset > 0, lower < x < upper}``.

    Entries are placed one by one, each in the interval that the earlier ones leave it.
    Coordinate ``i`` moves entry ``i``.

    Parameters
    ----------
    matrix, offset
        The inequalities; the matrix may be sparse.
    lower, upper
        One bound an entry, infinite where there is none.

    Attributes
    ----------
    box
        The bounds, tightened by the inequalities that involve a single entry.
    logarithmic, one_sided
        For each coordinate: it is a log or a log-odds; its interval is a half-line.

    Raises
    ------
    HypothesisError
        If the region has no volume.
    UnsupportedModelError
        Past 100 entries tied together, or 1000 bounds between them.
    """

    def __init__(self, matrix: Any, offset: Any, lower: Any, upper: Any) -> None:
        matrix, offset = sparse.csr_array(matrix, dtype=float), np.asarray(offset, float)
        matrix.eliminate_zeros()
        counts = np.diff(matrix.indptr)
        self.box = _tightened(matrix[counts == 1], offset[counts == 1], lower, upper)
        if (offset[counts == 0] <= 0).any() or (self.box.lower >= self.box.upper).any():
            raise empty_region()
        self._steps = _steps(matrix[counts > 1], offset[counts > 1], self.box)
        self._tied = np.array([entries[level.entry] for entries, level in self._steps], int)
        self._loose = np.setdiff1d(np.arange(matrix.shape[1]), self._tied)
        self.logarithmic, self.one_sided = self.box.logarithmic.copy(), self.box.one_sided.copy()
        for entry, (_, level) in zip(self._tied, self._steps, strict=True):
            self.logarithmic[entry] |= np.vstack([level.lower, level.upper])[:, :-1].any()
            self.one_sided[entry] = (len(level.lower) == 0) != (len(level.upper) == 0)

    def backward(self, u: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
        """The point of the region at coordinates `u`, and the log of the map's Jacobian."""
        placed = self.place(pt.as_tensor(u))
        return placed.value, placed.log_jacobian.sum()

    def forward(self, x: TensorVariable) -> TensorVariable:
        """The coordinates of a point; some are NaN or infinite if it lies outside."""
        x = pt.as_tensor(x)
        if not self._steps:
            return self.box.locate(x)
        values = {entry: x[entry] for entry in self._tied}
        tied = [
            locate(values[entries[level.entry]], *_bounds(entries, level, values))
            for entries, level in self._steps
        ]
        loose = [self.box[self._loose].locate(x[self._loose])] if len(self._loose) else []
        return join([pt.stack(tied), *loose], [self._tied, self._loose])

    def place(self, u: TensorVariable) -> Placed:
        """As `backward`, entry by entry, with the exact distances from the sides of `box`."""
        if not self._steps:
            return self.box.place(u)
        placed: dict[int, Placed] = {}
        for entries, level in self._steps:
            placed[entries[level.entry]] = self._place_entry(u, entries, level, placed)
        parts = [[pt.stack(field) for field in zip(*placed.values(), strict=True)]]
        if len(self._loose):
            parts.append(list(self.box[self._loose].place(u[self._loose])))
        return Placed(*(join(f, [self._tied, self._loose]) for f in zip(*parts, strict=True)))

    def _place_entry(
        self, u: TensorVariable, entries: np.ndarray, level: Level, earlier: dict[int, Placed]
    ) -> Placed:
        entry = entries[level.entry]
        values = {index: placed.value for index, placed in earlier.items()}
        room, log_width = widths(level.lower, level.upper), None
        if room[:, :-1].any() and len(room) <= MAX_EXACT_WIDTHS:
            log_width = reduce(pt.minimum, [self._log(row, entries, earlier) for row in room])
        lower, upper = _bounds(entries, level, values)
        value, jacobian, above, below = place(u[entry], lower, upper, log_width)
        unit = np.eye(1, len(entries) + 1, len(entries))
        low, high = self.box.lower[entry], self.box.upper[entry]
        if np.isfinite(low):
            above = self._widened(above, level.lower - low * unit, entries, earlier)
            value = pt.maximum(value, np.nextafter(low, np.inf))
        if np.isfinite(high):
            below = self._widened(below, high * unit - level.upper, entries, earlier)
            value = pt.minimum(value, np.nextafter(high, -np.inf))
        return Placed(value, jacobian, above, below)

    def _widened(
        self, log_gap: Any, rows: np.ndarray, entries: np.ndarray, earlier: dict[int, Placed]
    ) -> TensorVariable:
        """Add to a distance from the interval's end that end's distance from the box."""
        logs = [self._log(row, entries, earlier) for row in rows if row.any()]
        return log_sum([log_gap, reduce(pt.maximum, logs)]) if logs else log_gap

    def _log(self, row: np.ndarray, entries: np.ndarray, earlier: dict[int, Placed]) -> Any:
        """The log of a row, from the exact distances to the box if it is a sum of those."""
        used = np.flatnonzero(row[:-1])
        slopes, indices = row[used], entries[used]
        corner = np.where(slopes > 0, self.box.lower[indices], self.box.upper[indices])
        least = row[-1] + slopes @ corner
        if least < 0:
            values = {index: earlier[index].value for index in indices}
            return floored_log(pt.as_tensor(_affine(row, entries, values)))
        logs = [
            np.log(abs(slope)) + (placed.log_above_lower if slope > 0 else placed.log_below_upper)
            for slope, placed in zip(slopes, map(earlier.__getitem__, indices), strict=True)
        ]
        return log_sum([*logs, np.log(least)] if least else logs)


def _tightened(matrix: sparse.csr_array, offset: np.ndarray, lower: Any, upper: Any) -> Box:
    lower, upper = (np.full(matrix.shape[1], bound, float) for bound in (lower, upper))
    rising, roots = matrix.data > 0, -offset / matrix.data
    np.maximum.at(lower, matrix.indices[rising], roots[rising])
    np.minimum.at(upper, matrix.indices[~rising], roots[~rising])
    return Box(lower, upper)


def _steps(
    matrix: sparse.csr_array, offset: np.ndarray, box: Box
) -> list[tuple[np.ndarray, Level]]:
    """The levels of each group of entries that are tied together, with the group's entries."""
    if not len(offset):
        return []
    _, groups = sparse.csgraph.connected_components(abs(matrix).T @ abs(matrix), directed=False)
    row_groups, steps = groups[matrix.indices[matrix.indptr[:-1]]], []
    for group in np.unique(row_groups):
        entries, chosen = np.flatnonzero(groups == group), row_groups == group
        check_size(len(entries), int(chosen.sum()))
        identity = np.eye(len(entries))
        slopes = np.vstack([matrix[chosen][:, entries].toarray(), identity, -identity])
        offsets = np.concatenate([offset[chosen], -box.lower[entries], box.upper[entries]])
        rows = np.column_stack([slopes, offsets])[offsets < np.inf]
        steps += [(entries, level) for level in eliminate(rows)]
    return steps


def _bounds(entries: np.ndarray, level: Level, values: dict) -> list:
    return [
        reduce(tightest, [_affine(row, entries, values) for row in rows]) if len(rows) else None
        for rows, tightest in ((level.lower, pt.maximum), (level.upper, pt.minimum))
    ]


def _affine(row: np.ndarray, entries: np.ndarray, values: dict) -> Any:
    terms = [
        values[entry] if slope == 1 else slope * values[entry]
        for entry, slope in zip(entries, row[:-1], strict=True)
        if slope
    ]
    if not terms:
        return np.asarray(row[-1])
    return reduce(pt.add, [*terms, row[-1]] if row[-1] else terms)
