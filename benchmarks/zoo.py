"""Models whose marginal likelihoods are known without pbf: by closed form, quadrature or print.

Each function returns a `Case`. The benchmarks time them, and the calibration and the tests hold
pbf's error bars against them.
"""

from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pymc as pm
from scipy import integrate, optimize, special, stats

import pbf
from pbf.models.datasets import load


class Case(NamedTuple):
    model: pm.Model
    log: float
    error: float = 0.0

    def estimate(self, **options):
        return pbf.marginal_likelihood(self.model, **options)


def log_quadrature(log_density, low, high, points=4001):
    """The log integral of a smooth function that vanishes at both ends."""
    grid = np.linspace(low, high, points)
    return special.logsumexp(log_density(grid), axis=-1) + np.log(grid[1] - grid[0])


def weibull():
    with pm.Model() as model:
        shape, scale = pm.LogNormal("shape", 0, 1), pm.LogNormal("scale", 4, 2)
        pm.Weibull("hours", shape, scale, observed=load("proschan")["hours"].to_numpy(float))
    return Case(model, -156.14204, 5e-6)


def pima(covariates=("npreg", "glu", "bmi", "ped")):
    data = load("pima")
    x = data[list(covariates)]
    design = np.column_stack([np.ones(len(x)), (x - x.mean()) / x.std()])
    with pm.Model() as model:
        b = pm.Normal("b", 0, 10, shape=design.shape[1])
        pm.Bernoulli("diabetes", logit_p=design @ b, observed=data["diabetes"].to_numpy())
    return Case(model, -259.8571 if "age" in covariates else -257.2315, 0.001)


def turtles(clutches=True):
    data = load("turtles")
    with pm.Model() as model:
        a = pm.Normal("a", 0, np.sqrt(10), shape=2)
        eta = a[0] + a[1] * data["x"].to_numpy()
        if clutches:
            # One plus the variance has the density 1 / u^2.
            variance = pm.Pareto("one_plus_variance", 1, 1) - 1
            z = pm.Normal("z", shape=31)
            eta += pm.math.sqrt(variance) * z[data["clutch"].to_numpy() - 1]
        pm.Bernoulli("y", pm.math.invprobit(eta), observed=data["y"].to_numpy())
    return Case(model, -156.7197 if clutches else -156.4786, 1e-4)


def galaxies(components=3):
    """For two components the truth is Neal's (1999); for three, see peers/galaxies.py."""
    with pm.Model() as model:
        means = pm.Normal("means", 20, 10, shape=components)
        sigma = pm.math.sqrt(pm.InverseGamma("variance", 3, 20))
        weights = pm.Dirichlet("weights", np.ones(components))
        velocity = load("galaxies")["velocity"].to_numpy() / 1000
        pm.NormalMixture("velocity", weights, means, sigma, observed=velocity)
    return Case(model, *{2: (-239.764, 0.005), 3: (-226.8134, 0.0009)}[components])


def regression(coefficients=2, rows=100, unit=1.0):
    """The conjugate normal and inverse gamma regression, on correlated covariates."""
    rng = np.random.default_rng(coefficients)
    x = rng.normal(size=(rows, coefficients)) + 0.7 * rng.normal(size=(rows, 1))
    y = unit * (x @ rng.normal(size=coefficients) + rng.normal(size=rows))
    with pm.Model() as model:
        sigma = pm.math.sqrt(pm.InverseGamma("variance", 3, 2 * unit**2))
        b = pm.Normal("b", 0, 2 * sigma, shape=coefficients)
        pm.Normal("y", x @ b, sigma, observed=y)
    precision, y = x.T @ x + np.eye(coefficients) / 4, y / unit
    rate = 2 + (y @ y - y @ x @ np.linalg.solve(precision, x.T @ y)) / 2
    log = special.gammaln(3 + rows / 2) - special.gammaln(3) + 3 * np.log(2)
    log -= (3 + rows / 2) * np.log(rate) + np.linalg.slogdet(4 * precision)[1] / 2
    return Case(model, log - rows / 2 * np.log(2 * np.pi * unit**2))


def hierarchical(groups=200, each=10, tau=1.0, centred=True):
    """Normal group means with unknown mean and both variances; two variances need quadrature."""
    rng = np.random.default_rng(groups)
    y = rng.normal(1 + tau * rng.normal(size=(groups, 1)), 1.5, size=(groups, each))
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 5)
        spread, sigma = pm.HalfNormal("tau", 2), pm.HalfNormal("sigma", 2)
        if centred:
            theta = pm.Normal("theta", mu, spread, shape=groups)
        else:
            theta = mu + spread * pm.Normal("z", shape=groups)
        pm.Normal("y", theta[np.repeat(np.arange(groups), each)], sigma, observed=y.ravel())
    means = y.mean(axis=1)
    within, between = np.square(y - means[:, None]).sum(), np.square(means - means.mean()).sum()

    def log_joint(log_tau, log_sigma):
        t, s = np.exp(log_tau), np.exp(log_sigma)
        v = t**2 + s**2 / each
        log = -groups * (each - 1) * np.log(s * np.sqrt(2 * np.pi)) - within / (2 * s**2)
        log = log - (groups - 1) / 2 * np.log(2 * np.pi * v) - between / (2 * v)
        log += stats.norm.logpdf(means.mean(), 0, np.sqrt(25 + v / groups))
        log += stats.halfnorm.logpdf(t, scale=2) + stats.halfnorm.logpdf(s, scale=2)
        return log + log_tau + log_sigma - groups / 2 * np.log(each) - np.log(groups) / 2

    def over_sigma(log_tau):
        return log_quadrature(partial(log_joint, log_tau[:, None]), -2, 3, 1001)

    return Case(model, log_quadrature(over_sigma, -20, 3, 1501))


