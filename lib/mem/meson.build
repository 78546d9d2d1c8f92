mem_sources = files('heap.c', 'pool.c', 'regions.c', 'slab.c', 'vector.c')
