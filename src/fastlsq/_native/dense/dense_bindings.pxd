from fastlsq._native.dense.solver cimport Options
from fastlsq._native.runtime.spec cimport Spec

cdef Options solver_options(Spec spec) except *
cdef Options options_without_sketch(Spec spec, str what) except *
