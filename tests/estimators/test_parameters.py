from numbers import Integral, Real

import numpy as np
import pytest
from sklearn.model_selection import KFold

from fastlr.estimators.parameters import Interval, StrOptions, validate


def holder(constraints, value):
    class Holder:
        _parameter_constraints = {"knob": constraints}  # noqa: RUF012

        def __init__(self, knob):
            self.knob = knob

    return Holder(value)


@pytest.mark.parametrize(
    ("constraints", "good", "bad"),
    [
        ([Interval(Real, 0, None, closed="left")], [0, np.float32(2)], [-1, np.inf, np.nan, "1"]),
        ([Interval(Real, 0, None, closed="right")], [np.inf], [0, None]),
        ([Interval(Integral, 1, 3, closed="both"), None], [1, 3, None], [1.0, 4]),
        ([StrOptions({"a"}), callable], ["a", len], ["b", ["a"]]),
        (["boolean"], [True, np.False_], [1, "True"]),
        (["verbose"], [True, 2], [-1, 0.5]),
        (["random_state"], [None, 0, np.random.RandomState(0)], [-1, 2**32, "seed"]),
        (["array-like", dict], [[1], np.ones(2), {}], ["abc", 1, np.float64(1)]),
        (["cv_object"], [None, 2, KFold(), [([0], [1])]], [1, "five", 2.0]),
    ],
)
def test_a_value_must_meet_one_of_its_constraints(constraints, good, bad):
    for value in good:
        validate(holder(constraints, value))
    for value in bad:
        with pytest.raises(ValueError, match="The 'knob' parameter of Holder must be") as caught:
            validate(holder(constraints, value))
        assert isinstance(caught.value, TypeError)


def test_the_error_lists_what_is_allowed():
    with pytest.raises(ValueError, match=r"a float in the range \(0, 1\] or None. Got 2 instead"):
        validate(holder([Interval(Real, 0, 1, closed="right"), None], 2))
