"""Comparisons whose default Bayes factors are known. Each function returns a `Factor`."""

from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pymc as pm
from scipy import special, stats

import pbf
from benchmarks.factors import truths
from pbf.models import LifeData, closed_forms, lifetime
from pbf.models.datasets import load

ORDER = ["b[0] < b[1] < b[2]", "complement"]


class Factor(NamedTuple):
    """``log`` is the factor of the first hypothesis over the second."""

    hypotheses: list | dict
    model: pm.Model | None
    method: str
    log: float
    error: float = 0.0

    def estimate(self, **options):
        result = pbf.compare(self.hypotheses, self.model, method=self.method, **options)
        return result.bayes_factor(*self.hypotheses)


SPREADS = {
    "deviation": lambda: {"sigma": pbf.LogFlat("sigma")},
    "precision": lambda: {"tau": pbf.LogFlat("tau")},
    "logarithm": lambda: {"sigma": pm.math.exp(pm.Flat("log_sigma"))},
}


def linear(design, y, spread="deviation"):
    with pm.Model() as model:
        b = pm.Flat("b", shape=design.shape[1])
        pm.Normal("y", pm.Data("X", design) @ b, **SPREADS[spread](), observed=y)
    return model


def regression(columns, kept, effect, spread="deviation"):
    rng = np.random.default_rng(2)
    design = np.column_stack([np.ones(14), rng.normal(size=(14, columns - 1))])
    y = effect * design.sum(axis=1) + rng.normal(size=14)
    samples = design[np.array(list(combinations(range(14), columns + 1)))]
    null = " = ".join([*(f"b[{column}]" for column in range(kept, columns)), "0"])
    truth = truths.log_eeibf(design, y, kept, samples)
    return Factor([null, "unrestricted"], linear(design, y, spread), "eeibf", truth)


def equal_means(count, effect):
    y = np.random.default_rng(6).normal(np.linspace(effect, -effect, count), 1, (8, count)).ravel()
    dummies = np.eye(count)
    contrasts = np.column_stack([np.ones(count), dummies[:, 1:]])
    samples = np.array([np.vstack([contrasts, doubled]) for doubled in contrasts])
    truth = truths.log_eeibf(np.tile(contrasts, (8, 1)), y, 1, samples)
    null = " = ".join(f"b[{group}]" for group in range(count))
    return Factor([null, "unrestricted"], linear(np.tile(dummies, (8, 1)), y), "eeibf", truth)


def three_groups(step, each):
    """Their (3, each) values, and the model."""
    y = np.random.default_rng(5).normal([[0], [step], [2 * step]], 1, size=(3, each))
    return y, linear(np.repeat(np.eye(3), each, axis=0), y.ravel())


def order(method, step):
    y, model = three_groups(step, 5)
    if method == "eeibf":
        noise = np.sqrt(y.var(axis=1).mean()) * stats.norm.ppf(
            stats.qmc.Sobol(4, rng=0).random(2**12)
        )
        chances = []
        for doubled in range(3):
            columns = [[group, *[3] * (group == doubled)] for group in range(3)]
            groups = [own.mean() + noise[:, at] for own, at in zip(y, columns, strict=True)]
            chances.append(truths.chance_of_order(groups))
    else:
        _, chances, _ = truths.samples_of_groups(y)
    odds, whole = special.logit(chances), special.logit(truths.chance_of_order(y[:, None])[0])
    average = {"gibf": odds.mean(), "mibf": np.median(odds)}.get(method)
    average = special.logit(np.mean(chances)) if average is None else average
    return Factor(ORDER, model, method, whole - average, 1e-3 * (method == "eeibf"))


