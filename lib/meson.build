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

# Each lists its sources. Those named "real" touch the world, and the simulator replaces them.
subdir('env')
subdir('mem')
subdir('reactor')
subdir('transport')
subdir('rpc')
subdir('monitor')

# Each layer uses only those after it.
layers = []
foreach name, sources : {
  'monitor': monitor_sources,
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
