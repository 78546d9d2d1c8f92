env_real_sources = files('clock.c', 'control.c', 'nodes.c', 'presence.c', 'random.c')
env_sources = files('attachment.c', 'cores.c', 'cpu_stats.c', 'crypto.c', 'eal.c', 'error.c',
  'handle.c', 'inbox.c', 'log.c', 'names.c', 'sized.c', 'standard_fds.c', 'sysfs.c', 'thread.c',
  'timer.c', 'version.c', 'workers.c')
env_shared_sources = files('second_dpdk.c')
