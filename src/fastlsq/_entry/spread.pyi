from fastlsq._intake import Array

def spread(
    arrays: dict[str, Array], root: Array, intercept: bool, classical: bool, whole: bool
) -> Array: ...
