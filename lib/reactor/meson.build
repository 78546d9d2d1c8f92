reactor_sources = files('buffers.c', 'drain.c', 'hooks.c', 'message.c', 'reactor.c', 'runtime.c',
  'sleep.c', 'source.c', 'turn.c')
