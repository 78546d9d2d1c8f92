public_headers = files('base.h', 'channel.h', 'group.h', 'gyre.h', 'library.h', 'memory.h', 'proto.h',
  'reactor.h', 'request.h', 'runtime.h', 'security.h', 'server.h', 'spdk.h', 'stats.h', 'stream.h')
options_proto = files('options.proto')
install_headers(public_headers, options_proto, subdir: 'gyre')
