"""Sparse matrices.

    problem, regression --> system --> ladder or wide, which try `inverses` in turn --> an Answer
                                            | none is verified
                                            +--> fallback: the dense solver

Each method is only an approximate inverse of A'A. The `System` refines against A and verifies the
result, so a method can be quick without being safe.

References: Björck, "Numerical Methods for Least Squares Problems" (1996), for the augmented system;
Vanderbei, "Symmetric quasidefinite matrices" (1995), for factoring it without pivoting.
"""
