dpdk_dep = dependency('libdpdk', version: '>= 21.11', include_type: 'system')
dpdk_libdir = dpdk_dep.get_variable(pkgconfig: 'libdir', default_value: '/usr/lib')

# SPDK's bundled DPDK loads no driver by itself, so the mempool driver is linked. Outside the
# loader's path, DPDK's libraries do not find each other, so every one that Gyre needs is named.
fs = import('fs')
if (not dpdk_libdir.startswith('/usr/lib') or
    cc.get_define('RTE_EAL_PMD_PATH', dependencies: dpdk_dep) == '""')
  dpdk_files = []
  foreach name : ['mempool_ring', 'mempool', 'rcu', 'ring', 'eal', 'telemetry', 'argparse',
      'kvargs', 'log']
    file = dpdk_libdir / 'librte_@0@.so'.format(name)
    dpdk_files += fs.exists(file) ? file : []
  endforeach
  # Spelled otherwise than Meson's own entry, which it removes when it installs.
  dpdk_rpath = '-Wl,-rpath,' + dpdk_libdir + '/.'
  dpdk_dep = declare_dependency(dependencies: dpdk_dep, link_args: [dpdk_rpath,
    ','.join(['-Wl,--push-state,--no-as-needed', dpdk_files, '--pop-state'])])
endif

openssl_dep = dependency('openssl', version: '>= 3.0')
ipsec_mb_dep = cc.find_library('IPSec_MB', has_headers: 'intel-ipsec-mb.h',
  required: get_option('ipsec_mb').require(host_machine.cpu_family() == 'x86_64'))
jansson_dep = dependency('jansson', version: '>= 2.11')
isal_dep = dependency('libisal')
numa_dep = dependency('numa')
# Both as of rdma-core 35.
verbs_deps = [dependency('libibverbs', version: '>= 1.13.35'),
  dependency('librdmacm', version: '>= 1.3.35')]
if not cc.has_header_symbol('pthread.h', 'pthread_attr_setsigmask_np', args: '-D_GNU_SOURCE')
  error('Gyre needs glibc 2.32 or later')
endif

lib_inc = include_directories('.')
lib_deps = [dpdk_dep, openssl_dep, ipsec_mb_dep, isal_dep, jansson_dep, numa_dep, verbs_deps,
  threads_dep]
lib_args = ['-DGYRE_VERSION="@0@"'.format(meson.project_version()),
  '-DHAVE_IPSEC_MB=@0@'.format(ipsec_mb_dep.found().to_int()),
  '-DVERIFY_EACH_TURN=@0@'.format(
    (get_option('buildtype') == 'debug' or get_option('b_sanitize').contains('address')).to_int()),
  cc.get_supported_arguments('-fno-semantic-interposition', '-fno-plt',
    '-fno-tree-slp-vectorize', '-mno-stv', '-fno-tree-pre', '-fno-code-hoisting')]

# A call crosses a dozen small files. Fat objects keep the layers usable without the linker plugin.
lto_args = []
if cc.get_id() == 'gcc' and get_option('optimization') in ['2', '3']
  lto_args = ['-flto=auto', '-ffat-lto-objects']
endif

# Each lists its sources. Those named "real" touch the world, and the simulator replaces them.
subdir('support')
subdir('env')
subdir('mem')
subdir('reactor')
subdir('transport')
subdir('rpc')
subdir('monitor')
subdir('runtime')
subdir('group')

# Each layer uses only those after it.
layers = []
foreach name, sources : {
  'group': group_sources,
  'runtime': runtime_sources,
  'monitor': monitor_sources,
  'rpc': rpc_sources,
  'transport': transport_sources + transport_real_sources,
  'reactor': reactor_sources,
  'mem': mem_sources,
  'env': env_sources + env_real_sources,
  'support': support_sources,
}
  layers += static_library('gyre-' + name, sources, c_args: lib_args + lto_args, pic: true,
    include_directories: [public_inc, lib_inc], dependencies: lib_deps)
endforeach
support_dep = declare_dependency(link_with: layers[-1], include_directories: 'support',
  dependencies: threads_dep)

gyre_map = meson.current_source_dir() / 'gyre.map'
prelink_args = lto_args.length() > 0 ? lto_args + ['-flinker-output=nolto-rel'] : []
if get_option('b_sanitize') != 'none' and cc.get_id() == 'gcc'
  prelink_args += '-fsanitize=' + get_option('b_sanitize')
endif

# Of the libraries that default_library asks for, the last is the one that the build itself uses.
pc = import('pkgconfig')
if get_option('default_library') != 'shared'
  prelink_command = [find_program('prelink'), '@OUTPUT@', find_program('objcopy'), cc.cmd_array(),
    prelink_args, '-Wl,--whole-archive', '@INPUT@']
  libgyre = static_library('gyre', dependencies: lib_deps, install: true,
    sources: custom_target('gyre.o', input: layers, output: 'gyre.o', command: prelink_command))
endif
if get_option('default_library') != 'static'
  # A name lookup can outlast gyre_stop(), so dlclose() must leave its code in place.
  libgyre = shared_library('gyre', env_shared_sources, link_whole: layers,
    dependencies: [lib_deps, dependency('dl')],
    link_args: ['-Wl,--version-script=' + gyre_map, '-Wl,-z,nodelete'] + lto_args,
    link_depends: gyre_map,
    version: meson.project_version(), soversion: 0, install: true)
endif

gyre_dep = declare_dependency(link_with: libgyre, include_directories: public_inc)
meson.override_dependency('gyre', gyre_dep)

# Written by hand, because whatever it required would pass its compiler flags on to every user. It
# leaves DPDK to the host, which must link one copy of it, and knows which.
pc.generate(name: 'gyre', libraries: ['-L${libdir}', '-lgyre'],
  libraries_private: ['-lssl', '-lcrypto', '-lisal', '-ljansson', '-lnuma', '-lrdmacm',
    '-libverbs', '-pthread'] + (ipsec_mb_dep.found() ? ['-lIPSec_MB'] : []),
  description: 'Polled-mode RPC over RDMA, TCP and shared memory')

version_script = meson.current_source_dir() / 'gyre-spdk.map'
export_args = ['-Wl,--version-script=' + version_script]
subdir('proto')
subdir('python')
subdir('block')
subdir('spdk')
