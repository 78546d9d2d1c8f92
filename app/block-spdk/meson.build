if not spdk_dep.found()
  subdir_done()
endif

# Nothing refers to SPDK's modules. Meson would sort these flags, so they travel as one.
spdk_dirs = []
spdk_libs = []
foreach flag : run_command(pkg_config, '--libs', 'spdk_event', 'spdk_event_bdev',
    'spdk_event_scheduler', 'spdk_bdev_modules', 'spdk_accel_modules', 'spdk_sock_modules',
    'spdk_scheduler_modules', 'spdk_keyring_modules', 'spdk_env_dpdk',
    env: spdk_search, check: true).stdout().split()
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
spdk_program_dep = declare_dependency(link_args: spdk_link_args, link_whole: spdk_modules,
  include_directories: '../../lib/spdk', dependencies: [gyre_spdk_dep, block_dep])

gyre_block_spdk = executable('gyre-block-spdk', 'main.c',
  dependencies: [spdk_program_dep, app_common_dep],
  build_rpath: spdk_rpath, install: true,
  install_rpath: ':'.join([get_option('prefix') / get_option('libdir')] + spdk_dirs))
man_pages += 'gyre-block-spdk'
