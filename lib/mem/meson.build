mem_sources = files('bundle.c', 'heap.c', 'pool.c', 'regions.c', 'slab.c', 'vector.c')
