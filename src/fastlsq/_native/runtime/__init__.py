"""What every compiled routine stands on.

spec, gate       a call's validated options, and whether its arrays may skip the intake
call             from Python to a job and a table, and from a status to an exception
arena, pool      workspace and threads
lapack           the one door to SciPy's BLAS and LAPACK
rotations        Givens rotations
"""
