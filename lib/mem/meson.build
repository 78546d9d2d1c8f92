mem_sources = files('pool.c', 'regions.c', 'slab.c', 'vector.c')
