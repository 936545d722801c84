# Compiled modules by folder. Those in a `kernels` folder are built once per instruction set.
modules = {
  '_native/runtime': ['cpu', 'pool', 'lapack', 'spec', 'call', 'gate'],
  '_native/runtime/kernels': ['products', 'triangles'],
  '_native/dense': [
    'sweep', 'basis', 'precision', 'reduce', 'factor', 'refine', 'echelon', 'shortest', 'rank',
    'wide', 'ladder', 'gradients', 'sketch', 'inverse', 'spectrum', 'rank_rules', 'dense_bindings',
  ],
  '_native/dense/kernels': ['tiles', 'compensated', 'embedding'],
  '_native/many': [
    'sandwich', 'write_fit', 'batch', 'rolling', 'covariance', 'merge', 'keys', 'many_bindings',
  ],
  '_native/many/kernels': ['lanes', 'stacks', 'windows'],
  '_native/local': ['tree', 'hard_queries', 'smoother', 'local_bindings'],
  '_native/local/kernels': ['compression', 'neighbours', 'direct', 'shared_sums'],
  '_native/sparse': ['sparse_bindings'],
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
  input: '_native/runtime/blas_int.pxd.in',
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
headers = include_directories('_native/runtime/kernels')
dependencies = [py.dependency(), dependency('numpy'), cc.find_library('m', required: false)]

foreach folder, names : modules
  foreach name : names
    source = custom_target(
      input: folder / name + '.pyx', output: name + '.c', depfile: name + '.c.dep',
      command: cythonize,
    )
    builds = {name: []}
    if folder.endswith('kernels')
      builds = {}
      foreach isa, flags : instruction_sets
        variant = name + '_' + isa
        builds += {variant: flags + vector_args + [f'-DPyInit_@name@=PyInit_@variant@']}
      endforeach
    endif
    foreach module, flags : builds
      py.extension_module(
        module, source, c_args: c_args + flags, include_directories: headers,
        dependencies: dependencies, install: true, subdir: folder == '.' ? 'fastlsq' : 'fastlsq' / folder,
      )
    endforeach
  endforeach
endforeach

py.install_sources(
  '__init__.py',
  '_api/__init__.py',
  '_api/config.py',
  '_api/local.py',
  '_api/lstsq.py',
  '_api/many.py',
  '_api/regress.py',
  '_data/__init__.py',
  '_data/design.py',
  '_data/faults.py',
  '_data/frames.py',
  '_data/intake.py',
  '_data/keys.py',
  '_data/numbers.py',
  '_data/options.py',
  '_linalg/__init__.py',
  '_linalg/complex.py',
  '_linalg/factorization.py',
  '_linalg/row_sets.py',
  '_linalg/solve.py',
  '_linalg/stacks.py',
  '_linalg/triangle.py',
  '_local/__init__.py',
  '_local/bandwidth.py',
  '_local/fitting.py',
  '_local/result.py',
  '_local/series.py',
  '_local/smoother.py',
  '_native/__init__.py',
  '_native/dense/__init__.py',
  '_native/dense/dense_bindings.pyi',
  '_native/dense/kernels/__init__.py',
  '_native/dense/rank_rules.pyi',
  '_native/dense/solution.py',
  '_native/local/__init__.py',
  '_native/local/kernels/__init__.py',
  '_native/local/local_bindings.pyi',
  '_native/many/__init__.py',
  '_native/many/covariance.pyi',
  '_native/many/estimates.py',
  '_native/many/kernels/__init__.py',
  '_native/many/keys.pyi',
  '_native/many/many_bindings.pyi',
  '_native/many/merge.pyi',
  '_native/runtime/__init__.py',
  '_native/runtime/arrays.py',
  '_native/runtime/call.pyi',
  '_native/runtime/cpu.pyi',
  '_native/runtime/errors.py',
  '_native/runtime/gate.pyi',
  '_native/runtime/kernels/__init__.py',
  '_native/runtime/spec.pyi',
  '_native/runtime/workers.py',
  '_native/sparse/__init__.py',
  '_native/sparse/sparse_bindings.pyi',
  '_regression/__init__.py',
  '_regression/constant.py',
  '_regression/correlated.py',
  '_regression/covariance.py',
  '_regression/estimate.py',
  '_regression/fit.py',
  '_regression/fitting.py',
  '_regression/gram.py',
  '_regression/origins.py',
  '_regression/polynomial.py',
  '_regression/prediction.py',
  '_regression/report.py',
  '_regression/student.py',
  '_regression/wald.py',
  '_sparse/__init__.py',
  '_sparse/fallback.py',
  '_sparse/inverses.py',
  '_sparse/ladder.py',
  '_sparse/problem.py',
  '_sparse/regression.py',
  '_sparse/system.py',
  '_sparse/wide.py',
  '_storage.py',
  '_streaming/__init__.py',
  '_streaming/accumulator.py',
  '_streaming/dask.py',
  '_streaming/pairing.py',
  'compat.py',
  'cython_api.pxd',
  'plot.py',
  'py.typed',
  'sklearn.py',
  subdir: 'fastlsq',
  preserve_path: true,
)
