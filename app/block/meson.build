# The protocol, for the other targets and the clients.
block_protocol_dep = declare_dependency(include_directories: ['.', '../common'],
  dependencies: [gyre_dep, support_dep])

uring_dep = dependency('liburing', version: '>= 2.0', required: false)
if not uring_dep.found()
  subdir_done()
endif

block_disk_sources = files('disk.c', 'ring.c')
gyre_block = executable('gyre-block',
  'command.c', 'main.c', 'mirror.c', 'order.c', 'serve.c', 'worker.c', block_disk_sources,
  dependencies: [app_common_dep, uring_dep],
  install_rpath: get_option('prefix') / get_option('libdir'),
  install: true)
man_pages += 'gyre-block'
