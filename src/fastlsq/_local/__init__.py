"""Local regression, above the compiled smoother.

`fitting` takes the data in, and `bandwidth` chooses a default window. The `LocalFit` of `result`
has a `smoother` for each set of rows, and that has a `series` for each column of y, with its robust
refits and intervals.

References: Cleveland (1979) for the refits; Loader, "Local Regression and Likelihood" (1999), for
the degrees of freedom and cross-validation.
"""
