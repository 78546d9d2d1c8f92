reactor_sources = files('buffer_wait.c', 'component.c', 'current.c', 'drain.c', 'message.c',
  'poller.c', 'reactor.c', 'sleep.c', 'source.c', 'timer.c', 'turn.c', 'verify.c')
