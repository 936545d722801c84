"""Local regression: the tree of sites, a series on it, and fits at queries.

Arrays here are C-contiguous float64 or intp, finite, and safely scaled: `_local` sees to that.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport fabs

from fastlsq._native.local cimport smoother
from fastlsq._native.local.kernels.compression cimport chebyshev_nodes
from fastlsq._native.local.kernels.points cimport (
    Series, Smoothing, Tree, first_beyond, proxy_order, proxy_size,
)
from fastlsq._native.local.kernels.weight_functions cimport Kernel
from fastlsq._native.local.smoother cimport Placing, build_proxies, gather_series, place, smooth
from fastlsq._native.local.tree cimport count_nodes, fill_boxes, order_in_space
from fastlsq._native.runtime.call cimport (
    STACK_BYTES, check, doubles, end_job, indices, new_array, start_job,
)
from fastlsq._native.runtime.pool cimport Job
from fastlsq._native.runtime.status cimport AUTO, OK, Status

import numpy as np

cnp.import_array()

KERNELS = ("gaussian", "tricube", "epanechnikov", "bisquare")  # in the order of the enum

cdef enum:
    SMALLEST_PROXIED_WINDOW = 100  # sites; below it the direct loop is quicker
    WORK_PER_QUERY = 400  # with one predictor, in multiply-adds


def spatial_order(x, metric):
    """The k-d order of the rows of x."""
    order = np.arange(len(x), dtype=np.intp)
    cdef const double* points = doubles(x)
    cdef const double* scales = doubles(metric)
    cdef Py_ssize_t* positions = indices(order)
    cdef Py_ssize_t count = len(x), dimensions = len(metric)
    with nogil:
        order_in_space(points, dimensions, scales, positions, count)
    return order


def find_ties(rows):
    """For rows in which equal ones are adjacent: the first row of each site, and then their count.

    The result is in floats, as the tree keeps it.
    """
    cdef Py_ssize_t count = len(rows)
    starts = new_array(1, count + 1, 0)
    cdef Py_ssize_t sites = smoother.find_ties(doubles(rows), count, rows.shape[1], doubles(starts))
    return starts if sites == count else starts[:sites + 1].copy()


def knots(rows, double delta):
    """Where Cleveland's LOWESS fits sorted rows: at the last row within `delta` of each knot."""
    cdef const double* x = doubles(rows)
    cdef Py_ssize_t row = 0, beyond, found = 0, count = len(rows)
    chosen = new_array(2, count, 1)
    cdef double* out = doubles(chosen)
    while row < count:
        out[found] = x[row]
        found += 1
        beyond = first_beyond(x, row, count, 0, x[row] + delta)
        row = max(min(beyond, count - 1) - 1, first_beyond(x, row, count, 0, x[row]))
    return chosen[:found]


@cython.final
cdef class Sites:
    """The distinct points, with the kernel and the rule for the radius."""

    cdef Tree tree
    cdef Kernel kernel
    cdef int degree
    cdef double neighbours, radius
    cdef object workers, arrays, rows, site_of_row

    def __init__(self, x, *, metric, rows_before, rows, site_of_row, kernel, int degree,
                 double neighbours, double radius, workers):
        """The radius is `radius`, times the distance to any `neighbours`-th nearest row."""
        self.tree.count, self.tree.dimensions = x.shape
        boxes = new_array(2, count_nodes(&self.tree), 2 * self.tree.dimensions)
        self.arrays = x, metric, rows_before, boxes
        self.tree.x, self.tree.metric = doubles(x), doubles(metric)
        self.tree.rows_before, self.tree.boxes = doubles(rows_before), doubles(boxes)
        fill_boxes(&self.tree)
        self.rows, self.site_of_row, self.workers = rows, site_of_row, workers
        self.kernel = <Kernel><int>KERNELS.index(kernel)
        self.degree, self.neighbours, self.radius = degree, neighbours, radius

    cdef double _work(self, Py_ssize_t queries) noexcept:
        return <double>queries * (WORK_PER_QUERY if self.tree.dimensions == 1
                                  else 20 * self.tree.count)

    def place(self, queries=None):
        """(queries, radii, nearest sites) for ordered queries; by default, for the sites."""
        cdef char[STACK_BYTES] buffer
        cdef Placing placing
        cdef Status status
        nearest = None if queries is None else np.empty(len(queries), np.intp)
        queries = self.arrays[0] if queries is None else queries
        placing.tree, placing.neighbours, placing.count = &self.tree, self.neighbours, len(queries)
        radii = new_array(1, placing.count, 0)
        placing.rows, placing.queries = doubles(self.rows), doubles(queries)
        placing.radii, placing.nearest = doubles(radii), indices(nearest)
        cdef Job job = start_job(buffer, STACK_BYTES, self.workers, self._work(placing.count) / 8)
        placing.radius = self.radius
        with nogil:
            status = place(&placing, &job)
        end_job(&job)
        check(status, AUTO)
        return queries, radii, nearest

    def reweigh(self, y, weights, fitted, double scale):
        """The prior weights times the bisquare of each row's residual over `scale`."""
        cdef Py_ssize_t row, rows = len(y)
        out = self.residual_sizes(y, fitted)
        cdef double* sizes = doubles(out)
        cdef const double* prior = doubles(weights)
        cdef double inside
        with nogil:
            for row in range(rows):
                inside = max(1 - (sizes[row] / scale) * (sizes[row] / scale), 0)
                sizes[row] = inside * inside * (1 if prior == NULL else prior[row])
        return out

    def residual_sizes(self, y, fitted):
        """|y - fitted| per row, from the fitted values of the sites."""
        cdef Py_ssize_t row, rows = len(y)
        out = new_array(1, rows, 0)
        cdef double* sizes = doubles(out)
        cdef const double* values = doubles(y)
        cdef const double* fit = doubles(fitted)
        cdef const Py_ssize_t* site = indices(self.site_of_row)
        with nogil:
            for row in range(rows):
                sizes[row] = fabs(values[row] - fit[row if site == NULL else site[row]])
        return out


