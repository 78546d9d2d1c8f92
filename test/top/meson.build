if not is_variable('gyre_top')
  subdir_done()
endif

patient = executable('patient', 'patient.c', dependencies: [gyre_dep, threads_dep])
fleet = executable('fleet', 'fleet.c', dependencies: gyre_dep)

test('monitor',
  executable('monitor', 'monitor.c', dependencies: [fixture_dep, dependency('jansson')]),
  suite: 'host', is_parallel: false, timeout: 180)

scripts = {'once': 'host', 'metrics': 'host', 'service': 'host', 'promtool': 'package'}
# These add nothing that has threads.
if get_option('b_sanitize') != 'thread'
  scripts += {'find': 'host', 'users': 'host', 'screen': 'host', 'sidecar': 'host', 'quota': 'host'}
endif
foreach name, suite : scripts
  test('top-' + name, find_program('test-' + name), args: [gyre_top, patient],
    depends: fleet, suite: suite, timeout: 300)
endforeach
