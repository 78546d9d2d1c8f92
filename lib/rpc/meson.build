rpc_sources = files('bulk.c', 'handshake.c', 'wire.c',
  'client/blocking.c', 'client/call.c', 'client/channel.c', 'client/client_receive.c',
  'client/client_send.c', 'client/client_session.c', 'client/dialer.c', 'client/fences.c',
  'client/heartbeat.c', 'client/identity.c', 'client/open.c', 'client/rail.c', 'client/slots.c',
  'client/start.c', 'client/stats.c', 'client/throttle.c',
  'server/admission.c', 'server/buffers.c', 'server/handler.c', 'server/inspect.c',
  'server/request.c', 'server/responder.c', 'server/server.c', 'server/server_receive.c',
  'server/server_send.c', 'server/server_slot.c', 'server/session.c', 'server/shard.c',
  'server/stats.c', 'server/succession.c', 'server/transfer.c', 'server/vacancy.c')
