"""The exceptions and warnings that are ours."""


class RankWarning(UserWarning):
    """A regression's columns are dependent, so the data cannot identify some coefficients."""


class BadValueError(ValueError):
    """A kernel met NaN, infinity or a negative weight. The API finds it and names it."""
