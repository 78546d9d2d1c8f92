app_common_dep = declare_dependency(
  link_with: static_library('app-common', 'console.c', 'keys.c', 'units.c',
    gnu_symbol_visibility: 'hidden', dependencies: [gyre_dep, threads_dep]),
  include_directories: '.',
  dependencies: [gyre_dep, support_dep, threads_dep])
