from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from fastlr.families.classes import Logistic
from fastlr.fit import Data, Options, prepared
from fastlr.problem import certificate
from fastlr.problem.inverse import HessianInverse
from fastlr.problem.objective import Objective
from fastlr.problem.penalty import Penalty
from fastlr.problem.regularisation import Regularisation
from tests.logistic_truth import Truth, sample

STEP = 1e-5


def prepare(X, y, weights=None, **options):
    with prepared(
        Data(X, y, weights), Logistic(), Regularisation(l2=1.0), Options(**options)
    ) as it:
        return it


@pytest.fixture(params=[2, 4], ids=["binary", "softmax"])
def data(request):
    X, y = sample(40, 3, request.param)
    return X, y, np.r_[np.ones(4), np.random.default_rng(1).integers(0, 4, 36) / 2]


@pytest.fixture(params=[np.asarray, sp.csr_array], ids=["dense", "sparse"])
def form(request):
    return request.param


@pytest.fixture(params=["cython", "python"])
def loss(request, data, form):
    X, y, weights = data
    return prepare(form(X), y, weights, backend=request.param).loss


def draws(loss, count):
    return np.random.default_rng(2).normal(size=(count, loss.features + 1, loss.outputs))


def derivative(function):
    return (function(STEP) - function(-STEP)) / (2 * STEP)


@pytest.mark.parametrize("scale", [1.0, 500.0])
def test_the_value_is_the_definition_even_for_huge_scores(loss, data, scale):
    (X, y, weights), at = data, scale * draws(loss, 1)[0]
    model = SimpleNamespace(coef_=at[:-1].T, intercept_=at[-1], classes_=np.unique(y))
    expected = Truth(X, y, C=2.0, l1_ratio=0.25, weights=weights).value(model)
    value = Objective(loss, Penalty(0.125, 0.375)).at(at).value
    assert value == pytest.approx(expected, rel=1e-14)


def test_derivatives_are_finite_differences(loss):
    objective, (at, along) = Objective(loss, Penalty(l2=0.3)), draws(loss, 2)
    slope = derivative(lambda t: objective.at(at + t * along).value)
    turn = derivative(lambda t: objective.at(at + t * along).gradient)
    assert np.vdot(objective.at(at).gradient, along) == pytest.approx(slope, rel=1e-7)
    assert_allclose(objective.hessian_times(along), turn, atol=1e-7)


def test_every_view_of_the_hessian_is_the_same_matrix(loss):
    (at,), outputs = draws(loss, 1), loss.outputs
    loss.move_to(at)
    hessian = np.array([loss.hessian_times(e.reshape(at.shape)).ravel() for e in np.eye(at.size)])
    assert_allclose(loss.hessian()[0], hessian, atol=1e-12)
    kept = np.arange(at.size).reshape(at.shape)[[0, 2, -1]].ravel()
    assert_allclose(loss.hessian(columns=np.array([0, 2]))[0], hessian[kept][:, kept], atol=1e-12)
    with_intercept, with_itself = loss.moments()
    assert_allclose(with_itself.ravel(), hessian.diagonal())
    assert_allclose(
        with_intercept, np.einsum("jkk->jk", hessian[:, -outputs:].reshape(*at.shape, -1))
    )


def test_a_probe_sees_what_a_move_finds(loss):
    at, along = draws(loss, 2)
    value, gradient = loss.move_to(at + 0.7 * along)
    curvature = np.vdot(along, loss.hessian_times(along))
    loss.move_to(at)
    loss.probe(along, 1.0)
    assert_allclose(loss.probe(along, 0.7)[:3], [value, np.vdot(gradient, along), curvature])
    assert_allclose(loss.advance(along, 0.7)[1], gradient)


def test_a_sampled_hessian_is_near_the_whole_one(form):
    loss = prepare(form(sample(20_000, 14, 3)[0]), np.arange(20_000) % 3).loss
    loss.move_to(draws(loss, 1)[0] / 3)
    assert np.linalg.norm(loss.hessian(0.1) - loss.hessian()) < 0.1 * np.linalg.norm(loss.hessian())


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5])
def test_the_duality_gap_bounds_the_true_gap_at_any_point(data, form, l1_ratio, intercept):
    (X, y, weights), penalty = data, Regularisation(l1_ratio, 1 - l1_ratio)
    problem, options = prepare(form(X), y, weights, fit_intercept=intercept), Options(intercept)
    fit, truth = problem.solve(penalty, options), Truth(X, y, 1.0, l1_ratio, intercept, weights)
    assert truth.violation(fit.model) < 1e-6
    objective = problem.objective(penalty)
    for size, noise in zip(np.logspace(1, -8, 40), draws(problem.loss, 40), strict=True):
        noise[-1] *= intercept
        point = objective.at(fit.parameters + size * noise)
        bound = certificate.bound(objective, point)
        assert bound >= point.value / truth.value(fit.model) - 1 - 1e-15
    assert bound < 1e-5


@pytest.mark.parametrize("apart", [1e-3, 1e-7, 1e-11, 0.0])
def test_a_direction_is_null_only_if_the_rows_say_so(apart, form):
    X, y = sample(200, 3)
    plain = np.c_[X[:, :2], X[:, 2] * (apart > 0)]
    decrements = []
    for columns in plain, np.c_[X[:, :2], X[:, 0] + apart * X[:, 2]]:
        objective = Objective(prepare(form(columns), y).loss, Penalty())
        gradient = objective.at(objective.origin()).gradient
        decrements.append(np.vdot(gradient, HessianInverse(objective)(gradient)))
    assert decrements[1] == pytest.approx(decrements[0], rel=1e-4)
