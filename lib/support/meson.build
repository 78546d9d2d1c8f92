# Plain C that needs nothing of Gyre. The tools link it too, so that they need no copy of it.
support_sources = files('core_list.c', 'cpu_quota.c', 'latch.c')
