# The smoothing kernels. A new one needs a name, a weight, and its degree as a polynomial.
#
# Distances are in bandwidths. The Gaussian's weight is taken relative to a nearby point's, so its
# argument is a difference of squared distances and nothing underflows far from the data.

from fastlsq._native.runtime.kernels.vec cimport splat, vec, vexp, vmax, vmin, where_less

cdef enum Kernel:
    GAUSSIAN
    TRICUBE
    EPANECHNIKOV
    BISQUARE

cdef extern from *:
    # A point this close to the edge is on it: otherwise rounding would decide whether it counts.
    const double EDGE "2e-12"
    # Sixteen nodes interpolate the Gaussian to rounding error over one bandwidth.
    const double GAUSSIAN_WIDTH "1.0"


cdef inline int polynomial_degree(Kernel kernel) noexcept nogil:
    """Of the weight on one side of the query; 0 if it is no polynomial."""
    return 9 if kernel == TRICUBE else 4 if kernel == BISQUARE else 2 * (kernel == EPANECHNIKOV)


cdef inline vec kernel_weight(Kernel kernel, vec square, vec distance) noexcept nogil:
    """`distance` is the root of `square`, and only the tricube reads it."""
    if kernel == GAUSSIAN:
        return vexp(-0.5 * square)
    cdef vec inside = 1.0 - (square * distance if kernel == TRICUBE else square)
    inside = where_less(splat(EDGE), inside, inside, splat(0))
    if kernel == TRICUBE:
        return inside * inside * inside
    return inside * inside if kernel == BISQUARE else inside


cdef inline vec distance_to(vec low, vec high) noexcept nogil:
    """From 0 to the interval."""
    return vmax(vmax(low, -high), splat(0))


cdef inline vec too_coarse(Kernel kernel, vec low, vec high, vec gap, vec nearest, vec bend,
                           bint strict) noexcept nogil:
    """Positive if proxies cannot stand in for the points of an interval.

    The interval is measured from the anchor, which lies `gap` from the query. `nearest` is the
    distance to the nearest point. With `strict` the weight and the basis, whose zeros are the
    anchor and `bend`, must also vary by a bounded factor. The sums are then accurate however the
    points lie in the interval.
    """
    cdef vec width = high - low, near = distance_to(low + gap, high + gap), excess
    cdef vec room = 1.0 - vmax(-(low + gap), high + gap)
    if kernel == GAUSSIAN:
        excess = width * vmax(near * 0.3 if strict else splat(0), vmax(nearest, splat(1)))
        excess -= GAUSSIAN_WIDTH
    else:  # the weight is one polynomial only between the query and an edge
        excess = vmax((width * 0.5 if strict else splat(0)) - room,
                      where_less(low + gap, splat(0), high + gap, splat(0)))
    if not strict:
        return excess
    near = vmin(distance_to(low, high), distance_to(low - bend, high - bend))
    return vmax(excess, width - 2.0 * near)
