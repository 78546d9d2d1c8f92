reactor_sources = files('buffers.c', 'census.c', 'drain.c', 'hooks.c', 'message.c', 'reactor.c',
  'registration.c', 'runtime.c', 'sleep.c', 'source.c', 'turn.c')
