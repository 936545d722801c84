"""Linear regression and its inference.

    Design + Spec --fitting--> Problems --estimate--> Estimates --> Fit

`fitting` lays out one fit, a stack, groups or windows. `estimate` solves them, through `correlated`
under `sigma`, and `constant` and `origins` complete the result. Sparse and streamed fits make the
same `Estimates`, so from there on all share `Fit`, `covariance`, `prediction` and `report`.

Definitions are those of Seabold and Perktold's statsmodels, except where the manual says otherwise.
"""
