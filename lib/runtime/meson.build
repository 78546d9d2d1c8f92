runtime_sources = files('memory.c', 'quota_watch.c', 'runtime.c')
