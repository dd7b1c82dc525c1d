"""Small models on which other tools go wrong, each with its right answer."""

import json
import math

import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import stats

import pbf
from pbf.models.datasets import load
from tests.builders import base, normal, unit_normal
from tests.support import assert_within_error

LOG_BASE = -0.5 * np.log(4 * np.pi)


def evidence(model, **options):
    return pbf.marginal_likelihood(model, random_seed=0, **options)


def factor(first, second, model=None, **options):
    result = pbf.compare({"a": first, "b": second}, model, random_seed=0, **options)
    return result.bayes_factor("a", "b")


def test_a_start_value_is_not_the_prior():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("theta", initval=3.0), 1, observed=0.0)
    assert_within_error(evidence(model), LOG_BASE)


def test_a_truncating_transform_is_renormalised():
    with pm.Model() as model:
        ordered = pm.distributions.transforms.ordered
        pm.Normal("y", pm.Normal("mu", shape=3, transform=ordered), 1, observed=np.zeros(3))
    assert_within_error(evidence(model), 3 * LOG_BASE)


def test_a_constraint_belongs_to_the_prior():
    with base(0.0) as model:
        pbf.prior_term("sign", pm.math.switch(model["theta"] < 0, -np.inf, 0))
    assert_within_error(evidence(model), LOG_BASE)


def test_a_bare_potential_is_refused():
    with base(0.0) as model:
        pm.Potential("sign", pm.math.switch(model["theta"] < 0, -np.inf, 0))
    with pytest.raises(pbf.UnsupportedModelError, match=r"sign.*prior_term.*likelihood_term"):
        evidence(model)


@pytest.mark.parametrize("observed", [True, False])
def test_the_lkj_constant(observed):
    with pm.Model() as model:
        correlation = pm.LKJCorr("correlation", n=2, eta=2)
        r = correlation[0] if correlation.ndim == 1 else correlation[1, 0]
        if observed:
            pm.MvNormal("y", np.zeros(2), pm.math.stack([[1, r], [r, 1]]), observed=[1, 0.5])
    assert_within_error(evidence(model), -2.4808 * observed, truth_error=5e-5)


def test_a_model_of_the_logs_has_other_data():
    times = np.array([1.0, 2, 4])
    with pm.Model() as lognormal:
        pm.LogNormal("t", pm.Normal("mu"), 1, observed=times)
    with pytest.raises(pbf.DataMismatchError, match="log"):
        factor(lognormal, base(np.log(times)))


def test_survival_does_not_underflow():
    with pm.Model() as model:
        life = pm.Exponential.dist(pm.Gamma("rate", 1e4, 1e4))
        pm.Censored("t", life, None, 800.0, observed=800.0)
    assert_within_error(evidence(model), -1e4 * np.log(1.08))


@pytest.mark.parametrize(
    ("y", "first", "second", "truth"),
    [
        (10, "unrestricted", "theta = 0", 24.6534),
        (2, "theta > 0", "unrestricted", 0.6112),
        (2, "theta < 0", "unrestricted", -1.8496),
        (10, "theta > 0", "unrestricted", 0.6931),
        (10, "theta < 0", "unrestricted", -27.2009),
        (22, "theta < 0", "unrestricted", np.log(2) + stats.norm.logsf(22 / np.sqrt(2))),
        (60, "unrestricted", "theta = 0", 899.6534),
        (1, "-0.5 < theta < 0.5", "unrestricted", np.log(1.1003)),
        (1, "abs(theta) < 0.5", "unrestricted", np.log(1.1003)),
    ],
)
def test_restrictions_of_a_proper_prior(y, first, second, truth):
    assert_within_error(factor(first, second, base(float(y))), truth, truth_error=5e-5)


