from decimal import Decimal, localcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, log_expit

from fastlr.backends import load_backend
from fastlr.kernels import curvature, elementary, terms


def rounding_units(function, exact, points):
    """The largest error, in units of the last place."""
    with localcontext(prec=80):
        truths = [exact(Decimal(x)) for x in points]
        errors = [abs(Decimal(function(x)) - t) for x, t in zip(points, truths, strict=True)]
    return (np.array(errors, dtype=float) / np.spacing(np.array(truths, dtype=float))).max()


def test_decay_is_within_two_units_of_rounding():
    rng = np.random.default_rng(0)
    # The series is at its worst half way between powers of two.
    points = np.r_[0, 708, 708 * rng.random(1000) ** 4, np.log(2) * np.arange(0.5, 1021)]
    assert rounding_units(elementary.decay, lambda x: (-x).exp(), points.tolist()) <= 2
    assert [elementary.decay(x) for x in (708.1, 1e300, np.inf)] == [0, 0, 0]
    assert np.isnan(elementary.decay(np.nan))


def test_log1p_is_within_three_units_of_rounding():
    rng = np.random.default_rng(0)
    points = np.r_[0, 1, rng.random(1000), np.logspace(-50, 0, 200), np.linspace(0.41, 0.42, 500)]
    assert rounding_units(elementary.log1p_unit, lambda x: (1 + x).ln(), points.tolist()) <= 3


@pytest.mark.parametrize("sign", [-1.0, 1.0])
def test_binary_terms_keep_their_relative_accuracy_in_the_tails(sign, backend):
    scores = np.r_[0.0, -1e300, 1e300, np.linspace(-700, 700, 999), np.linspace(-3, 3, 999)]
    found, weights = np.empty((3, len(scores))), np.full(len(scores), 2.0)
    fill = load_backend(backend)(terms.binomial_terms)
    rows = np.full(len(scores), float(sign > 0)), weights
    found[0] = [fill(row, row + 1, scores, *rows, *found[1:]) for row in range(len(scores))]
    assert fill(3, 900, scores, *rows, *found[1:]) == pytest.approx(found[0, 3:900].sum())
    margins = sign * scores
    expected = -log_expit(margins), -sign * expit(-margins), expit(margins) * expit(-margins)
    assert_allclose(found / 2, expected, rtol=2e-15)


@pytest.mark.parametrize("soft", [False, True])
def test_softmax_of_two_classes_is_the_binary_loss(soft, backend):
    margins = np.linspace(-600, 600, 401)
    scores, rows = np.c_[np.full(401, 1e3), 1e3 + margins], len(margins)
    residuals, chances = np.empty((2, rows, 2))
    given = scores, soft, np.ones(rows, dtype=np.int64), np.tile([0.0, 1.0], rows), np.ones(rows), 2
    fill = load_backend(backend)(terms.multinomial_terms)
    losses = [fill(row, row + 1, *given, residuals, chances) for row in range(rows)]
    assert_allclose(losses, -log_expit(margins), rtol=1e-14)
    assert_allclose(residuals, np.c_[expit(-margins), -expit(-margins)], rtol=1e-14)
    assert_allclose(chances[:, 1], expit(margins), rtol=1e-14)


def test_thinning_keeps_the_large_scales_and_the_total():
    scales, kept = np.random.default_rng(0).exponential(size=1000), np.empty(1000)
    load_backend()(curvature.thin)(1000, scales, 3.0, kept)
    assert (kept == scales)[scales >= 3].all()
    assert set(kept[scales < 3]) == {0.0, 3.0}
    assert kept.sum() == pytest.approx(scales.sum(), abs=1.5)
