monitor_sources = files('record.c')
