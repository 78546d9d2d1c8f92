dpdk_dep = dependency('libdpdk', version: '>= 21.11', include_type: 'system')
sodium_dep = dependency('libsodium')
isal_dep = dependency('libisal')
verbs_deps = [dependency('libibverbs'), dependency('librdmacm')]

lib_inc = include_directories('.')
lib_deps = [dpdk_dep, sodium_dep, isal_dep, verbs_deps, threads_dep]
lib_args = ['-DGYRE_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments('-fno-semantic-interposition', '-fno-plt')]

# A call crosses a dozen small files. Fat objects keep the layers usable without the linker plugin.
lto_args = []
if cc.get_id() == 'gcc' and get_option('optimization') in ['2', '3']
  lto_args = ['-flto=auto', '-ffat-lto-objects']
endif

# What ties the library to the real world stands apart, so that the simulator can replace it.
env_real_sources = files('env/clock.c', 'env/control.c', 'env/random.c')
env_sources = files('env/cores.c', 'env/eal.c', 'env/error.c', 'env/inbox.c', 'env/log.c',
  'env/sized.c', 'env/thread.c', 'env/timer.c', 'env/version.c')
mem_sources = files('mem/pool.c', 'mem/regions.c', 'mem/slab.c', 'mem/vector.c')
reactor_sources = files('reactor/buffers.c', 'reactor/drain.c', 'reactor/hooks.c',
  'reactor/message.c', 'reactor/reactor.c', 'reactor/runtime.c', 'reactor/sleep.c',
  'reactor/source.c', 'reactor/turn.c')
transport_real_sources = files('transport/registry.c',
  'transport/rdma/cm.c', 'transport/rdma/device.c', 'transport/rdma/explain.c',
  'transport/rdma/host.c', 'transport/rdma/link.c', 'transport/rdma/listen.c',
  'transport/rdma/queue.c', 'transport/rdma/receive.c', 'transport/rdma/remote.c',
  'transport/rdma/send.c',
  'transport/shm/link.c', 'transport/shm/ring.c',
  'transport/socket/accept.c', 'transport/socket/connect.c',
  'transport/tcp/input.c', 'transport/tcp/link.c', 'transport/tcp/output.c')
transport_sources = files('transport/address.c', 'transport/link.c')
rpc_sources = files('rpc/bulk.c', 'rpc/handshake.c', 'rpc/wire.c',
  'rpc/client/blocking.c', 'rpc/client/call.c', 'rpc/client/channel.c', 'rpc/client/dial.c',
  'rpc/client/fence.c', 'rpc/client/rails.c', 'rpc/client/receive.c', 'rpc/client/send.c',
  'rpc/client/session.c', 'rpc/client/stats.c',
  'rpc/server/greeter.c', 'rpc/server/handler.c', 'rpc/server/receive.c', 'rpc/server/request.c',
  'rpc/server/room.c', 'rpc/server/send.c', 'rpc/server/server.c', 'rpc/server/session.c',
  'rpc/server/shard.c')

# Each layer uses only those after it.
layers = []
foreach name, sources : {
  'rpc': rpc_sources,
  'transport': transport_sources + transport_real_sources,
  'reactor': reactor_sources,
  'mem': mem_sources,
  'env': env_sources + env_real_sources,
}
  layers += static_library('gyre-' + name, sources, c_args: lib_args + lto_args, pic: true,
    include_directories: [public_inc, lib_inc], dependencies: lib_deps)
endforeach

version_script = meson.current_source_dir() / 'gyre.map'
libgyre = library('gyre', link_whole: layers, dependencies: lib_deps,
  link_args: ['-Wl,--version-script=' + version_script] + lto_args,
  link_depends: version_script,
  version: meson.project_version(), install: true)

gyre_dep = declare_dependency(link_with: libgyre, include_directories: public_inc)
meson.override_dependency('gyre', gyre_dep)

# Written by hand, because a dependency on libdpdk would pass its -march and -include on to users.
import('pkgconfig').generate(name: 'gyre', libraries: ['-L${libdir}', '-lgyre'],
  description: 'Polled-mode RPC over RDMA, TCP and shared memory')
