"""Plain PyMC models with the papers' default priors."""

import numpy as np
import pymc as pm
from scipy import stats

import pbf
from benchmarks.factors.cases import linear as linear
from pbf.models.datasets import load

FIVE = [0.9, -0.4, 1.7, 0.3, 1.1]
SIDES = ["mu < 0", "mu > 0"]


def unit_normal(y, family=pm.Normal):
    with pm.Model() as model:
        family("y", pm.Flat("mu"), 1.0, observed=y)
    return model


def normal(y, family=pm.Normal):
    with pm.Model() as model:
        family("y", pm.Flat("mu"), pbf.LogFlat("sigma"), observed=y)
    return model


def exponential(y):
    with pm.Model() as model:
        pm.Exponential("y", pbf.LogFlat("rate"), observed=y)
    return model


def poisson(y):
    with pm.Model() as model:
        pm.Poisson("y", pbf.PowerLaw("rate", -0.5), observed=y)
    return model


def base(y):
    """A standard normal prior and one observation of unit variance."""
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("theta"), 1.0, observed=y)
    return model


def with_p_value(n, p):
    """Unit-variance data whose one-sided p-value is p."""
    return stats.norm.isf(p) / np.sqrt(n) + np.linspace(-1, 1, n) * (n > 1)


def lifetimes(hours, failed=None, families=("exponential", "lognormal", "weibull")):
    hours, models = np.asarray(hours, dtype=float), {}
    for name in families:
        with pm.Model() as models[name]:
            if name == "exponential":
                family, parameters = pm.Exponential, [pbf.LogFlat("rate")]
            elif name == "lognormal":
                family, parameters = pm.LogNormal, [pm.Flat("mu"), pbf.LogFlat("sigma")]
            else:
                family, parameters = pm.Weibull, [pbf.LogFlat("shape"), pbf.LogFlat("scale")]
            if failed is None:
                family("hours", *parameters, observed=hours)
            else:
                limit = np.where(failed, np.inf, hours)
                pm.Censored("hours", family.dist(*parameters), None, limit, observed=hours)
    return models


def two_samples(first, second):
    group = np.repeat([0, 1], [len(first), len(second)])
    with pm.Model() as model:
        rate = pbf.LogFlat("rate", shape=2)
        pm.Exponential("y", rate[group], observed=np.concatenate([first, second]))
    return model


def summing_to(n, total):
    weights = np.linspace(1, 3, n)
    return total * weights / weights.sum()


def hald():
    data = load("hald")
    return np.column_stack([np.ones(13), data[["x1", "x2", "x3", "x4"]]]), data["y"].to_numpy()


def dyestuff(name="dyestuff"):
    data = load(name)
    return np.eye(6)[data["batch"].factorize()[0]], data["y"].to_numpy(float)


def iwaki_design(design, size):
    """``size`` rows whose cross products are size / n times those of the design."""
    root = np.linalg.cholesky(design.T @ design * size / len(design)).T
    return np.linalg.qr(np.vander(np.linspace(-1, 1, size), len(root)))[0] @ root


def pima(covariates=("npreg", "glu", "bp", "skin", "bmi", "ped", "age")):
    data = load("pima")
    with pm.Model() as model:
        eta = pm.Flat("intercept")
        for name in covariates:
            column = (data[name] - data[name].mean()) / data[name].std()
            eta += pm.Flat(f"b_{name}") * column.to_numpy()
        pm.Bernoulli("diabetes", logit_p=eta, observed=data["diabetes"].to_numpy())
    return model
