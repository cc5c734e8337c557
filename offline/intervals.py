"""An estimate with its uncertainty."""

import msgspec


class Interval(msgspec.Struct):
    """A value with its 95% confidence interval."""

    value: float
    low: float
    high: float
