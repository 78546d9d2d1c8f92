rpc_sources = files('bulk.c', 'handshake.c', 'wire.c',
  'client/blocking.c', 'client/call.c', 'client/channel.c', 'client/dial.c', 'client/fence.c', 'client/identity.c',
  'client/gate.c', 'client/rails.c', 'client/receive.c', 'client/send.c', 'client/session.c',
  'client/start.c', 'client/stats.c',
  'server/greeter.c', 'server/handler.c', 'server/inspect.c',
  'server/receive.c', 'server/request.c', 'server/reserve.c', 'server/room.c', 'server/send.c',
  'server/server.c', 'server/session.c', 'server/shard.c', 'server/stats.c',
  'server/succession.c')
