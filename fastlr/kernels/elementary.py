"""exp and log1p on the ranges that the logistic function needs, to about two units of rounding.

The C library's versions are calls with branches. These inline, so loops over them use SIMD.
"""

from fastlr.kernels.intrinsics import power_of_two

LOG2_E = 1.4426950408889634
# log(2) in two parts; the first times a whole number is exact.
LOG_2_HIGH = 0.6931471803691238
LOG_2_LOW = 1.9082149292705877e-10
# Adding and subtracting 1.5 * 2^52 rounds to a whole number.
ROUNDER = 6755399441055744.0
# Beyond this, exp(-x) is not a normal number and counts as zero.
UNDERFLOW = 708.0
ROOT_2_LESS_1 = 0.41421356237309503


def decay(x: float) -> float:
    """exp(-x) for x >= 0: a power of two, times Taylor's series on what is left."""
    bounded = UNDERFLOW if x > UNDERFLOW else x
    halvings = (bounded * LOG2_E + ROUNDER) - ROUNDER
    r = (halvings * LOG_2_HIGH - bounded) + halvings * LOG_2_LOW
    r2 = r * r
    r4 = r2 * r2
    low = (1 / 2 + r * (1 / 6)) + r2 * (1 / 24 + r * (1 / 120))
    middle = (1 / 720 + r * (1 / 5040)) + r2 * (1 / 40320 + r * (1 / 362880))
    high = (1 / 3628800 + r * (1 / 39916800)) + r2 * (1 / 479001600 + r * (1 / 6227020800.0))
    series = 1.0 + (r + r2 * (low + r4 * (middle + r4 * high)))
    return 0.0 if x > UNDERFLOW else series * power_of_two(-halvings)


def log1p_unit(x: float) -> float:
    """log(1 + x) for x in [0, 1], by the series for 2 atanh(z) = log((1 + z) / (1 - z))."""
    halved = 1.0 if x > ROOT_2_LESS_1 else 0.0
    z = (x - halved) / (x + 2.0 + halved)
    z2 = z * z
    z4 = z2 * z2
    z8 = z4 * z4
    low = (2 / 3 + z2 * (2 / 5)) + z4 * (2 / 7 + z2 * (2 / 9))
    high = (2 / 11 + z2 * (2 / 13)) + z4 * (2 / 15 + z2 * (2 / 17))
    series = low + z8 * (high + z8 * (2 / 19 + z2 * (2 / 21)))
    return halved * (LOG_2_HIGH + LOG_2_LOW) + (2.0 * z + z * z2 * series)
