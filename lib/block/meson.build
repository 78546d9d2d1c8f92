# Built on the public API alone, and linked into the tools and modules that speak the protocol.
uuid_dep = dependency('uuid', required: false)
if not uuid_dep.found()
  subdir_done()
endif

block_deps = [gyre_dep, support_dep, isal_dep, openssl_dep, threads_dep, uuid_dep]
libblock = static_library('gyre-block',
  'call.c', 'client.c', 'copy.c', 'follower.c', 'gate.c', 'lineage.c', 'log.c', 'mirror.c',
  'order.c', 'primary.c', 'protocol.c', 'range.c', 'record.c', 'remote.c', 'repair.c', 'roster.c',
  'server.c', 'steward.c', 'target.c', 'worker.c',
  pic: true, gnu_symbol_visibility: 'hidden', build_by_default: false,
  c_args: cc.get_supported_arguments('-fno-plt'),
  include_directories: lib_inc, dependencies: block_deps)
block_dep = declare_dependency(include_directories: lib_inc, dependencies: block_deps,
  link_with: libblock)
