m_dep = cc.find_library('m')

# The parts that the tests and the benchmarks use too.
perf_parts_dep = declare_dependency(
  link_with: static_library('perf-parts', 'histogram.c', 'ledger.c', 'pattern.c', 'rounds.c',
    'system.c', dependencies: [app_common_dep, m_dep, threads_dep]),
  include_directories: '.',
  dependencies: [app_common_dep, m_dep, threads_dep])

gyre_perf = executable('gyre-perf',
  'channels.c', 'chart.c', 'child.c', 'cores.c', 'disk.c', 'json.c', 'load.c', 'main.c',
  'options.c', 'payloads.c', 'run.c', 'series.c', 'server.c', 'service.c', 'spreading.c',
  'table.c', 'wakeup.c',
  c_args: cc.get_supported_arguments('-fno-plt'),
  dependencies: [app_common_dep, perf_parts_dep, dependency('jansson')],
  install_rpath: install_rpath,
  install: true)
man_pages += 'gyre-perf'
