"""Fits and what they report, one or millions at a time.

    batch, rolling --> a problem in each vector lane --accepted--> results
                                  | rejected                         ^
                                  +--> the dense ladder --write_fit--+

`estimates` is the results' Python form. `sandwich` sums a robust covariance's scores, and
`covariance` turns any kind into standard errors. `merge` joins triangles; `keys` numbers groups.

References: Gentleman, "Least squares computations by Givens transformations without square roots"
(1973), for windows; MacKinnon and White, "Some heteroskedasticity-consistent covariance matrix
estimators with improved finite sample properties" (1985); Cameron and Miller, "A practitioner's
guide to cluster-robust inference" (2015).
"""
