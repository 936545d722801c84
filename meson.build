project(
  'fastlsq-core', 'c', 'cython',
  meson_version: '>=1.4',
  default_options: ['buildtype=release', 'b_ndebug=if-release'],
)

py = import('python').find_installation(pure: false)
cc = meson.get_compiler('c')
if cc.get_argument_syntax() != 'gcc'
  error('fastlsq needs GCC or Clang, for their vector types')
endif

subdir('src/fastlsq')
