"""eeibf for an equality under an unknown scale, where plain terms have infinite variance."""

from itertools import combinations

import numpy as np
import pytest
from scipy import special, stats

import pbf
from tests import builders
from tests.support import assert_within_error


def log_marginal(design, y):
    rows, columns = design.shape
    residuals, half = y - design @ np.linalg.lstsq(design, y)[0], (rows - columns) / 2
    volume = np.linalg.slogdet(design.T @ design)[1] / 2
    return special.gammaln(half) - half * np.log(np.pi * residuals @ residuals) - volume


def log_eeibf(design, y, kept, samples):
    """Of the first ``kept`` columns over all of them, on these equally likely minimal designs.

    A sample's factor is |e| / (e² + q) ** ((g + 1) / 2), with e normal and q a noncentral
    chi-square on the g dropped columns. Given its Poisson index, q is central and the mean exact.
    """
    fit, g = np.linalg.lstsq(design, y)[0], design.shape[1] - kept
    sigma, null = np.sqrt(np.mean((y - design @ fit) ** 2)), samples[:, :, :kept]
    means = samples @ fit / sigma
    shift = (means**2).sum(axis=1) - ((means[:, None] @ np.linalg.qr(null)[0]) ** 2).sum((1, 2))
    index = np.arange(200)[:, None]
    freedom = g + 2 * index
    given = special.gammaln(index + 0.5) - special.gammaln((freedom + 1) / 2)
    given += special.betaln(1, freedom / 2) - special.betaln(0.5, freedom / 2)
    terms = special.logsumexp(stats.poisson.logpmf(index, np.abs(shift) / 2) + given, axis=0)
    terms += (np.linalg.slogdet(samples.mT @ samples)[1] - np.linalg.slogdet(null.mT @ null)[1]) / 2
    constant = special.gammaln((g + 1) / 2) - special.gammaln(0.5)
    constant -= g / 2 * np.log(2 * np.pi * sigma**2)
    correction = special.logsumexp(terms) - np.log(len(terms)) + constant
    return log_marginal(design[:, :kept], y) - log_marginal(design, y) - correction


def regression(columns, kept, effect):
    rng = np.random.default_rng(2)
    design = np.column_stack([np.ones(14), rng.normal(size=(14, columns - 1))])
    y = effect * design.sum(axis=1) + rng.normal(size=14)
    samples = design[np.array(list(combinations(range(14), columns + 1)))]
    null = " = ".join([*(f"b[{column}]" for column in range(kept, columns)), "0"])
    return null, builders.linear(design, y), log_eeibf(design, y, kept, samples)


def groups(count, effect):
    y = np.random.default_rng(6).normal(np.linspace(effect, -effect, count), 1, (8, count)).ravel()
    dummies = np.eye(count)
    contrasts = np.column_stack([np.ones(count), dummies[:, 1:]])
    samples = np.array([np.vstack([contrasts, doubled]) for doubled in contrasts])
    truth = log_eeibf(np.tile(contrasts, (8, 1)), y, 1, samples)
    null = " = ".join(f"b[{group}]" for group in range(count))
    return null, builders.linear(np.tile(dummies, (8, 1)), y), truth


def factor(null, model, **options):
    return pbf.compare([null, "unrestricted"], model, **options).bayes_factor(null, "unrestricted")


@pytest.mark.parametrize(
    ("make", "arguments", "tolerance"),
    [
        (regression, (1, 0, 0.5), 0.01),
        (regression, (4, 3, 0.2), 0.01),
        (regression, (6, 3, 0.4), 0.02),
        (groups, (3, 0.5), 0.01),
        (groups, (8, 0.3), 0.02),
        (groups, (5, 2.0), 0.02),
    ],
)
def test_the_error_is_met_and_honest(make, arguments, tolerance):
    null, model, truth = make(*arguments)
    estimate = factor(null, model, tolerance=tolerance, random_seed=0)
    assert_within_error(estimate, truth, tolerance=tolerance)
