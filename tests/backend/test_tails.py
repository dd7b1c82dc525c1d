"""Log densities and their gradients far into the tails, against SciPy's logarithmic functions."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats
from scipy.special import log_expit, log_ndtr

from pbf.backend.function import BatchedFunction
from pbf.backend.gradient import gradient

eta = pt.dscalar("eta")
ETA = np.array([[-800, -300, -45, -9, -0.3, 0, 2, 9, 45, 300, 800.0]])
CUTS = np.array([-1.0, 0.5, 2.0])


def bernoulli(p, y):
    return pm.logp(pm.Bernoulli.dist(p), y)


def cloglog(x):
    return 1 - pt.exp(-pt.exp(x))


def log_interval(log_cdf, low, high):
    """For a symmetric distribution, from whichever tail the interval is in."""
    low, high = np.where(low > 0, -high, low), np.where(low > 0, -low, high)
    return log_cdf(high) + np.log(-np.expm1(log_cdf(low) - log_cdf(high)))


LINKS = {
    "sigmoid": (pt.sigmoid, log_expit),
    "written out": (lambda x: 1 / (1 + pt.exp(-x)), log_expit),
    "odds": (lambda x: pt.exp(x) / (1 + pt.exp(x)), log_expit),
    "twice complemented": (lambda x: 1 - (1 - pt.sigmoid(x)), log_expit),
    "indexed": (lambda x: pt.sigmoid(x * np.array([2.0, 1.0]))[[1, 0]][0], log_expit),
    "switched": (lambda x: pt.switch(x > 0, pt.sigmoid(x), 1 - pt.sigmoid(-x)), log_expit),
    "invprobit": (pm.math.invprobit, log_ndtr),
    "erf": (lambda x: 0.5 + 0.5 * pt.erf(x / np.sqrt(2)), log_ndtr),
    "half of erf": (lambda x: (1 + pt.erf(x / pt.sqrt(2))) / 2, log_ndtr),
}
CASES = {
    **{f"{k} 1": (lambda f=f: bernoulli(f(eta), 1), g) for k, (f, g) in LINKS.items()},
    **{
        f"{k} 0": (lambda f=f: bernoulli(f(eta), 0), lambda e, g=g: g(-e))
        for k, (f, g) in LINKS.items()
    },
    **{
        f"{k} binomial": (
            lambda f=f: pm.logp(pm.Binomial.dist(5, f(eta), shape=9), np.arange(9) % 6).sum(),
            lambda e, g=g: 18 * g(e) + 27 * g(-e) + np.log(special.comb(5, np.arange(9) % 6)).sum(),
        )
        for k, (f, g) in LINKS.items()
    },
    "cloglog 1": (
        lambda: bernoulli(cloglog(eta), 1),
        lambda e: np.where(e < 5, e + np.log(special.exprel(-np.exp(np.minimum(e, 5)))), 0),
    ),
    "cloglog 0": (lambda: bernoulli(cloglog(eta - 790), 0), lambda e: -np.exp(e - 790)),
    "Poisson": (
        lambda: pm.logp(pm.Poisson.dist(2 * pt.exp(eta - 790), shape=3), [0, 3, 1]).sum(),
        lambda e: 4 * (e - 790 + np.log(2)) - 6 * np.exp(e - 790) - np.log(6),
    ),
    "negative binomial": (
        lambda: pm.logp(pm.NegativeBinomial.dist(mu=pt.exp(eta / 2), alpha=1), 3),
        lambda e: 3 * log_expit(e / 2) + log_expit(-e / 2),
    ),
    "softmax": (
        lambda: pm.logp(pm.Categorical.dist(logit_p=eta * CUTS), [0, 2]).sum(),
        lambda e: e - 2 * special.logsumexp(e[..., None] * CUTS, axis=-1),
    ),
    "ordered logistic": (
        lambda: pm.logp(pm.OrderedLogistic.dist(eta, CUTS), [0, 1, 3]).sum(),
        lambda e: log_expit(-1 - e) + log_interval(log_expit, -1 - e, 0.5 - e) + log_expit(e - 2),
    ),
    "mixture": (
        lambda: pm.logp(pm.NormalMixture.dist(pm.math.softmax(eta * CUTS), 30 * CUTS, 1), 0),
        lambda e: special.logsumexp(
            special.log_softmax(e[..., None] * CUTS, axis=-1) + stats.norm.logpdf(30 * CUTS),
            axis=-1,
        ),
    ),
    "zero-inflated": (
        lambda: pm.logp(pm.ZeroInflatedPoisson.dist(pt.sigmoid(eta), 900.0), 0),
        lambda e: np.logaddexp(log_expit(-e), log_expit(e) - 900),
    ),
    "log(abs(det))": (
        lambda: pt.linalg.slogdet(pt.eye(300) * pt.exp(eta / 100))[1],
        lambda e: 3 * e,
    ),
    "many probits": (
        lambda: pt.log(pm.math.invprobit(eta * np.linspace(0, 1, 99))).sum(),
        lambda e: log_ndtr(e[..., None] * np.linspace(0, 1, 99)).sum(-1),
    ),
    "normal tail, by erfcx": (
        lambda: pt.log(pt.erfcx(abs(eta + 1) / np.sqrt(2)) / 2) - abs(eta + 1) ** 2 / 2,
        lambda e: log_ndtr(-abs(e + 1)),
    ),
    "log(1 + exp)": (lambda: pt.log(1 + pt.exp(eta)), lambda e: -log_expit(-e)),
    "log(erfc)": (lambda: pt.log(pt.erfc(eta)), lambda e: np.log(2) + log_ndtr(-e * np.sqrt(2))),
    "log(sqrt(exp))": (lambda: pt.log(pt.sqrt(pt.exp(3 * eta))), lambda e: 1.5 * e),
    "log(sum(exp))": (
        lambda: pt.log(pt.exp(eta * CUTS).sum()),
        lambda e: special.logsumexp(e[..., None] * CUTS, axis=-1),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_value_and_gradient(name):
    build, truth = CASES[name]
    cost = build()
    value, slope = BatchedFunction([eta], [cost, gradient(cost, eta)])(ETA)
    np.testing.assert_allclose(value, truth(ETA), rtol=1e-11, atol=1e-12)
    difference = (truth(ETA + 1e-4) - truth(ETA - 1e-4)) / 2e-4
    np.testing.assert_allclose(slope + 0 * ETA, difference, rtol=1e-6, atol=1e-7)


def test_data_far_from_zero_lose_no_digits():
    offsets = np.random.default_rng(0).integers(1, 1000, 5000) / 1024
    shifts = np.array([[-0.25, -0.5]])
    for family, truth in ((pm.Normal.dist(), stats.norm), (pm.Exponential.dist(1), stats.expon)):
        cost = pm.logp(family, 1e9 + offsets - eta).sum()
        (value,) = BatchedFunction([eta], [cost])(1e9 + shifts)
        expected = truth.logpdf(offsets[:, None] - shifts).sum(0)
        np.testing.assert_allclose(value[0], expected, rtol=1e-13)


def test_branch_not_taken_leaves_the_gradient_finite():
    z = eta * np.array([1.0, 2.0])
    cost = pt.switch(z > 0, pt.sqrt(z) * pt.log(z), pt.exp(z)).sum()
    (slope,) = BatchedFunction([eta], [gradient(cost, eta)])(np.array([[-1.0, 0.0]]))
    np.testing.assert_allclose(slope, [[np.exp(-1) + 2 * np.exp(-2), 3]])


def test_single_precision_constants_are_computed_in_double():
    (value,) = BatchedFunction([eta], [eta * pt.log(pt.constant(3, dtype="int8"))])(np.ones((1, 1)))
    assert value.item() == np.log(3.0)