@cython.final
cdef class Curve:
    """One weighted series on the sites, ready to be fitted anywhere."""

    cdef Series series
    cdef Sites sites
    cdef bint variances
    cdef object storage, proxies

    def __init__(self, Sites sites, y, weights, *, bint refitted=False, bint variances=False):
        cdef const Tree* tree = &sites.tree
        cdef Series* series = &self.series
        cdef Status status = OK
        self.sites, self.variances = sites, variances
        self.storage = new_array(2, 2, tree.count)
        series.weights = doubles(self.storage)
        series.values = series.weights + tree.count
        series.refitted = refitted
        series.order = proxy_order(sites.kernel, sites.degree, variances)
        series.nodes = chebyshev_nodes(series.order)
        if tree.dimensions == 1 and tree.count >= SMALLEST_PROXIED_WINDOW and not (
                sites.kernel and 0 < sites.neighbours < SMALLEST_PROXIED_WINDOW):
            self.proxies = new_array(2, tree.level_start[tree.top + 1], proxy_size(series.order))
        series.proxies = doubles(self.proxies)
        cdef const Py_ssize_t* site_of_row = indices(sites.site_of_row)
        cdef const double* values = doubles(y)
        cdef const double* row_weights = doubles(weights)
        cdef Py_ssize_t rows = len(y)
        cdef Job job = start_job(NULL, 0, sites.workers, 100.0 * tree.count)
        with nogil:
            gather_series(tree, site_of_row, values, row_weights, rows, sites.degree, series)
            if series.proxies != NULL:
                status = build_proxies(tree, series, &job)
        end_job(&job)
        check(status, AUTO)

    def fit(self, tuple placed, *, bint slopes=False, bint leverages=False, bint widened=False):
        """(values, slopes, leverages, variances) at placed queries; None where not asked for.

        `widened` says that the radii are no longer those that `place` gave.
        """
        cdef char[STACK_BYTES] buffer
        cdef Sites sites = self.sites
        cdef Smoothing smoothing
        cdef Status status
        cdef Py_ssize_t count = len(placed[0])
        results = (new_array(1, count, 0),
                   new_array(2, count, sites.tree.dimensions) if slopes else None,
                   new_array(1, count, 0) if leverages else None,
                   new_array(1, count, 0) if self.variances else None)
        smoothing.tree, smoothing.series, smoothing.count = &sites.tree, &self.series, count
        smoothing.kernel, smoothing.degree = sites.kernel, sites.degree
        smoothing.constant_radius, smoothing.irregular = sites.neighbours == 0, widened
        smoothing.queries, smoothing.radii = doubles(placed[0]), doubles(placed[1])
        smoothing.nearest = indices(placed[2])
        smoothing.values, smoothing.slopes = doubles(results[0]), doubles(results[1])
        smoothing.leverages, smoothing.variances = doubles(results[2]), doubles(results[3])
        cdef Job job = start_job(buffer, STACK_BYTES, sites.workers, sites._work(count))
        with nogil:
            status = smooth(&smoothing, &job)
        end_job(&job)
        check(status, AUTO)
        return results
