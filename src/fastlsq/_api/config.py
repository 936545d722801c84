"""What a bug report needs to say."""

import platform
import sys

from fastlsq._native import INSTRUCTION_SET, supported
from fastlsq._native.runtime.workers import allowed_workers


def show_config() -> None:
    """Print the versions, the instruction set, the threads and the BLAS libraries in use."""
    from importlib.metadata import version

    from threadpoolctl import threadpool_info

    packages = "fastlsq-core", "numpy", "scipy", "threadpoolctl", "narwhals"
    print(", ".join(f"{name} {version(name)}" for name in packages))
    print(f"Python {sys.version.split()[0]} on {platform.platform()}")
    print(f"kernels: {INSTRUCTION_SET} (this processor runs {', '.join(supported())})")
    print(f"workers: {allowed_workers()}")
    for library in threadpool_info():
        details = (library.get(key) for key in ("internal_api", "version", "architecture"))
        print(f"{library['user_api']}:", *details, f"with {library['num_threads']} threads")
