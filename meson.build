project('gyre', 'c',
  version: '0.2.0',
  license: 'BSD-3-Clause',
  meson_version: '>= 1.0.0',
  default_options: ['c_std=gnu11', 'buildtype=debugoptimized', 'warning_level=2'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE',
  cc.get_supported_arguments('-Wno-unused-parameter', '-Wshadow', '-Wformat=2', '-Wvla',
    '-Wmissing-prototypes', '-Wstrict-prototypes', '-Wwrite-strings'),
  language: 'c')

# Intel's Skylake family decodes a jump anew each time if it touches a 32-byte boundary.
if get_option('optimization') in ['2', '3']
  add_project_arguments(cc.first_supported_argument('-mbranches-within-32B-boundaries',
    '-Wa,-mbranches-within-32B-boundaries'), language: 'c')
endif

# Installed programs find the installed libraries by this path. Under /usr the loader needs no help.
install_rpath = get_option('prefix') == '/usr' ? '' : get_option('prefix') / get_option('libdir')

threads_dep = dependency('threads')
public_inc = include_directories('include')

subdir('include/gyre')
subdir('lib')

# A project that embeds Gyre gets the library alone, unless it asks for more.
if get_option('tools').disable_auto_if(meson.is_subproject()).allowed()
  subdir('app')
endif
if get_option('tests').disable_auto_if(meson.is_subproject()).allowed()
  subdir('test')
endif
