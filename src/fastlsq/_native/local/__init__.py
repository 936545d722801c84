"""Local regression: a small weighted fit at each query.

    sorted rows --tree--> sites --compression--> proxies --direct, shared_sums--> a fit per lane
                                                                      | rejected
                                                                      +--> hard_queries

A *site* is a distinct point, with the total weight and the mean y of its rows. A *proxy* is one of
a few weighted points that give the same sums as all the sites of an interval. `smoother` drives the
steps.

References: Cleveland, "Robust locally weighted regression and smoothing scatterplots" (1979);
Cleveland and Devlin, "Locally weighted regression" (1988); Fong and Darve, "The black-box fast
multipole method" (2009), for compression at Chebyshev nodes.
"""