def unequal_variances(shift, sign):
    """After two values a mean is Cauchy, and so is the difference of two such means."""
    y = np.random.default_rng(0).normal([[0], [shift]], 1, (2, 7))
    with pm.Model() as model:
        mu, sigma = pm.Flat("mu", shape=2), pbf.LogFlat("sigma", shape=2)
        pm.Normal("y", mu[:, None], sigma[:, None], observed=y)
    first, second = (np.array(list(combinations(own, 2))) for own in y)
    reach = (np.ptp(first, axis=1)[:, None] + np.ptp(second, axis=1)) / 2
    gap = stats.cauchy(second.mean(axis=1) - first.mean(axis=1)[:, None], reach)
    one, other = (stats.t(6, own.mean(), stats.sem(own)) for own in y)
    grid, own = np.linspace(-99, 99, 99_001), {"=": "pdf", ">": "cdf"}[sign]
    ratio = (one.pdf(grid) @ getattr(other, own)(grid)) / (one.pdf(grid) @ other.sf(grid))
    log = np.log(ratio) - np.log(getattr(gap, own)(0) / gap.sf(0)).mean()
    return Factor([f"mu[0] {sign} mu[1]", "mu[0] < mu[1]"], model, "gibf", log)


def laplace_errors():
    """Three rows have the same mass under both lines, which leaves the plain ratio."""
    rng = np.random.default_rng(3)
    x, y = np.linspace(-1, 1, 14), rng.laplace(size=14)
    design = np.column_stack([np.ones(14), x])
    with pm.Model() as model:
        pm.Laplace("y", design @ pm.Flat("b", shape=2), pbf.LogFlat("sigma"), observed=y)
    grid = np.linspace(-8, 8, 1601)
    gaps = sum(abs(y[i] - grid[:, None] - grid * x[i]) for i in range(14))
    laplace = special.gammaln(14) + np.log(np.sum((2 * gaps) ** -14) * 0.01**2)
    squares, volume = np.linalg.lstsq(design, y)[1][0], np.linalg.slogdet(design.T @ design)[1]
    normal = special.gammaln(6) - 6 * np.log(np.pi * squares) - np.log(2) - volume / 2
    return Factor({"Laplace": model, "normal": linear(design, y)}, None, "gibf", laplace - normal)


def proschan():
    hours, families = load("proschan")["hours"].to_numpy(float), ("weibull", "lognormal")
    exact = closed_forms.Lifetimes(hours).compare(method="peml").bayes_factor(*families)
    return Factor({family: lifetime(family, hours) for family in families}, None, "peml", exact.log)


def censored(groups, simulated=200_000):
    lives, group = np.random.default_rng(0).weibull(1.5, 45) / 1.2, np.arange(45) % groups
    times, failed = np.minimum(lives, 1), lives < 1
    shapes = {"weibull": np.geomspace(0.01, 200, 150), "exponential": np.ones(1)}
    known = [truths.log_peml(times, failed, group, each, simulated) for each in shapes.values()]
    (weibull, exponential), errors = zip(*known, strict=True)
    models = {family: lifetime(family, LifeData(times, failed, by=group)) for family in shapes}
    return Factor(models, None, "peml", weibull - exponential, np.hypot(*errors))


FACTORS = {
    "Weibull or lognormal, peml": proschan,
    "censored groups, peml": partial(censored, 2),
    "a zero mean, eeibf": partial(regression, 1, 0, 0.5),
    "one slope of three, eeibf": partial(regression, 4, 3, 0.2),
    "two slopes of three, eeibf": partial(regression, 4, 2, 0.4),
    "the same with a precision, eeibf": partial(regression, 4, 2, 0.4, "precision"),
    "the same with a flat log scale, eeibf": partial(regression, 4, 2, 0.4, "logarithm"),
    "Laplace or normal errors, gibf": laplace_errors,
    "three equal means, eeibf": partial(equal_means, 3, 0.5),
    "eight equal means, eeibf": partial(equal_means, 8, 0.3),
    "five means far apart, eeibf": partial(equal_means, 5, 2.0),
    "an order, gibf": partial(order, "gibf", 0),
    "unequal variances, a false order, gibf": partial(unequal_variances, 2, ">"),
    "unequal variances, equal means, gibf": partial(unequal_variances, 4, "="),
    "a false order, mibf": partial(order, "mibf", -1),
    "a false order, eeibf": partial(order, "eeibf", -3),
}
