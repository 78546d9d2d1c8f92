spdk_dep = dependency('spdk_thread', required: get_option('spdk'), include_type: 'system')
if not spdk_dep.found()
  subdir_done()
endif

# A process has one EAL. An installed SPDK names no folder, and uses the DPDK that the linker finds.
pkg_config = find_program('pkg-config')
spdk_search = {'PKG_CONFIG_PATH': spdk_dep.get_variable('pcfiledir')}
foreach flag : run_command(pkg_config, '--libs-only-L', 'spdk_env_dpdk', env: spdk_search,
    check: true).stdout().split()
  folder = flag.substring(2)
  if fs.exists(folder / 'librte_eal.a') or fs.exists(folder / 'librte_eal.so')
    if not fs.is_samepath(folder, dpdk_libdir)
      error(('SPDK uses the DPDK in @0@, but pkg-config finds the one in @1@, and a process can ' +
        'have only one. Put @0@/pkgconfig first on PKG_CONFIG_PATH and configure a new build ' +
        'folder, or give -Dspdk=disabled.').format(folder, dpdk_libdir))
    endif
  endif
endforeach

# SPDK's symbols stay undefined. They come from the program, so there is never a second SPDK.
spdk_headers_dep = spdk_dep.partial_dependency(compile_args: true, includes: true)
adapter = static_library('adapter', 'completion.c', 'memory.c', 'options.c', 'rpc.c', 'runtime.c',
  'thread.c', pic: true, include_directories: public_inc,
  dependencies: [spdk_headers_dep, threads_dep])

if get_option('default_library') != 'shared'
  libgyre_spdk = static_library('gyre-spdk', install: true,
    sources: custom_target('gyre-spdk.o', input: adapter, output: 'gyre-spdk.o',
      command: prelink_command))
endif
if get_option('default_library') != 'static'
  libgyre_spdk = shared_library('gyre-spdk', link_whole: adapter,
    dependencies: [gyre_dep, threads_dep], override_options: ['b_lundef=false'],
    link_args: export_args, link_depends: version_script,
    install_rpath: install_rpath,
    version: meson.project_version(), soversion: 0, install: true)
endif

gyre_spdk_dep = declare_dependency(link_with: libgyre_spdk,
  dependencies: [gyre_dep, spdk_headers_dep])
meson.override_dependency('gyre-spdk', gyre_spdk_dep)

pc.generate(name: 'gyre-spdk', libraries: ['-L${libdir}', '-lgyre-spdk'], requires: 'gyre',
  description: 'Gyre on the threads and the memory of an SPDK application')

assert(uuid_dep.found(), 'the SPDK modules need libuuid, as SPDK does')

# Nothing refers to a module: it registers itself when it is loaded, or linked whole.
keep = '-Wl,--push-state,--no-as-needed,--whole-archive,@0@,--pop-state'
module_keys = static_library('module-keys', 'keyring.c', pic: true, dependencies: gyre_spdk_dep,
  gnu_symbol_visibility: 'hidden')
spdk_modules = []
spdk_module_libraries = []
foreach name, module : {
  'bdev': {
    'sources': files('bdev/disk.c', 'bdev/path.c', 'bdev/rpc.c', 'bdev/watch.c'),
    'description': 'bdev_gyre, an SPDK bdev module for Gyre block targets',
  },
  'target': {
    'sources': files('target/access.c', 'target/disk.c', 'target/exports.c', 'target/rpc.c',
      'target/server.c', 'target/task.c'),
    'description': 'An SPDK subsystem that exports bdevs as Gyre block targets',
  },
}
  archive = static_library(name + '-module', module['sources'], pic: true, link_with: module_keys,
    dependencies: [gyre_spdk_dep, block_dep], gnu_symbol_visibility: 'hidden')
  spdk_modules += archive
  if get_option('default_library') != 'shared'
    object = 'gyre-@0@.o'.format(name)
    spdk_module_libraries += static_library('gyre-' + name, install: true,
      sources: custom_target(object, input: archive, output: object,
        command: [prelink_command, '-Wl,--no-whole-archive', module_keys, libblock, layers[-1]]))
  endif
  if get_option('default_library') != 'static'
    spdk_module_libraries += shared_library('gyre-' + name, link_whole: archive,
      dependencies: [gyre_spdk_dep, block_dep], override_options: ['b_lundef=false'],
      link_args: '-Wl,--exclude-libs,ALL',
      install_rpath: install_rpath,
      version: meson.project_version(), soversion: 0, install: true)
  endif
  pc.generate(name: 'gyre-' + name, libraries: ['-L${libdir}', keep.format('-lgyre-' + name)],
    libraries_private: '-luuid', requires: 'gyre-spdk', description: module['description'])
endforeach

install_data('gyre_rpc.py', install_dir: get_option('datadir') / 'gyre')
