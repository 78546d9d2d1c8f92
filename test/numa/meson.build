# These need the guest that `lab` boots, and change its hugepages, cgroups and devices.

numa_tests = executable('numa', 'main.c', 'machine.c', 'buffers.c', 'limits.c', 'pages.c',
  'sessions.c', dependencies: [fixture_dep, numa_dep], export_dynamic: true)

test('numa', find_program('lab'), args: build_root, depends: numa_tests, kwargs: lab_test)
