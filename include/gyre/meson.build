public_headers = files('base.h', 'channel.h', 'group.h', 'gyre.h', 'memory.h', 'reactor.h',
  'request.h', 'runtime.h', 'server.h', 'spdk.h', 'stats.h', 'stream.h')
install_headers(public_headers, subdir: 'gyre')
