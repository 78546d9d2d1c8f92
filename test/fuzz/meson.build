# libFuzzer comes with clang. It steers by lib/rpc, which is compiled again to show its coverage.
if cc.get_id() == 'clang' and get_option('b_sanitize') != 'thread'
  fuzz = executable('gyre-fuzz', 'forge.c', 'fuzz.c', 'peers.c', rpc_sources,
    c_args: '-fsanitize=fuzzer-no-link', link_args: '-fsanitize=fuzzer',
    link_whole: sim_world, dependencies: sim_base)
  short_run = ['-seed=1', '-max_total_time=10', '-max_len=512', '-len_control=0', '-entropic=0']
  test('fuzz', fuzz, args: short_run, suite: 'fuzz', timeout: 120)

  # One certificate is both ends' own, and their authority.
  certificate = custom_target(output: ['certificate.pem', 'private-key.pem'],
    command: [find_program('openssl'), 'req', '-x509', '-newkey', 'ed25519', '-noenc',
      '-days', '36500', '-subj', '/CN=alice', '-addext', 'subjectAltName=DNS:server',
      '-out', '@OUTPUT0@', '-keyout', '@OUTPUT1@'])
  tls = executable('gyre-fuzz-tls', 'tls.c', '../../lib/transport/secure/tls.c',
    c_args: ['-fsanitize=fuzzer-no-link',
      '-DCERTIFICATE_FILE="@0@"'.format(certificate[0].full_path()),
      '-DPRIVATE_KEY_FILE="@0@"'.format(certificate[1].full_path())],
    link_args: '-fsanitize=fuzzer', link_depends: certificate, link_whole: sim_world,
    dependencies: sim_base)
  test('fuzz-tls', tls, args: short_run, suite: 'fuzz', timeout: 120)

  # The real readers, in a copy of the library that shows the coverage of lib/transport too.
  other_layers = []
  foreach layer : layers
    other_layers += layer.name() in ['gyre-rpc', 'gyre-transport'] ? [] : [layer]
  endforeach
  covered = shared_library('gyre-covered', rpc_sources, transport_sources, transport_real_sources,
    c_args: [lib_args, '-fsanitize=fuzzer-no-link'], link_whole: other_layers,
    kwargs: library_variant)
  readers = executable('gyre-fuzz-readers', 'readers.c', link_with: covered,
    link_args: '-fsanitize=fuzzer', dependencies: script_dep, export_dynamic: true)
  foreach transport, address : {'shm': 'shm://gyre-test', 'tcp': 'tcp://127.0.0.1:0'}
    test('fuzz-' + transport, readers, args: short_run, env: {'GYRE_FUZZ_ADDRESS': address},
      suite: 'fuzz', timeout: 120)
  endforeach
endif
