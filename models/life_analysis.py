"""From a comparison of lifetime families to survival probabilities and life quantiles."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

import pbf
from pbf.models.closed_forms.inputs import durations, require, sample
from pbf.models.columns import Array
from pbf.models.life_data import LifeData
from pbf.models.life_laws import STANDARD, Standard
from pbf.models.life_models import lifetime
from pbf.results.text import as_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DEFAULT_FAMILIES = ("exponential", "lognormal", "weibull")
AVERAGE = "average"
DRAWS = 16_000


def compare_lifetimes(
    data: LifeData | ArrayLike,
    families: Sequence[str] = DEFAULT_FAMILIES,
    *,
    proper: bool = False,
    **options: Any,
) -> LifetimeAnalysis:
    """Compare lifetime families, and estimate survival under each and averaged over them.

    ``data`` and ``proper`` are as for `lifetime`, and the options are those of `pbf.compare`.
    """
    data = data if isinstance(data, LifeData) else LifeData(data)
    return LifetimeAnalysis(pbf.compare(family_models(data, families, proper), **options), data)


def family_models(data: LifeData, families: Sequence[str], proper: bool) -> dict[str, Any]:
    """A model of the data for each family."""
    if isinstance(families, str) or not 2 <= len(set(families)) == len(families):
        raise pbf.PbfError(f"List two or more families, each once, not {families!r}.")
    return {family: lifetime(family, data, proper=proper) for family in families}


class LifetimeAnalysis:
    """What `compare_lifetimes` found.

    Tables have a row for each family, and for their ``"average"``: the mixture of the families'
    posteriors, weighted by their probabilities. Intervals have equal tails.

    Attributes
    ----------
    comparison
        The `pbf.Comparison` of the families.
    data
        The `LifeData`.
    """

    def __init__(self, comparison: pbf.Comparison, data: LifeData) -> None:
        self.comparison, self.data = comparison, data

    def survival(
        self,
        times: ArrayLike,
        *,
        level: float = 0.95,
        at: Mapping[str, float] | None = None,
        draws: int = DRAWS,
    ) -> pd.DataFrame:
        """The chance that a new unit outlives each of ``times``: posterior mean and interval.

        ``at`` gives values of covariates, which are otherwise at their means. Fewer ``draws``
        are quicker and rougher.
        """
        ages = durations(np.atleast_1d(times), "times")

        def chance(law: Standard, log_scale: Array, age: float) -> Array:
            return law.survival(np.log(age) - log_scale)

        return self._table("time", ages, chance, level, at, draws).drop(columns="median")

    def life(
        self,
        fractions: ArrayLike = 0.1,
        *,
        level: float = 0.95,
        at: Mapping[str, float] | None = None,
    ) -> pd.DataFrame:
        """The age by which each fraction has failed (0.1 is B10): posterior median and interval."""
        shares = sample(np.atleast_1d(fractions), "fractions")
        require((shares > 0) & (shares < 1), shares, "fractions", "between 0 and 1; B10 is 0.1")

        def age(law: Standard, log_scale: Array, share: float) -> Array:
            return np.exp(law.log_quantile(share) + log_scale)

        # Under these priors a quantile has no posterior mean.
        return self._table("fraction", shares, age, level, at, DRAWS).drop(columns="mean")

    def plot(self, ax: Axes | None = None, *, at: Mapping[str, float] | None = None) -> Axes:
        """The fitted survival curves over the Kaplan-Meier estimate."""
        from pbf.models.life_plot import plot_survival

        ages = np.linspace(0, 1, 81)[1:] ** 1.5 * 1.05 * self.data.ages.max()
        curves = self.survival(ages, at=at, draws=2000)
        return plot_survival(curves, self.comparison.probabilities, self.data, ax)

    def __repr__(self) -> str:
        return f"{self.data}.\n\n{self.comparison}\n\n{table_text(self.life([0.1, 0.5]))}"

    @cached_property
    def _draws(self) -> dict[str, dict[str, Array]]:
        return {name: self.comparison.draws(name, DRAWS) for name in self.comparison.names}

    @np.errstate(over="ignore", divide="ignore")
    def _table(
        self,
        name: str,
        points: Array,
        quantity: Callable[[Standard, Array, float], Array],
        level: float,
        at: Mapping[str, float] | None,
        count: int,
    ) -> pd.DataFrame:
        if not 0 < level < 1:
            raise pbf.PbfError(f"level must lie between 0 and 1, as 0.95 does, not {level!r}.")
        offsets, rows = self.data.offsets(at or {}), {}
        thinned = slice(None, None, max(DRAWS // max(count, 1), 1))
        draws = {f: {k: v[thinned] for k, v in each.items()} for f, each in self._draws.items()}
        laws = {family: STANDARD[family](each) for family, each in draws.items()}
        for position, group in enumerate(self.data.groups.labels or [None]):
            scales = {f: _log_scale(each, position, offsets) for f, each in draws.items()}
            for point in points:
                values = {f: quantity(laws[f], scales[f], point) for f in draws}
                for family, row in _summaries(values, self.comparison.probabilities, level).items():
                    rows[group, point, family] = row
        index = pd.MultiIndex.from_tuples(rows, names=["group", name, "family"])
        table = pd.DataFrame(rows.values(), index, ["mean", "median", "lower", "upper"])
        return table if self.data.groups.labels else table.droplevel("group")


def table_text(table: pd.DataFrame) -> str:
    """A table from `LifetimeAnalysis.life` or `.survival`, with a column a fraction or time."""
    is_life = "fraction" in table.index.names
    point = "fraction" if is_life else "time"
    write = _age if is_life else _chance
    cells: dict[str, dict[str, str]] = {}
    for row in table.reset_index().to_dict("records"):
        heading = f"B{100 * row[point]:g} life" if is_life else f"survival to {row[point]:g}"
        label = f"{row['group']}: {row['family']}" if "group" in row else row["family"]
        estimate, lower, upper = (write(row[column]) for column in table.columns)
        cells.setdefault(label, {})[heading] = f"{estimate} ({lower} to {upper})"
    rows = [[label, *each.values()] for label, each in cells.items()]
    note = f"Posterior {table.columns[0]}s, with 95% intervals."
    return as_text([[["family", *cells[label]], *rows], note])


def _age(age: float) -> str:
    return f"{float(f'{age:.3g}'):,g}"


def _chance(chance: float) -> str:
    """Three decimals, or two digits of whatever separates it from 0 or 1."""
    if chance < 0.01:
        return f"{chance:.2g}"
    return f"{chance:.{max(3, 1 - int(np.floor(np.log10(max(1 - chance, 1e-8)))))}f}"


def _log_scale(draws: Mapping[str, Array], group: int, offsets: Array) -> Array:
    mu = draws["mu"].reshape(len(draws["mu"]), -1)[:, group]
    return mu + draws["b"] @ offsets if len(offsets) else mu


def _summaries(
    values: Mapping[str, Array], probabilities: pd.Series, level: float
) -> dict[str, list[float]]:
    def summary(draws: Array, weights: Array | None = None) -> list[float]:
        levels = [0.5, (1 - level) / 2, (1 + level) / 2]
        quantiles = np.quantile(draws, levels, weights=weights, method="inverted_cdf")
        with np.errstate(invalid="ignore"):
            return [np.average(draws, weights=weights), *quantiles]

    pooled = np.array(list(values.values()))
    weights = np.repeat(probabilities[list(values)].to_numpy(), pooled.shape[1])
    by_family = {family: summary(draws) for family, draws in values.items()}
    return by_family | {AVERAGE: summary(pooled.ravel(), weights)}