def test_a_factor_beyond_floats_prints_and_serialises():
    result = pbf.compare(["unrestricted", "theta = 0"], base(60.0), random_seed=0)
    assert "e+390" in str(result)
    log = json.loads(json.dumps(result.to_dict(), allow_nan=False))["log_bayes_factors"]
    assert log["theta = 0"] == pytest.approx(-899.6534, abs=0.04)


def test_noise_is_not_evidence():
    with base(1.0) as padded:
        pm.Gamma("unused", 2, 1)
    assert_within_error(factor(base(1.0), base(1.0)), 0)
    assert_within_error(factor(base(1.0), padded), 0)


def test_an_unused_flat_parameter_is_improper():
    with base(1.0) as padded:
        pm.Flat("unused")
    with pytest.raises(pbf.ImproperPosteriorError, match="'unused'"):
        factor(base(1.0), padded)


@pytest.mark.parametrize("constant", [1, 1000])
def test_flat_priors_are_no_dead_end(constant):
    with unit_normal([0.5, 1.5, 1, 2]) as model:
        pbf.prior_term("constant", np.log(constant) + 0 * model["mu"])
    with pytest.raises(pbf.ImproperPriorError, match="'mu'"):
        factor("unrestricted", "mu = 0", model, method="ordinary")
    for method, truth in (("fbf", 1 / 0.19193), ("aibf", 5.5449)):
        estimate = factor("unrestricted", "mu = 0", model, method=method)
        assert_within_error(estimate, np.log(truth), truth_error=3e-5)


def test_a_full_order_of_ten_means():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", shape=10), 0.01, observed=np.linspace(-1.5, 1.5, 10))
    order = " < ".join(f"mu[{index}]" for index in range(10))
    result = pbf.compare([order, "unrestricted"], model, random_seed=0)
    assert_within_error(result.bayes_factor(order, "unrestricted"), math.lgamma(11))
    assert result.table["prior_mass"].iloc[0] == pytest.approx(1 / math.factorial(10), rel=0.012)


def test_the_complement_of_a_bound_on_many_means_is_counted_within_the_whole_model():
    y = np.random.default_rng(0).normal(1, 1, (6, 30))
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu", shape=30), 1, observed=y)
    result = pbf.compare(["mu > 0", "complement"], model, method="noninformative", random_seed=0)
    inside = stats.norm.cdf(y.mean(axis=0) * np.sqrt(6)).prod()
    assert_within_error(result.bayes_factor(*result.names), np.log(inside / (1 - inside)))
    assert "within the unrestricted" in result.diagnostics["integrals"]["complement"]["steps"][-1]


def test_a_group_above_one_parameter_and_its_complement():
    with pm.Model() as model:
        means = pm.math.stack([pm.Normal(name) for name in "abc"])
        pm.Normal("y", means, 1, observed=np.zeros(3))
    result = pbf.compare(["(a, b) > c", "complement"], model, random_seed=0)
    assert_within_error(result.bayes_factor("(a, b) > c", "complement"), 0)
    for column in ("prior_mass", "posterior_mass"):
        assert result.table[column].to_numpy() == pytest.approx([1 / 3, 2 / 3], rel=0.04)
    with pytest.raises(pbf.HypothesisError):
        factor("a > b > a", "unrestricted", model)


def test_tied_values_are_named():
    with pytest.raises(pbf.ImproperPosteriorError, match=r"'sigma'.*tied"):
        factor("mu < 0", "mu > 0", normal([1.0, 1.0]))


def test_too_few_observations_are_named():
    with pytest.raises(pbf.ImproperPosteriorError, match="too few observations"):
        factor("mu < 0", "mu > 0", normal([1.0]))


