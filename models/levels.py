"""Puts numbers of any unit and skew on one scale.

A number's level is asinh(number / knee): linear below the knee, and a logarithm above. Each field takes the knee that
makes its levels most like a bell. That is judged from sums of powers, which add up across items, shards and time.
"""

import math

import numpy as np

from .kernel import Floats, FloatTable, helper, kernel

YEAR_S = 365.25 * 86_400
KNEE, CENTRE, UNIT = range(3)
"""The rows of a scale, which has a column for each field. A standard score is (level - CENTRE) × UNIT."""

GIVEN = np.dtype([("field", "<u8"), ("number", "<f8")])
"""How a decision stores the numbers of its situation."""

_USUAL_KNEE, _KNEE_STEP, _KNEES_BELOW, _KNEES = 2.0, 30.0, 3, 8
_POWERS = 5
POWER_COLUMNS = _KNEES * _POWERS
_LARGEST = 1e30
_LEAST_VARIANCE, _NARROW = 1e-8, 1e-4
_SURELY_BETTER, _SURE_AFTER = 0.02, 20.0


@helper
def level_of(number: float, knee: float) -> float:
    """A date has the knee 0, and its level is in years."""
    tame = math.copysign(_LARGEST, number) if abs(number) > _LARGEST else number
    return math.asinh(tame / knee) if knee else number / YEAR_S


@helper
def _knee(index: int, is_date: bool) -> float:
    return 0.0 if is_date else _USUAL_KNEE * _KNEE_STEP ** (index - _KNEES_BELOW)


@kernel
def levels_of(numbers: FloatTable, knees: Floats) -> FloatTable:
    levels = np.empty(numbers.shape)
    for row in range(len(numbers)):
        for field in range(len(knees)):
            levels[row, field] = level_of(numbers[row, field], knees[field])
    return levels


@kernel
def powers_of(numbers: Floats, is_date: bool) -> FloatTable:
    """For each number, the powers 0 to 4 of its level at each knee. NaN gives zeros."""
    powers = np.zeros((len(numbers), POWER_COLUMNS))
    for row, number in enumerate(numbers):
        for index in range(0 if math.isnan(number) else _KNEES):
            level, product = level_of(number, _knee(index, is_date)), 1.0
            for power in range(_POWERS):
                powers[row, index * _POWERS + power], product = product, product * level
    return powers


@kernel
def scale_of(sums: Floats, is_date: bool) -> tuple[float, float, float]:
    """KNEE, CENTRE and UNIT, from the sum of `powers_of`. The misfit is that of the Jarque-Bera test."""
    scale, least, count = (_knee(_KNEES_BELOW, is_date), 0.0, 0.0), math.inf, sums[0]
    for index in range(_KNEES if count > _LEAST_VARIANCE else 0):
        mean, square, cube, fourth = sums[index * _POWERS + 1 : (index + 1) * _POWERS] / count
        variance, steps = square - mean**2, abs(index - _KNEES_BELOW)
        misfit = math.inf if steps else _LARGEST
        if variance > _NARROW * (1 + mean**2):  # or rounding would decide
            skew = (cube - 3 * mean * square + 2 * mean**3) / variance**1.5
            excess = (fourth - 4 * mean * cube + 6 * mean**2 * square - 3 * mean**4) / variance**2 - 3
            misfit = skew**2 + excess**2 / 4 + (_SURELY_BETTER * (1 + steps / 10) + _SURE_AFTER / count) * (steps > 0)
        if misfit < least:
            scale, least = (_knee(index, is_date), mean, 1 / math.sqrt(max(variance, _LEAST_VARIANCE))), misfit
    return scale


def scales_of(sums: FloatTable, is_date: list[bool]) -> FloatTable:
    return np.array(list(map(scale_of, sums, is_date))).reshape(-1, 3).T.copy()
