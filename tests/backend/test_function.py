import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.ops import wrap_py
from scipy import stats

from pbf.backend.function import BatchedFunction
from pbf.backend.gradient import gradient
from pbf.errors import UnsupportedModelError

a, y = pt.dscalar("a"), pt.dvector("y")
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize(
    "family",
    [
        lambda: pm.Normal.dist(0, a),
        lambda: pm.Censored.dist(pm.Weibull.dist(a, 1), None, 1),
        lambda: pm.Truncated.dist(pm.Logistic.dist(0, a), -1, 2),
        lambda: pm.Poisson.dist(pt.sqrt(a)),
        lambda: pm.Bernoulli.dist(logit_p=pt.log(a)),
        lambda: pm.MvNormal.dist(0, pt.eye(2) * a + 0.1),
    ],
)
def test_invalid_parameter_gives_minus_infinity_at_its_point_only(family):
    cost = pm.logp(family(), np.ones(2)).sum()
    value, slope = BatchedFunction([a], [cost, gradient(cost, a)])(np.array([[1.0, -1.0, 2.0]]))
    assert np.isfinite(value[0, ::2]).all()
    assert value[0, 1] == -np.inf
    assert np.isfinite(slope).all()


def test_check_in_a_branch_not_taken_does_not_count():
    cost = pt.switch(a > 0, pm.logp(pm.Normal.dist(0, a), 1), -3.0)
    (value,) = BatchedFunction([a], [cost])(np.array([[-1.0, 2.0]]))
    np.testing.assert_allclose(value, [[-3, stats.norm(0, 2).logpdf(1)]])


def test_nan_and_infinity_are_passed_on():
    (value,) = BatchedFunction([a], [pt.sum(np.arange(1, 20) / pt.sqrt(a))])(np.array([[-1, 0, 1]]))
    np.testing.assert_array_equal(value, [[np.nan, np.inf, 190]])


def test_one_function_serves_any_shapes_and_data():
    function = BatchedFunction([a, y], [pm.logp(pm.Exponential.dist(a), y).sum()])
    rng = np.random.default_rng(0)

    def check(case):
        rates, data = case
        expected = stats.expon.logpdf(data, scale=1 / rates).sum(0)
        np.testing.assert_allclose(*np.broadcast_arrays(function(rates, data)[0], expected))

    cases = [
        (rng.uniform(1, 2, (p, k)), rng.uniform(low, 2, (m, problems, 1)))
        for m in (0, 1, 2, 30)
        for p, problems, k in ((1, 1, 1), (1, 4, 5), (4, 1, 5), (4, 4, 1), (1, 1, 0))
        for low in (0, -0.5)
    ]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(check, cases * 2))


def test_inputs_are_left_unchanged():
    array = np.ones((3, 1, 2))
    BatchedFunction([y], [pt.exp(y[::-1] + 1), y[0].set(5), pt.exp(pt.switch(y > 0, y, 0))])(array)
    assert (array == 1).all()


def test_shared_values_are_read_once_and_can_be_replaced():
    data = pytensor.shared(np.array([1.0, 2.0]), name="data")
    function = BatchedFunction([a], [(a * data).sum()])
    data.set_value(np.zeros(2))
    other = function.with_shared({"data": [5, 6], "unknown": 1})
    assert (function(np.ones((1, 1)))[0].item(), other(np.ones((1, 1)))[0].item()) == (3, 11)


def test_used_function_can_be_pickled():
    function = BatchedFunction([a], [gradient(a**3, a)])
    function(np.ones((1, 1)))
    assert pickle.loads(pickle.dumps(function))(np.full((1, 1), 2))[0].item() == 12


def test_memory_is_bounded():
    rows = np.linspace(0, 1, 20_000)
    function = BatchedFunction([a], [pt.cumsum(pt.exp(a * rows))[-1], pt.exp(a * rows).sum()])
    tracemalloc.start()
    first, second = function(np.linspace(0, 1, 2000)[None])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(first, second)
    assert peak < 20_000 * 2000 * 8 / 4


def test_draws_are_independent_across_the_batch_and_repeatable():
    noise = pm.Normal.dist()
    function = BatchedFunction([a], [noise, pm.Normal.dist(), noise * 2])
    first, second, doubled = function(np.zeros((200, 300)), rng=np.random.default_rng(0))
    assert len(np.unique([first, second])) == 2 * 200 * 300
    np.testing.assert_array_equal(doubled, first * 2)
    np.testing.assert_array_equal(
        function(np.zeros((200, 300)), rng=np.random.default_rng(0))[0], first
    )


def test_invalid_parameter_spoils_only_its_own_draw():
    function = BatchedFunction([a], [pm.Normal.dist(0, a)])
    (draws,) = function(np.array([[1.0, -1.0, 2.0]]), rng=np.random.default_rng(0))
    assert np.isnan(draws).tolist() == [[False, True, False]]


def test_gradient_with_respect_to_an_intermediate_variable():
    rate = pt.exp(a)
    slopes = BatchedFunction([a], gradient(pt.log(rate) + a, [rate, a]))(np.ones((1, 1)))
    np.testing.assert_allclose(np.ravel(slopes), [np.exp(-1), 2])


def test_op_without_a_gradient_is_looped_and_differenced():
    cube = wrap_py([pt.dscalar], [pt.dscalar])(lambda x: np.asarray(x**3))
    function = BatchedFunction([a], [cube(a), gradient(cube(a), a)])
    value, slope = function(np.array([[1.0, 2.0]]))
    np.testing.assert_allclose([value[0], slope[0]], [[1, 8], [3, 12]], rtol=1e-8)
    assert len(function.looped_ops) == 1


def test_long_chain_of_operations():
    total = a
    for step in range(1200):
        total = total + pt.exp(a * step / 1200)
    (value,) = BatchedFunction([a], [pt.log(total)])(np.ones((1, 1)))
    assert value.item() == pytest.approx(np.log(1 + np.exp(np.arange(1200) / 1200).sum()))


def test_refusals():
    with pytest.raises(ValueError, match="y needs 1 axes and two for the batch"):
        BatchedFunction([y], [y])(np.ones(3))
    with pytest.raises(ValueError, match="needs a, which is not among its inputs"):
        BatchedFunction([y], [y + a])(np.ones((3, 1, 1)))
    with pytest.raises(TypeError, match="needs `rng`"):
        BatchedFunction([], [pm.Normal.dist()])()
    with pytest.raises(UnsupportedModelError, match="changes with the parameters"):
        BatchedFunction([y], [y[y > 0]])(np.array([[[1.0, -1.0]]]))


def test_large_batches_of_small_matrices_and_short_sums():
    rng, x = np.random.default_rng(0), pt.dmatrix("x")
    roots = rng.normal(size=(5000, 3, 3))
    matrices = roots @ roots.mT + 0.1 * np.eye(3)
    expected = np.linalg.cholesky(matrices)
    matrices[0], expected[0] = np.diag([1, 1, -1]), np.nan
    outputs = [pt.linalg.cholesky(x), x.cumsum(axis=1), x.cumprod(axis=0)]
    found = BatchedFunction([x], outputs)(matrices.transpose(1, 2, 0)[:, :, None])
    truths = [expected, matrices.cumsum(axis=2), matrices.cumprod(axis=1)]
    for own, truth in zip(found, truths, strict=True):
        np.testing.assert_allclose(own[:, :, 0].transpose(2, 0, 1), truth, rtol=1e-9, atol=1e-12)
