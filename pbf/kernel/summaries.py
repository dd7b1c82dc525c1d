"""Fewer rows with the same log likelihood as all the observed ones, at every parameter value."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import pymc as pm
from numpy.typing import NDArray

from pbf.kernel.data import Array, Indices, Mask
from pbf.kernel.laws import Plain
from pbf.kernel.outcomes import Outcome, classes

FEW_ROWS = 64  # Among so few, looking for a summary costs more than it saves.
# The most that rounding a summary's values may add to a log likelihood.
_ROUNDING = 1e-7

# The mean of some numbers over each row's design, for every row.
Mean = Callable[[Array], Array]


class Rows(NamedTuple):
    """Some rows of a variable, their outcomes, and how many observations each stands for."""

    rows: Indices
    values: NDArray
    counts: Array | None = None

    def where(self, kept: Mask) -> Self:
        """Some of them."""
        counts = None if self.counts is None else self.counts[kept]
        return type(self)(self.rows[kept], self.values[kept], counts)


def summary(outcome: Outcome, rows: Indices, values: NDArray) -> Rows:
    """These outcomes of these rows, or fewer that stand for them."""
    if len(rows) <= FEW_ROWS:
        return Rows(rows, values)
    design = classes([outcome.design[rows]], len(rows))
    if design.max() < len(rows) / 4 and (pairs := _pairs(outcome, values, design)):
        return pairs._replace(rows=rows[pairs.rows])
    same = classes([values, design], len(rows))
    if same.max() >= len(rows) / 2:
        return Rows(rows, values)
    return Rows(rows[_firsts(same)], values[_firsts(same)], np.bincount(same).astype(float))


def _pairs(outcome: Outcome, values: NDArray, design: Indices) -> Rows | None:
    """Two outcomes for each design, with the sufficient statistics of all its own."""
    law = outcome.source
    pair = _PAIRS.get(type(law.op)) if isinstance(law, Plain) else None
    if pair is None:
        return None
    firsts, counts = _firsts(design), np.bincount(design)

    def mean(numbers: Array) -> Array:
        deviations = numbers - numbers[firsts][design]
        return (numbers[firsts] + np.bincount(design, deviations) / counts)[design]

    with np.errstate(all="ignore"):
        low, high = (end[firsts] for end in pair(values.astype(float), mean))
        rounding = counts * np.spacing(np.abs(low) + np.abs(high)) / (high - low)
        if not (np.isfinite(low + high).all() and rounding[counts > 1].sum() < _ROUNDING):
            return None
    return Rows(np.tile(firsts, 2), np.concatenate([low, high]), np.tile(counts / 2, 2))


def _same_mean_and_variance(y: Array, mean: Mean) -> tuple[Array, Array]:
    centre = mean(y)
    spread = np.sqrt(mean(np.square(y - centre)))
    return centre - spread, centre + spread


def _same_in_logs(y: Array, mean: Mean) -> tuple[Array, Array]:
    low, high = _same_mean_and_variance(np.log(y), mean)
    return np.exp(low), np.exp(high)


def _same_mean_and_mean_log(y: Array, mean: Mean) -> tuple[Array, Array]:
    centre = mean(np.log(y))
    logs = np.log(y) - centre
    step = 2 * np.arcsinh(np.sqrt(mean(np.expm1(logs) - logs) / 2))
    return np.exp(centre - step), np.exp(centre + step)


_PAIRS = {
    pm.Normal.rv_type: _same_mean_and_variance,
    pm.LogNormal.rv_type: _same_in_logs,
    pm.Exponential.rv_type: _same_mean_and_mean_log,
    pm.Gamma.rv_type: _same_mean_and_mean_log,
}


def _firsts(numbers: Indices) -> Indices:
    """Where each number first appears, given that they appear in order."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1))
