# The protocol, for the other targets and the clients.
block_protocol_dep = declare_dependency(include_directories: '.', dependencies: gyre_dep)

uring_dep = dependency('liburing', version: '>= 2.0', required: false)
if not uring_dep.found()
  subdir_done()
endif

gyre_block = executable('gyre-block',
  'command.c', 'disk.c', 'main.c', 'mirror.c', 'order.c', 'ring.c', 'serve.c', 'worker.c',
  dependencies: [app_common_dep, uring_dep],
  install_rpath: get_option('prefix') / get_option('libdir'),
  install: true)
man_pages += 'gyre-block'
