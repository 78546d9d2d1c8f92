project('fabric', 'c',
  version: '0.1.0',
  license: 'BSD-3-Clause',
  meson_version: '>= 1.0.0',
  default_options: ['c_std=gnu11', 'buildtype=debugoptimized', 'warning_level=2'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE',
  cc.get_supported_arguments('-Wno-unused-parameter', '-Wshadow', '-Wformat=2', '-Wvla',
    '-Wmissing-prototypes', '-Wstrict-prototypes', '-Wwrite-strings'),
  language: 'c')

glib_dep = dependency('glib-2.0', version: '>= 2.68', include_type: 'system')
jansson_dep = dependency('jansson', version: '>= 2.11')
public_inc = include_directories('include')

sources = files(
  'src/address.c',
  'src/arena.c',
  'src/attribute.c',
  'src/cabling.c',
  'src/changes.c',
  'src/check_addresses.c',
  'src/check_counters.c',
  'src/check_hosts.c',
  'src/check_managers.c',
  'src/check_ports.c',
  'src/check_sharing.c',
  'src/check_speeds.c',
  'src/check_splits.c',
  'src/command.c',
  'src/coverage.c',
  'src/fabric.c',
  'src/findings.c',
  'src/gaps.c',
  'src/join.c',
  'src/markup.c',
  'src/model.c',
  'src/read_cabling.c',
  'src/read_counters.c',
  'src/read_gids.c',
  'src/read_hosts.c',
  'src/read_json.c',
  'src/read_links.c',
  'src/read_netdevs.c',
  'src/read_ports.c',
  'src/read_routing.c',
  'src/read_sysfs.c',
  'src/reader.c',
  'src/routing.c',
  'src/stream.c',
  'src/switches.c',
  'src/text.c',
  'src/transcript.c',
  'src/unwrap.c',
  'src/write_dot.c',
  'src/write_json.c',
  'src/write_text.c')

fabric_lib = static_library('fabric', sources, 'src/scan.c',
  include_directories: public_inc,
  dependencies: [glib_dep, jansson_dep,
    dependency('libibnetdisc'), dependency('libibmad'), dependency('libibumad')])
# Linked whole, a name that the program also defines is an error, not a silent replacement.
fabric_dep = declare_dependency(link_whole: fabric_lib, include_directories: public_inc)

if get_option('tests').allowed()
  subdir('test')
endif
