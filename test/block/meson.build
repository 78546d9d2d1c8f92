if not is_variable('gyre_block')
  subdir_done()
endif

block_test_deps = [block_dep, declare_dependency(include_directories: '.')]
cutter = executable('cutter', 'cutter.c', dependencies: threads_dep)
forbid = executable('forbid', 'forbid.c')
block_programs = [
  gyre_block, gyre_keygen, gyre_perf, cutter, forbid,
  executable('driver', 'driver.c', dependencies: block_test_deps),
  executable('laggard', 'laggard.c', dependencies: block_test_deps),
  executable('scribe', 'scribe.c', dependencies: block_test_deps),
  executable('latency', 'latency.c', dependencies: [block_test_deps, perf_parts_dep]),
]

# A process takes a second to start under ThreadSanitizer, which so gets only the tests with races.
races_only = get_option('b_sanitize') == 'thread'
block_tests = ['mirrors', 'ordering', 'histories']
block_tests += races_only ? [] : ['refusals', 'serve', 'durability', 'full-disk', 'device']
block_tests += races_only ? [] : ['flushes', 'limits', 'reboots', 'closed-fds', 'successors']
block_tests += races_only ? [] : ['records', 'pairs', 'guesses', 'takeovers', 'growth', 'no-uring']
block_env = {}

if is_variable('nbdkit_plugin')
  block_programs += nbdkit_plugin
  block_tests += races_only ? ['broken-links'] : ['broken-links', 'plugin', 'volumes', 'keys']

  # nbdkit is not built with a sanitizer, so the plugin's has to be loaded ahead of it.
  sanitizer = {'address': 'asan', 'thread': 'tsan', 'undefined': 'ubsan_standalone'}.get(
    get_option('b_sanitize').split(',')[0], '')
  if sanitizer != ''
    runtime = (cc.get_id() == 'clang'
      ? 'libclang_rt.@0@-@1@.so'.format(sanitizer, host_machine.cpu_family())
      : 'lib@0@.so'.format(sanitizer.split('_')[0]))
    runtime = run_command(cc.cmd_array(), '-print-file-name=' + runtime, check: true).stdout()
    early = shared_module('early', 'early.c', link_args: '-Wl,-z,initfirst')
    block_programs += early
    block_env = {'NBDKIT_PRELOAD': runtime.strip() + ':' + early.full_path()}
  endif
endif

steps = executable('steps', 'steps.c', block_disk_sources, dependencies: block_disk_dep)
test('block-steps', steps, suite: 'host')
test('block-layout', executable('layout', 'layout.c', dependencies: block_test_deps), suite: 'host')
test('block-stored', executable('stored', 'stored.c', block_disk_sources,
  dependencies: block_disk_dep), args: files('v1/primary.gyre', 'v1/mirror.gyre'), suite: 'host')
test('block-sums', executable('sums', 'sums.c', dependencies: block_test_deps), suite: 'host')
test('block-exports', executable('exports', 'exports.c', dependencies: block_test_deps),
  suite: 'host')

if not races_only
  test('block-readiness', find_program('readiness'), args: gyre_block, suite: 'host')
endif

foreach name : block_tests
  test('block-' + name, find_program(name), args: meson.project_build_root(), env: block_env,
    depends: block_programs, suite: 'host', timeout: 300)
endforeach
if 'plugin' in block_tests
  test('block-flipped-bits', find_program('broken-links'), env: block_env,
    args: [meson.project_build_root(), 'flip'], depends: block_programs, suite: 'host',
    timeout: 300)
endif

# As in Docker, where worker threads serve the disk. Any other test can be run so too, with
# meson test --wrapper "$PWD/test/block/forbid io_uring_setup EPERM".
no_uring = ['io_uring_setup', 'EPERM']
test('block-steps-threads', forbid, args: [no_uring, steps], suite: 'host')
foreach name : races_only ? ['ordering'] : ['serve', 'flushes']
  test('block-@0@-threads'.format(name), forbid, env: block_env, depends: block_programs,
    args: [no_uring, files(name), meson.project_build_root()], suite: 'host', timeout: 300)
endforeach
