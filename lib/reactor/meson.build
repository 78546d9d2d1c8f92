reactor_sources = files('buffer_wait.c', 'census.c', 'drain.c', 'hooks.c', 'message.c', 'reactor.c',
  'registration.c', 'runtime.c', 'sleep.c', 'source.c', 'turn.c', 'verify.c')