def eight_schools(centred=True):
    """Rubin's (1981) data."""
    y, se = np.array([[28.0, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]])
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        theta = (
            pm.Normal("theta", mu, tau, shape=8) if centred else mu + tau * pm.Normal("z", shape=8)
        )
        pm.Normal("y", theta, se, observed=y)

    def density(tau):
        covariance = np.diag(se**2 + tau**2) + 25
        return stats.multivariate_normal.pdf(y, cov=covariance) * stats.halfcauchy.pdf(tau, scale=5)

    return Case(model, np.log(integrate.quad(density, 0, np.inf, epsabs=0)[0]))


def few_groups():
    """A random intercept with four groups, no true effect and a wide scale, as Bambi writes it."""
    rng, group = np.random.default_rng(8), np.repeat(np.arange(4), 10)
    x = rng.normal(size=40)
    y = 3 + 0.5 * x + rng.normal(size=40)
    with pm.Model() as model:
        tau, z = pm.HalfNormal("tau", 8), pm.Normal("z", shape=4)
        mean = pm.Normal("a", 3.5, 8) + pm.Normal("b", 0, 3) * x + (tau * z)[group]
        pm.Normal("y", mean, pm.HalfStudentT("sigma", 4, 1), observed=y)

    def over_sigma(log_tau):
        covariance = 64 + 9 * np.outer(x, x) + np.exp(2 * log_tau) * (group[:, None] == group)
        values, vectors = np.linalg.eigh(covariance)

        def log_joint(log_sigma):
            spread = np.sqrt(np.maximum(values, 0) + np.exp(2 * log_sigma[:, None]))
            fit = stats.norm.logpdf((y - 3.5) @ vectors, 0, spread).sum(axis=1)
            return fit + np.log(2) + stats.t.logpdf(np.exp(log_sigma), 4) + log_sigma

        prior = stats.halfnorm.logpdf(np.exp(log_tau), scale=8) + log_tau
        return log_quadrature(log_joint, -1.5, 1.5, 101) + prior

    return Case(model, log_quadrature(np.vectorize(over_sigma), -18, 4, 111))


def boundary():
    """No successes under Jeffreys's prior: the mass piles up at zero."""
    with pm.Model() as model:
        pm.Binomial("k", 200, pm.Beta("p", 0.5, 0.5), observed=0)
    return Case(model, stats.betabinom.logpmf(0, 200, 0.5, 0.5))


def signs():
    """Only a square is observed, and the prior prefers one sign."""
    y = np.array([3.7, 4.4, 4.1, 3.6])
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("theta", 0.5, 1.5) ** 2, 0.5, observed=y)

    def log_joint(theta):
        fit = stats.norm.logpdf(y[:, None], theta**2, 0.5).sum(axis=0)
        return fit + stats.norm.logpdf(theta, 0.5, 1.5)

    return Case(model, log_quadrature(log_joint, -5, 5))


def labels(components=3):
    """A mixture small enough to sum over every allocation of its points."""
    y = np.array([-4.2, -3.5, -3.9, 0.3, 0.1, 4.4, 3.6, 4.9])
    with pm.Model() as model:
        means = pm.Normal("means", 0, 4, shape=components)
        weights = pm.Dirichlet("weights", np.ones(components))
        pm.NormalMixture("y", weights, means, 1.0, observed=y)
    member = np.eye(components)[np.array(list(product(range(components), repeat=len(y))))]
    counts, sums = member.sum(axis=1), y @ member
    logs = special.gammaln(1 + counts) - np.log1p(16 * counts) / 2 + sums**2 / (counts + 1 / 16) / 2
    constant = special.gammaln(components) - special.gammaln(components + len(y))
    return Case(model, special.logsumexp(logs.sum(axis=1)) + constant + stats.norm.logpdf(y).sum())


def counts():
    """Dirichlet and multinomial, with an empty cell."""
    observed, alpha = np.array([12, 0, 3, 25, 7]), np.full(5, 0.8)
    with pm.Model() as model:
        pm.Multinomial("k", observed.sum(), pm.Dirichlet("p", alpha), observed=observed)
    return Case(model, stats.dirichlet_multinomial.logpmf(observed, alpha, observed.sum()))


