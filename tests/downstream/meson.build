project('downstream', 'c', 'cython')

py = import('python').find_installation(pure: false)
py.extension_module('downstream', 'downstream.pyx')
