"""One dense least-squares problem.

    table --basis--> tiles --sweep, reduce--> Gram matrix or triangle --factor--> z --refine--> x
                                                       |                         ^
                                                       +-- rank, shortest -------+

`ladder` takes the cheapest of these routes that is accurate. `wide` is for fewer rows than columns,
and `sketch` for very large ill-conditioned problems. `solver.pxd` is the state that they share.

References: Björck, "Numerical Methods for Least Squares Problems" (1996), for seminormal equations,
refinement and stiff weights; Higham, "Accuracy and Stability of Numerical Algorithms" (2002),
for the error estimates; Reichel, "Newton interpolation at Leja points" (1990); Epperly, Meier and
Nakatsukasa, "Fast randomized least-squares solvers can be just as accurate and stable as classical
direct solvers" (2024).
"""
