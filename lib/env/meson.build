env_real_sources = files('clock.c', 'control.c', 'presence.c', 'random.c')
env_sources = files('attachment.c', 'cores.c', 'crypto.c', 'eal.c', 'error.c', 'handle.c', 'inbox.c',
  'log.c', 'names.c', 'sized.c', 'standard_fds.c', 'thread.c', 'timer.c', 'version.c', 'workers.c')
env_shared_sources = files('second_dpdk.c')
