"""The exceptions and warnings that are ours."""


class BadValueError(ValueError):
    """A kernel met NaN, infinity or a negative weight. The API finds it and names it."""
