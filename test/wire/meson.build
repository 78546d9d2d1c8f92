wire = executable('wire',
  'conduit.c', 'exchange.c', 'flags.c', 'in_place.c', 'keyed.c', 'main.c', 'message.c', 'numbers.c',
  'old_peers.c', 'rdma.c', 'scenes.c', 'seals.c', 'shm.c', 'socket.c', 'stage.c', 'successor.c',
  'sums.c', 'tape.c', 'tcp.c', 'tls.c',
  c_args: '-DTAPES="@0@"'.format(meson.current_source_dir() / 'v1'),
  dependencies: [fixture_dep, internals_dep, verbs_deps], export_dynamic: true)

# RDMA is a case of test/lab.
foreach transport, address : {'shm': 'shm://gyre-test', 'tcp': 'tcp://127.0.0.1:0'}
  test('wire-' + transport, wire, args: [address, '-conduit', '-in_place'], suite: 'host', timeout: 120)
endforeach
