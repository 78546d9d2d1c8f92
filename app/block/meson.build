uring_dep = dependency('liburing', version: '>= 2.0', required: false)
if not uring_dep.found() or not is_variable('block_dep')
  subdir_done()
endif

block_disk_sources = files('disk.c', 'queue.c', 'ring.c', 'stamp.c', 'sysfs.c', 'threads.c')
block_disk_dep = declare_dependency(include_directories: '.',
  dependencies: [block_dep, app_common_dep, uring_dep])
gyre_block = executable('gyre-block', 'main.c', 'readiness.c', 'serve.c', block_disk_sources,
  dependencies: block_disk_dep,
  install_rpath: install_rpath,
  install: true)
man_pages += 'gyre-block'
