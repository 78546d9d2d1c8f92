if not is_variable('gyre_block_spdk')
  subdir_done()
endif

spdk_test = { 'is_parallel': false, 'timeout': 600 }

test('spdk-host',
  executable('host', 'adapter.c', 'bdev.c', 'host.c',
    dependencies: [fixture_dep, spdk_program_dep], export_dynamic: true, build_rpath: spdk_rpath),
  suite: 'host', kwargs: spdk_test)

# SPDK's bdevperf has no sanitizers, so these belong to suites that run without them.
foreach script, suite : {'example': 'package', 'modules': 'package', 'stack': 'package',
    'verify': 'package', 'lab': 'lab'}
  test('spdk-' + script, find_program(script), args: meson.project_build_root(),
    depends: [gyre_block_spdk, gyre_keygen, spdk_module_libraries, get_variable('block_programs', [])],
    suite: suite, kwargs: spdk_test)
endforeach