def fans():
    """Right-censored exponential lifetimes under a gamma prior."""
    data = load("generator_fans")
    hours, failures = data["hours"].to_numpy(float), data["failed"].sum()
    with pm.Model() as model:
        life = pm.Exponential.dist(pm.Gamma("rate", 2, 5e4))
        pm.Censored("hours", life, None, np.where(data["failed"], np.inf, hours), observed=hours)
    log = special.gammaln(2 + failures) - (2 + failures) * np.log(5e4 + hours.sum())
    return Case(model, log + 2 * np.log(5e4))


def change_point():
    """Two Poisson rates and the year between them."""
    y = np.random.default_rng(3).poisson(np.repeat([3.0, 1.2], 20))
    with pm.Model() as model:
        switch, rates = pm.DiscreteUniform("switch", 1, 39), pm.Gamma("rates", 2, 1, shape=2)
        pm.Poisson("y", pm.math.switch(np.arange(40) < switch, rates[0], rates[1]), observed=y)

    def part(values):
        return special.gammaln(2 + values.sum()) - (2 + values.sum()) * np.log(1 + len(values))

    logs = [part(y[:k]) + part(y[k:]) for k in range(1, 40)]
    return Case(model, special.logsumexp(logs) - np.log(39) - special.gammaln(y + 1).sum())


def banana():
    """Only a product of two parameters is identified."""
    y = np.array([1.3, 0.8, 1.6, 1.1, 0.9, 1.5])
    with pm.Model() as model:
        pm.Normal("y", pm.LogNormal("a", 0, 0.7) * pm.Normal("b", 0, 2), 0.5, observed=y)

    def log_joint(log_a):
        spread = np.sqrt(4 * np.exp(2 * log_a) + 0.25 / len(y))
        return stats.norm.logpdf(y.mean(), 0, spread) + stats.norm.logpdf(log_a, 0, 0.7)

    within = stats.norm.logpdf(y, y.mean(), 0.5).sum() + np.log(2 * np.pi * 0.25 / len(y)) / 2
    return Case(model, log_quadrature(log_joint, -8, 8) + within)


def slab():
    """A narrow spike and a wide slab with one centre: one mode, and mass far from it."""
    with pm.Model() as model:
        theta = pm.NormalMixture("theta", [0.1, 0.9], [0.0, 0.0], [0.001, 3.0])
        pm.Normal("y", theta, 1.0, observed=0.02)
    spreads = np.sqrt(1 + np.array([0.001, 3.0]) ** 2)
    return Case(model, np.log(stats.norm.pdf(0.02, 0, spreads) @ [0.1, 0.9]))


def endpoint():
    """The upper end of a uniform distribution: the posterior stops at a wall."""
    y = np.array([1.2, 3.4, 0.7, 2.9, 2.2])
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.Pareto("end", 2, 1), observed=y)
    return Case(model, np.log(2 / 7) - 7 * np.log(y.max()))


def autoregression():
    """A time series with one unknown coefficient and a known start."""
    rng, y = np.random.default_rng(5), np.zeros(60)
    for time in range(1, 60):
        y[time] = 0.6 * y[time - 1] + rng.normal()
    with pm.Model() as model:
        rho = pm.Uniform("rho", -1, 1, shape=1)
        pm.AR("y", rho, 1.0, init_dist=pm.Normal.dist(0, 1), observed=y)

    def log_joint(rho):
        return stats.norm.logpdf(y[1:, None] - rho * y[:-1, None]).sum(axis=0) + np.log(0.5)

    peak = -optimize.minimize_scalar(lambda rho: -log_joint(np.array([rho]))[0]).fun
    mass = integrate.quad(lambda rho: np.exp(log_joint(np.array([rho]))[0] - peak), -1, 1)[0]
    return Case(model, peak + np.log(mass) + stats.norm.logpdf(0))


def ordered(count=10):
    """Exchangeable means in a given order, about which the data say nothing."""
    with pm.Model() as model:
        mu = pm.Normal("mu", shape=count, transform=pm.distributions.transforms.ordered)
        pm.Normal("y", mu.sum(), 1, observed=0.5)
    return Case(model, stats.norm.logpdf(0.5, 0, np.sqrt(count + 1)))


def rates(count=30):
    """Many Poisson rates with a count or two each: every log rate is skewed."""
    y = np.random.default_rng(0).poisson(0.7, count)
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 0.7, 1, shape=count), observed=y)
    return Case(model, stats.nbinom.logpmf(y, 0.7, 0.5).sum())


ZOO = {
    "weibull": weibull,
    "pima": pima,
    "turtles": turtles,
    "galaxies": galaxies,
    "regression": regression,
    "regression at 1e-9": partial(regression, 3, unit=1e-9),
    "regression at 1e9": partial(regression, 3, unit=1e9),
    "regression of 50": partial(regression, 50, 500),
    "schools, centred": eight_schools,
    "schools, non-centred": partial(eight_schools, centred=False),
    "20 groups": partial(hierarchical, 20, 4),
    "4 groups": few_groups,
    "boundary": boundary,
    "signs": signs,
    "labels": labels,
    "counts": counts,
    "fans": fans,
    "ordered": ordered,
    "rates": rates,
    "change point": change_point,
    "banana": banana,
    "slab": slab,
    "endpoint": endpoint,
    "autoregression": autoregression,
}
