# The CUnit suites. They use the public API alone.

unit_deps = [gyre_dep, threads_dep, dependency('cunit'), openssl_dep,
  dependency('librdmacm').partial_dependency(compile_args: true, includes: true)]

# For the few files that know the library's inner structs. They call none of its inner functions.
internals_dep = declare_dependency(include_directories: [public_inc, lib_inc],
  dependencies: dpdk_dep.partial_dependency(compile_args: true, includes: true))

poison = static_library('poison', 'support/poison.c', dependencies: internals_dep)

# The fixture stands in front of library functions, so it is linked whole and exported.
fixture_dep = declare_dependency(
  link_whole: [poison, static_library('fixture',
    'support/call.c', 'support/client.c', 'support/cut.c', 'support/helpers.c', 'support/keys.c',
    'support/load.c', 'support/log.c', 'support/pattern.c', 'support/process.c', 'support/runner.c',
    'support/seeds.c', 'support/server.c', 'support/world.c',
    dependencies: unit_deps)],
  include_directories: 'support',
  dependencies: unit_deps)

conformance = executable('conformance',
  'conformance/main.c', 'conformance/calls.c', 'conformance/sizes.c', 'conformance/deadlines.c',
  'conformance/buffers.c', 'conformance/memory.c', 'conformance/checksum.c',
  'conformance/threads.c', 'conformance/sessions.c', 'conformance/admission.c',
  'conformance/drain.c', 'conformance/resume.c', 'conformance/rails.c', 'conformance/pressure.c',
  'conformance/replication.c', 'conformance/layering.c',
  'conformance/fairness.c', 'conformance/crashes.c',
  'conformance/statistics.c', 'conformance/guest.c', 'conformance/call_path.c',
  'conformance/packs.c', 'conformance/slips.c', 'conformance/succession.c',
  'conformance/stalls.c', 'conformance/classes.c', 'conformance/causes.c',
  'conformance/groups.c', 'conformance/gigabyte.c', 'conformance/unsized.c',
  'conformance/streams.c', 'conformance/flow.c', 'conformance/children.c', 'conformance/names.c',
  'conformance/moves.c', 'conformance/workers.c', 'conformance/handlers.c',
  'conformance/group_calls.c', 'conformance/team.c', 'conformance/stream_limits.c',
  'conformance/identities.c', 'conformance/rotation.c', 'conformance/sealing.c',
  'conformance/spreading.c',
  dependencies: fixture_dep, export_dynamic: true)

foreach transport, address : {'shm': 'shm://gyre-test', 'tcp': 'tcp://127.0.0.1:0'}
  test('conformance-' + transport, conformance, args: [address, '-gigabyte'],
    suite: 'host', is_parallel: false, timeout: 180)
  test('gigabyte-' + transport, conformance, args: [address, 'gigabyte'],
    suite: 'host', is_parallel: false, timeout: 180)
endforeach

# Every third frame has a new key. The lab's sealed run has the default.
sealed_suites = (get_option('b_sanitize') == 'none' ? ['-gigabyte']
  : ['calls', 'sizes', 'packs', 'resume', 'moves'])
test('conformance-tcp-sealed', conformance, args: ['tcp://127.0.0.1:0', sealed_suites],
  env: {'GYRE_TEST_SEAL': '3'}, suite: 'host', is_parallel: false, timeout: 180)

# For each transport that looks names up.
lookup_tests = files('lookup/lookup.c', 'lookup/resolver.c')

unit_programs = {
  'standalone': executable('standalone',
    'standalone/main.c', 'standalone/options.c', 'standalone/runtime.c', 'standalone/startup.c',
    'standalone/reactor.c', 'standalone/timers.c', 'standalone/pool.c', 'standalone/current.c',
    'standalone/credentials.c',
    dependencies: fixture_dep, export_dynamic: true),
  'eal': executable('eal', 'eal/host.c', dependencies: [fixture_dep, dependency('libdpdk')]),
  'tcp': executable('tcp',
    'tcp/main.c', 'tcp/relay.c', 'tcp/stream.c', 'tcp/strangers.c', 'tcp/addresses.c',
    'tcp/crowd.c', 'tcp/names.c', 'tcp/late.c', 'tcp/closing.c', 'tcp/detours.c',
    'tcp/in_place.c', 'tcp/slow.c', 'tcp/silent.c', 'tcp/meddler.c', 'tcp/sealed.c',
    'tcp/sources.c', 'conformance/flow.c', lookup_tests,
    dependencies: [fixture_dep, isal_dep]),
  'shm': executable('shm', 'shm/isolation.c', dependencies: fixture_dep),
}
foreach name, program : unit_programs
  test(name, program, suite: 'host', is_parallel: false, timeout: 180)
endforeach

# CI preloads it into every program of a sanitized run, the shell included.
shared_module('few-drivers', 'support/few_drivers.c', override_options: ['b_sanitize=none'],
  dependencies: cc.find_library('dl', required: false))