@pytest.mark.parametrize(
    ("hypothesis", "truth"),
    [("unrestricted", 17.25888), ("delta > 0", 34.41694), ("delta < 0", 0.1008246)],
)
def test_the_cauchy_t_test_shares_its_improper_scale(hypothesis, truth):
    sleep = load("sleep")
    with pm.Model() as model:
        sigma, delta = pbf.LogFlat("sigma"), pm.Cauchy("delta", 0, 2**-0.5)
        pm.Normal("d", sigma * delta, sigma, observed=(sleep["drug2"] - sleep["drug1"]).to_numpy())
    result = pbf.compare([hypothesis, "delta = 0"], model, random_seed=0)
    assert result.method == "ordinary"
    assert_within_error(result.bayes_factor(hypothesis, "delta = 0"), np.log(truth))


def test_iris_is_ordered():
    iris = load("iris_sepal_length")
    group, labels = iris["species"].factorize()
    with pm.Model(coords={"species": labels}) as model:
        mu = pm.Normal("mu", 6, 2, dims="species")
        pm.Normal("y", mu[group], pbf.LogFlat("sigma"), observed=iris["sepal_length"].to_numpy())
    estimate = factor("mu[setosa] < mu[versicolor] < mu[virginica]", "unrestricted", model)
    assert_within_error(estimate, np.log(6), truth_error=1e-4)


def test_a_nonlinear_deterministic():
    with base(1.0) as model:
        pm.Deterministic("square", model["theta"] ** 2)
    inside = np.diff(stats.norm.cdf([-1, 1], 0.5, 0.5**0.5))[0]
    truth = np.log((1 - inside) / (2 * stats.norm.sf(1)))
    assert_within_error(factor("square > 1", "unrestricted", model), truth)


def test_a_restricted_model_has_its_own_evidence():
    restricted = pbf.restrict(base(2.0), "theta < 0")
    assert_within_error(evidence(restricted), LOG_BASE - 1 - 1.8496, truth_error=5e-5)


def test_a_vague_proper_prior_may_reach_beyond_floats():
    with pm.Model() as model:
        pm.Binomial("k", 10, pm.Beta("p", 0.001, 0.001), observed=10)
    assert_within_error(evidence(model), stats.betabinom.logpmf(10, 10, 0.001, 0.001))


def test_a_mass_near_one_has_two_right_digits():
    model = normal(load("camp")["difference"].to_numpy())
    for seed in range(3):
        table = pbf.compare(["mu < 0", "mu > 0"], model, method="fbf", random_seed=seed).table
        assert table["posterior_mass"].to_numpy() == pytest.approx([0.0222, 0.9778], abs=0.005)


def test_restricted_models_compare_as_their_texts_do():
    model = normal(load("camp")["difference"].to_numpy())
    below, above = (pbf.restrict(model, text) for text in ("mu < 0", "mu > 0"))
    assert_within_error(factor(below, above), np.log(0.20654128))
    with above:
        pm.Normal("more", above["mu"], 1, observed=0.0)
    with pytest.raises(pbf.DataMismatchError):
        factor(below, above)


def test_a_complement_is_that_of_a_restricted_model_too():
    model = base(1.0)
    estimate = factor(pbf.restrict(model, "theta > 0"), "complement", model)
    assert_within_error(estimate, stats.norm.logcdf(0.5**0.5) - stats.norm.logsf(0.5**0.5))
    with pytest.raises(pbf.HypothesisError, match="cannot tell"):
        factor(base(1.0), "complement", model)


def test_new_labels_and_shared_observations_are_followed():
    y = pytensor.shared(np.array([2.0, -2.0]))
    with pm.Model(coords={"group": ["A", "B"]}) as model:
        pm.Normal("y", pm.Normal("mu", dims="group"), 1, observed=y, shape=2)
    truth = stats.norm.logcdf(2) - stats.norm.logsf(2)
    assert_within_error(factor("mu[A] > mu[B]", "complement", model), truth)
    model.set_dim("group", 2, ["B", "A"])
    assert_within_error(factor("mu[A] > mu[B]", "complement", model), -truth)
    y.set_value(np.zeros(2))
    assert_within_error(factor("mu[A] > mu[B]", "complement", model), 0)
