"""Each lifetime family at mu = 0, in log time. scipy.stats would take longer to import than a
comparison takes to run."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from pbf.models.columns import Array


class Standard(NamedTuple):
    """The chance of outliving a log age, and the log age by which a share has failed."""

    survival: Callable[[Array], Array]
    log_quantile: Callable[[float], Array]


def _weibull(shape: Any) -> Standard:
    return Standard(lambda x: np.exp(-np.exp(shape * x)), lambda p: np.log(-np.log1p(-p)) / shape)


def _symmetric(cdf: np.ufunc, quantile: np.ufunc, sigma: Array) -> Standard:
    return Standard(lambda x: cdf(-x / sigma), lambda p: sigma * quantile(p))


def _gamma(shape: Array) -> Standard:
    return Standard(
        lambda x: special.gammaincc(shape, shape * np.exp(x)),
        lambda p: np.log(special.gammaincinv(shape, p) / shape),
    )


# From draws of the family's other parameters.
STANDARD: dict[str, Callable[[Mapping[str, Array]], Standard]] = {
    "exponential": lambda draws: _weibull(1.0),
    "lognormal": lambda draws: _symmetric(special.ndtr, special.ndtri, draws["sigma"]),
    "weibull": lambda draws: _weibull(draws["shape"]),
    "gamma": lambda draws: _gamma(draws["shape"]),
    "loglogistic": lambda draws: _symmetric(special.expit, special.logit, draws["sigma"]),
}
