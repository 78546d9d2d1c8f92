app_common_dep = declare_dependency(
  link_with: static_library('app-common', 'console.c', 'units.c',
    dependencies: [gyre_dep, threads_dep]),
  include_directories: '.',
  dependencies: [gyre_dep, support_dep, threads_dep])
