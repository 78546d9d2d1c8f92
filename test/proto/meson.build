if not has_proto
  test('proto', find_program('sh'), suite: 'host',
    args: ['-c', 'echo "skipped: this build has no libgyre-proto"; exit 77'])
  subdir_done()
endif

trial = custom_target(input: 'trial.proto', kwargs: gyre_protoc)
trial_dep = declare_dependency(sources: trial[0], dependencies: gyre_proto_dep,
  link_with: static_library('trial', trial, 'service.c', dependencies: gyre_proto_dep))

typed = executable('typed', 'calls.c', 'forms.c', 'limits.c', 'rig.c', 'sharing.c', 'streams.c',
  dependencies: [trial_dep, fixture_dep], export_dynamic: true)
foreach transport, address : {'shm': 'shm://gyre-test', 'tcp': 'tcp://127.0.0.1:0'}
  test('typed-' + transport, typed, args: address, suite: 'host', is_parallel: false, timeout: 180)
endforeach

if cc.get_id() == 'clang' and get_option('b_sanitize') != 'thread'
  fuzz_typed = executable('gyre-fuzz-typed', 'fuzz.c', proto_decoding_sources,
    c_args: '-fsanitize=fuzzer-no-link', link_args: '-fsanitize=fuzzer',
    include_directories: proto_inc, dependencies: trial_dep)
  test('fuzz-typed', fuzz_typed, args: short_run, suite: 'fuzz', timeout: 120)

  fuzz_calls = executable('gyre-fuzz-typed-calls', 'fuzz_calls.c', 'rig.c', proto_sources,
    c_args: '-fsanitize=fuzzer-no-link', link_args: '-fsanitize=fuzzer',
    include_directories: proto_inc, dependencies: [trial_dep, fixture_dep], export_dynamic: true)
  test('fuzz-typed-calls', fuzz_calls, args: short_run, suite: 'fuzz', timeout: 120)
endif

test('generator', find_program('test-generator'), args: protoc_gen_gyre, suite: 'package',
  timeout: 120)

# Also where no test can use it, since clang-tidy takes its flags from the sanitized build.
if is_variable('app_common_dep')
  peer = executable('peer', 'peer.c', dependencies: [trial_dep, app_common_dep])
endif
if can_run_python and is_variable('gyre_call')
  python_tests = {'suite': 'host', 'env': python_env, 'depends': python_package, 'timeout': 180}
  test('python', python, args: ['-B', files('test_python.py'), peer], kwargs: python_tests)
  test('gyre-call', find_program('test-call'), args: [gyre_call, peer], kwargs: python_tests)
else
  test('python', find_program('sh'), suite: 'host',
    args: ['-c', 'echo "skipped: this build has no Python package that can run"; exit 77'])
endif
