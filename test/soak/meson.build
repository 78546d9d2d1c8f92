soak = executable('soak', 'load.c', 'main.c', 'process.c', 'server.c',
  dependencies: [gyre_dep, threads_dep])
test('soak', soak, args: ['8', '3'], suite: 'host', is_parallel: false, timeout: 180)
