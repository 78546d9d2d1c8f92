if not spdk_dep.found()
  subdir_done()
endif

rpath = get_option('prefix') / get_option('libdir')

# Nothing refers to a module: it registers itself when it is loaded, or linked whole.
bdev_module = static_library('bdev-module', 'bdev/disk.c', 'bdev/path.c', 'bdev/rpc.c', pic: true,
  dependencies: [gyre_spdk_dep, block_protocol_dep], gnu_symbol_visibility: 'hidden')
libgyre_bdev = library('gyre-bdev', link_whole: bdev_module, dependencies: gyre_spdk_dep,
  override_options: ['b_lundef=false'], install_rpath: rpath,
  version: meson.project_version(), soversion: 0, install: true)
keep = '-Wl,--push-state,--no-as-needed,--whole-archive,@0@,--pop-state'
pc.generate(name: 'gyre-bdev', libraries: ['-L${libdir}', keep.format('-lgyre-bdev')],
  requires: 'gyre-spdk', description: 'bdev_gyre, an SPDK bdev module for Gyre block targets')

# The same goes for SPDK's own modules. Meson would sort these flags, so they travel as one.
spdk_dirs = []
spdk_libs = []
foreach flag : run_command(pkg_config, '--libs', 'spdk_event', 'spdk_event_bdev',
    'spdk_event_scheduler', 'spdk_bdev_modules', 'spdk_accel_modules', 'spdk_sock_modules',
    'spdk_scheduler_modules', 'spdk_env_dpdk', env: spdk_search, check: true).stdout().split()
  if flag.startswith('-L')
    spdk_dirs += flag.substring(2)
  elif flag.startswith('-l') and flag not in spdk_libs
    spdk_libs += flag
  endif
endforeach
spdk_rpath = ':'.join(spdk_dirs)
spdk_link_args = [keep.format(','.join(spdk_libs)),
  run_command(pkg_config, '--libs', '--static', 'spdk_syslibs', env: spdk_search,
    check: true).stdout().split()]
foreach dir : spdk_dirs
  spdk_link_args += '-L' + dir
endforeach
spdk_program_dep = declare_dependency(link_args: spdk_link_args, link_whole: bdev_module,
  dependencies: [gyre_spdk_dep, block_protocol_dep])

gyre_block_spdk = executable('gyre-block-spdk', 'main.c', 'primary.c', 'target.c',
  dependencies: [spdk_program_dep, app_common_dep],
  build_rpath: spdk_rpath, install_rpath: ':'.join([rpath] + spdk_dirs), install: true)
man_pages += 'gyre-block-spdk'
