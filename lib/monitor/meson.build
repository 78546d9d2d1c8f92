monitor_sources = files('describe.c', 'look.c', 'monitor.c', 'notes.c', 'reader.c', 'record.c',
  'snapshot.c')
