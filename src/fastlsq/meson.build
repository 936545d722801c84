# Modules by layer. Each layer imports only from those before it.
vector_modules = [  # built once per instruction set
  'tiles', 'products', 'compensated', 'proxies', 'neighbours', 'direct', 'batches', 'lanes',
  'stacks', 'windows', 'embedding', 'triangles',
]
modules = {
  '_kernels': ['cpu'],
  '_core': [
    'pool', 'lapack', 'sweep', 'basis', 'precision', 'reduce', 'factor', 'refine', 'echelon',
    'shortest', 'rank', 'wide', 'ladder', 'tree', 'careful', 'smoother', 'sandwich', 'record', 'batch', 'rolling',
    'gradients', 'sketch', 'inverse', 'spectrum',
  ],
  '_entry': ['call', 'dense', 'local', 'many', 'keys', 'spread', 'sparse', 'summaries', 'rounding'],
  '.': ['cython_api'],
}

instruction_sets = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  instruction_sets += {
    'avx2': ['-mavx2', '-mfma'],
    'avx512': ['-mavx512f', '-mavx512dq', '-mavx512vl', '-mfma'],
  }
endif

# SciPy names its BLAS integer from 1.18 on.
blas_int = 'from scipy.linalg.cython_blas cimport blas_int'
if not meson.get_compiler('cython').compiles(blas_int, name: 'SciPy declares blas_int')
  blas_int = 'ctypedef int blas_int'
endif
configure_file(
  input: '_core/blas_int.pxd.in',
  output: 'blas_int.pxd',
  configuration: {'DECLARATION': blas_int},
)

directives = [
  'language_level=3', 'boundscheck=@0@'.format(get_option('boundscheck').to_string('True', 'False')),
  'wraparound=False', 'cdivision=True', 'initializedcheck=False', 'auto_pickle=False',
]
cythonize = [
  find_program('cython'), '--depfile', '-X', ','.join(directives),
  '-I', meson.current_source_dir() / '..', '-I', meson.current_build_dir(),
  '@INPUT@', '-o', '@OUTPUT@',
]
# No -ffast-math: NaN carries errors to the guard, and compensated sums need their order.
c_args = [
  '-fno-math-errno', '-ffp-contract=fast', '-DNPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION',
  '-DNPY_TARGET_VERSION=NPY_2_0_API_VERSION',
] + cc.get_supported_arguments('-Wno-unused-function', '-Wno-maybe-uninitialized', '-Wno-psabi')
# Kernels rely on inlining to turn constant arguments into unrolled loops.
vector_args = ['-DFASTLSQ_VECTORS', '-DCYTHON_INLINE=inline __attribute__((always_inline))']
headers = include_directories('_kernels')
dependencies = [py.dependency(), dependency('numpy'), cc.find_library('m', required: false)]

foreach layer, names : modules
  foreach name : names + (layer == '_kernels' ? vector_modules : [])
    source = custom_target(
      input: layer / name + '.pyx', output: name + '.c', depfile: name + '.c.dep',
      command: cythonize,
    )
    builds = {name: []}
    if layer == '_kernels' and name in vector_modules
      builds = {}
      foreach isa, flags : instruction_sets
        variant = name + '_' + isa
        builds += {variant: flags + vector_args + [f'-DPyInit_@name@=PyInit_@variant@']}
      endforeach
    endif
    foreach module, flags : builds
      py.extension_module(
        module, source, c_args: c_args + flags, include_directories: headers,
        dependencies: dependencies, install: true, subdir: layer == '.' ? 'fastlsq' : 'fastlsq' / layer,
      )
    endforeach
  endforeach
endforeach

py.install_sources(
  '__init__.py',
  '_complex.py',
  '_config.py',
  '_core/__init__.py',
  '_entry/__init__.py',
  '_entry/call.pyi',
  '_entry/dense.pyi',
  '_entry/keys.pyi',
  '_entry/local.pyi',
  '_entry/many.pyi',
  '_entry/rounding.pyi',
  '_entry/sparse.pyi',
  '_entry/spread.pyi',
  '_entry/summaries.pyi',
  '_errors.py',
  '_faults.py',
  '_frames.py',
  '_inference.py',
  '_intake.py',
  '_kernels/__init__.py',
  '_kernels/cpu.pyi',
  '_linalg.py',
  '_local/__init__.py',
  '_local/api.py',
  '_local/bandwidth.py',
  '_local/result.py',
  '_local/series.py',
  '_local/smoother.py',
  '_numbers.py',
  '_options.py',
  '_problems.py',
  '_regression/__init__.py',
  '_regression/api.py',
  '_regression/constant.py',
  '_regression/correlated.py',
  '_regression/estimate.py',
  '_regression/fit.py',
  '_regression/gram.py',
  '_regression/keys.py',
  '_regression/origins.py',
  '_regression/polynomial.py',
  '_regression/prediction.py',
  '_regression/report.py',
  '_regression/subsets.py',
  '_regression/wald.py',
  '_solution.py',
  '_sparse/__init__.py',
  '_sparse/dense.py',
  '_sparse/inverses.py',
  '_sparse/ladder.py',
  '_sparse/problem.py',
  '_sparse/regression.py',
  '_sparse/system.py',
  '_sparse/wide.py',
  '_stacked.py',
  '_stored.py',
  '_streaming/__init__.py',
  '_streaming/accumulator.py',
  '_streaming/dask.py',
  '_streaming/pairing.py',
  '_streaming/summary.py',
  '_workers.py',
  'compat.py',
  'cython_api.pxd',
  'plot.py',
  'py.typed',
  'sklearn.py',
  subdir: 'fastlsq',
  preserve_path: true,
)
