"""From what users hold to arrays that the kernels can read, copying only where they cannot.

    numbers, frames --> intake.Data, one argument --> design.Design, a problem's arguments

`keys` numbers groups and clusters, and `faults` names the bad value at which a kernel stopped.
"""
