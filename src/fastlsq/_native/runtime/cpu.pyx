"""What the processor can run."""

from fastlsq._native.runtime.kernels.vec cimport cpu_has_avx2, cpu_has_avx512


def supported():
    """The instruction sets with a build that this processor runs, narrowest first."""
    names = ["baseline"]
    if cpu_has_avx2():
        names.append("avx2")
        if cpu_has_avx512():
            names.append("avx512")
    return names
