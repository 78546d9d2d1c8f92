monitor_sources = files('describe.c', 'look.c', 'monitor.c', 'reader.c', 'record.c', 'snapshot.c')
