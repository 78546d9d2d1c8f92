mem_sources = files('bundle.c', 'heap.c', 'hugepages.c', 'layout.c', 'pool.c', 'pool_stats.c',
  'regions.c', 'shelf.c', 'slab.c', 'vector.c')
