from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from fastlr.objectives.objective import Objective
from fastlr.objectives.penalty import Penalty
from fastlr.training.logistic import Settings, prepare
from tests.logistic_truth import Truth, sample

STEP = 1e-5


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
    return prepare(form(X), y, Settings(backend=request.param), weights).loss


def draws(loss, count):
    return np.random.default_rng(2).normal(size=(count, loss.features + 1, loss.outputs))


def derivative(function):
    return (function(STEP) - function(-STEP)) / (2 * STEP)


@pytest.mark.parametrize("scale", [1.0, 500.0])
def test_the_value_is_the_definition_even_for_huge_scores(loss, data, scale):
    (X, y, weights), at = data, scale * draws(loss, 1)[0]
    model = SimpleNamespace(coef_=at[:-1].T, intercept_=at[-1], classes_=np.unique(y))
    expected = Truth(X, y, C=2.0, l1_ratio=0.25, weights=weights).value(model)
    value = Objective(loss, Penalty(0.125, 0.375), True).at(at).value
    assert value == pytest.approx(expected, rel=1e-14)


def test_derivatives_are_finite_differences(loss):
    objective, (at, along) = Objective(loss, Penalty(l2=0.3), True), draws(loss, 2)
    slope = derivative(lambda t: objective.at(at + t * along).value)
    turn = derivative(lambda t: objective.at(at + t * along).gradient)
    assert np.vdot(objective.at(at).gradient, along) == pytest.approx(slope, rel=1e-7)
    assert_allclose(objective.hessian_times(along), turn, atol=1e-7)


def test_every_view_of_the_hessian_is_the_same_matrix(loss):
    (at,), outputs = draws(loss, 1), loss.outputs
    loss.move_to(at)
    hessian = np.array([loss.hessian_times(e.reshape(at.shape)).ravel() for e in np.eye(at.size)])
    assert_allclose(loss.hessian(), hessian, atol=1e-12)
    kept = np.arange(at.size).reshape(at.shape)[[0, 2, -1]].ravel()
    assert_allclose(loss.hessian(columns=np.array([0, 2])), hessian[kept][:, kept], atol=1e-12)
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
    loss = prepare(form(sample(20_000, 3, 3)[0]), np.arange(20_000) % 3, Settings()).loss
    loss.move_to(draws(loss, 1)[0])
    assert np.linalg.norm(loss.hessian(0.1) - loss.hessian()) < 0.1 * np.linalg.norm(loss.hessian())


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
def test_the_duality_gap_bounds_the_true_gap_at_any_point(data, form, l1_ratio, intercept):
    (X, y, weights), settings = data, Settings(l1_ratio=l1_ratio, fit_intercept=intercept)
    problem = prepare(form(X), y, settings, weights)
    model, truth = problem.solve(settings).model, Truth(X, y, 1.0, l1_ratio, intercept, weights)
    assert truth.violation(model) < 1e-7
    objective = Objective(problem.loss, settings.penalty, intercept)
    best = np.vstack([model.weights, model.offsets])
    for size, noise in zip(np.logspace(1, -8, 40), draws(problem.loss, 40), strict=True):
        noise[-1] *= intercept
        point = objective.at(best + size * noise)
        assert objective.bound(point) >= point.value / truth.value(model) - 1 - 1e-15
    assert objective.bound(point) < 1e-5


@pytest.mark.parametrize("penalty", [Penalty(1.0, 0.0), Penalty(0.3, 0.7), Penalty(0.0, 1.0)])
@pytest.mark.parametrize("count", [3, 4])
def test_no_shift_of_all_classes_beats_the_best(penalty, count):
    weights = np.random.default_rng(0).normal(size=(10, count))
    for row in weights - penalty.best_shifts(weights):
        others = [penalty.value(row + shift) for shift in np.linspace(-1, 1, 201)]
        assert penalty.value(row) <= min(others) + 1e-12
