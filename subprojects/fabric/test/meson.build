pastes = meson.current_source_dir() / 'pastes'

cunit_dep = dependency('cunit', required: get_option('tests'))
if cunit_dep.found()
  test('fabric',
    executable('test-fabric', 'harness.c', 'test_carriers.c', 'test_checks.c', 'test_counters.c',
      'test_faults.c', 'test_hosts.c', 'test_readers.c', 'test_text.c',
      dependencies: [fabric_dep, cunit_dep, glib_dep, jansson_dep]),
    workdir: pastes, suite: 'host')
endif

benchmark('fabric-scale',
  executable('bench-fabric', 'bench.c', dependencies: [fabric_dep, glib_dep]),
  timeout: 120)

fuzzer_source = 'int LLVMFuzzerTestOneInput(const char *data, unsigned long size) { return 0; }'
if (cc.get_id() == 'clang' and get_option('b_sanitize') != 'thread'
    and cc.links(fuzzer_source, args: '-fsanitize=fuzzer', name: 'libFuzzer'))
  fuzzer = executable('fuzz-fabric', 'fuzz.c', sources,
    c_args: '-fsanitize=fuzzer', link_args: '-fsanitize=fuzzer',
    include_directories: public_inc, dependencies: [glib_dep, jansson_dep])
  test('fuzz-fabric', find_program('fuzz'), args: [fuzzer, '-seed=1', '-runs=500'],
    suite: 'fuzz', timeout: 120)
endif
