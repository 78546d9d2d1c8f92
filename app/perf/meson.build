m_dep = cc.find_library('m')

# The parts that the tests and the benchmarks use too.
perf_parts_dep = declare_dependency(
  link_with: static_library('perf-parts', 'histogram.c', 'ledger.c', 'pattern.c', 'system.c',
    dependencies: [app_common_dep, m_dep, threads_dep]),
  include_directories: '.',
  dependencies: [app_common_dep, m_dep, threads_dep])

gyre_perf = executable('gyre-perf',
  'bell.c', 'channels.c', 'chart.c', 'child.c', 'cores.c', 'json.c', 'load.c', 'main.c',
  'options.c', 'payloads.c', 'run.c', 'server.c', 'service.c', 'table.c',
  c_args: cc.get_supported_arguments('-fno-plt'),
  dependencies: [app_common_dep, perf_parts_dep, dependency('jansson')],
  install_rpath: get_option('prefix') / get_option('libdir'),
  install: true)

scdoc = find_program('scdoc', required: false, native: true)
if scdoc.found()
  custom_target('gyre-perf.1',
    input: meson.project_source_root() / 'doc/man/gyre-perf.1.scd',
    output: 'gyre-perf.1',
    command: scdoc, feed: true, capture: true,
    install: true, install_dir: get_option('mandir') / 'man1')
endif
