"""An order of three normal means against its complement, on real training samples."""

from itertools import combinations, product

import numpy as np
import pytest
from scipy import special

import pbf
from pbf.comparing import open_study
from pbf.kernel.data import Samples
from pbf.training.cohort import Cohort
from tests import builders
from tests.support import assert_within_error

HYPOTHESES = ["b[0] < b[1] < b[2]", "complement"]


def chance_of_order(groups):
    """(P,) From each group's (P, n) values, by quadrature over the scale and the middle mean."""
    means, sizes = [g.mean(axis=1)[:, None] for g in groups], [g.shape[1] for g in groups]
    squares, logs = sum(g.var(axis=1) * g.shape[1] for g in groups), np.linspace(-4, 14, 241)
    sigma = np.sqrt(squares)[:, None] * np.exp(logs)
    density = special.softmax(-(sum(sizes) - 3) * logs - np.exp(-2 * logs) / 2)
    total, (nodes, weights) = 0, special.roots_hermitenorm(40)
    for node, weight in zip(nodes, weights / weights.sum(), strict=True):
        middle = means[1] + node * sigma / np.sqrt(sizes[1])
        below = special.ndtr((middle - means[0]) / sigma * np.sqrt(sizes[0]))
        total += weight * below * special.ndtr((means[2] - middle) / sigma * np.sqrt(sizes[2]))
    return total @ density


def minimal_samples(y):
    """The rows of each, the chance of the order after it, and its log marginal likelihood."""
    each, found = y.shape[1], []
    for doubled in range(3):
        choices = [combinations(range(each), 1 + (group == doubled)) for group in range(3)]
        places = [np.array(own) for own in zip(*product(*choices), strict=True)]
        values = [y[group][own] for group, own in enumerate(places)]
        rows = np.hstack([own + group * each for group, own in enumerate(places)])
        gap = np.ptp(values[doubled], axis=1)
        found.append((rows, chance_of_order(values), -np.log(2 * gap)))
    return map(np.concatenate, zip(*found, strict=True))


def data(step, each):
    y = np.random.default_rng(5).normal([[0], [step], [2 * step]], 1, size=(3, each))
    return y, builders.linear(np.repeat(np.eye(3), each, axis=0), y.ravel())


@pytest.mark.parametrize("step", [0, -1])
def test_the_intrinsic_factors(step):
    y, model = data(step, 5)
    _, chances, _ = minimal_samples(y)
    whole, odds = special.logit(chance_of_order(y[:, None])[0]), special.logit(chances)
    truths = {"gibf": odds.mean(), "mibf": np.median(odds), "eibf": special.logit(chances.mean())}
    results = pbf.compare_methods(HYPOTHESES, model, tolerance=0.02, random_seed=0).attrs["results"]
    for method, truth in truths.items():
        estimate = results[method].bayes_factor(*HYPOTHESES)
        assert_within_error(estimate, whole - truth, tolerance=0.02)


@pytest.mark.parametrize(("step", "hypothesis"), [(0, 0), (-3, 0), (2, 1)])
def test_the_training_integrals_have_no_bias_however_far_the_region(step, hypothesis):
    y, model = data(step, 7)
    rows, chances, log_whole = minimal_samples(y)
    study = open_study(HYPOTHESES, model, random_seed=0)
    trainer, samples = Cohort.of(study, study.candidates).trainers[hypothesis], Samples(rows)
    rng, streams = np.random.default_rng(0), np.arange(len(rows))
    with np.errstate(all="ignore"):
        done = trainer.integrate(samples, trainer.settle(samples), 0.005, streams, rng)
    sound = np.isfinite(done.variance)
    truth = log_whole + np.log(1 - chances if hypothesis else chances)
    errors = (done.log + done.variance / 2 - truth)[sound]
    assert sound.mean() > 0.99
    assert abs(errors.mean()) < 4 * np.sqrt(done.variance[sound].mean() / len(errors))
