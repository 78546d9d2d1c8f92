gyre_keygen = executable('gyre-keygen', 'main.c', dependencies: app_common_dep,
  install_rpath: get_option('prefix') / get_option('libdir'),
  install: true)
man_pages += 'gyre-keygen'
