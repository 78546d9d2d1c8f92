wire = executable('wire',
  'exchange.c', 'in_place.c', 'main.c', 'message.c', 'old_peers.c', 'rdma.c', 'scenes.c', 'shm.c',
  'socket.c', 'stage.c', 'sums.c', 'tape.c', 'tcp.c',
  c_args: '-DTAPES="@0@"'.format(meson.current_source_dir() / 'v1'),
  dependencies: [fixture_dep, verbs_deps], export_dynamic: true)

# RDMA is a case of test/lab.
foreach transport, address : {'shm': 'shm://gyre-test', 'tcp': 'tcp://127.0.0.1:0'}
  test('wire-' + transport, wire, args: [address, 'scenes', 'old_peers'],
    suite: 'host', timeout: 120)
endforeach
