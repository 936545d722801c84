from fastlsq._native.runtime.kernels.table cimport Tile

cdef double add_exact_gradient(Tile* tile, Py_ssize_t n, Py_ssize_t target, const double* z,
                               const double* z_low, double* gradient,
                               double* gradient_low) noexcept nogil
