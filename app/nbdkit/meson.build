nbdkit_dep = dependency('nbdkit', version: '>= 1.30', required: false)
if not nbdkit_dep.found() or not is_variable('block_dep')
  subdir_done()
endif

plugin_dir = get_option('nbdkit_plugindir')
if plugin_dir == ''
  plugin_dir = get_option('libdir') / 'nbdkit/plugins'
endif

# The EAL has a thread that cannot be stopped, so its code must stay when nbdkit unloads plugins.
nbdkit_plugin = shared_module('nbdkit-gyre-plugin', 'client.c', 'plugin.c',
  name_prefix: '',
  gnu_symbol_visibility: 'hidden',
  c_args: '-DGYRE_VERSION="@0@"'.format(meson.project_version()),
  link_args: '-Wl,-z,nodelete',
  dependencies: [block_dep, app_common_dep, nbdkit_dep],
  install_rpath: install_rpath,
  install: true, install_dir: plugin_dir)
man_pages += 'nbdkit-gyre-plugin'
