runtime_sources = files('memory.c', 'runtime.c')
