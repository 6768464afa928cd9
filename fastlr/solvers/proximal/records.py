"""The kernels' records, with the fields that Python works on declared as the arrays they are."""

from fastlr.data.matrix import FloatArray, IntArray
from fastlr.kernels import coordinate, coordinate_sweeps


class Coordinates(coordinate.Coordinates):
    weights: FloatArray
    slopes: FloatArray
    l1: FloatArray
    ridges: FloatArray
    lower: FloatArray
    upper: FloatArray
    tolerances: FloatArray


class Rows(coordinate_sweeps.Rows):
    curvatures: FloatArray
    products: FloatArray
    probabilities: FloatArray
    masses: FloatArray
    means: FloatArray


class Intercepts(coordinate_sweeps.Intercepts):
    slopes: FloatArray
    moves: FloatArray


class Visits(coordinate_sweeps.Visits):
    columns: IntArray
    gains: FloatArray
    gaps: FloatArray
