gyre_keygen = executable('gyre-keygen', 'main.c', dependencies: app_common_dep,
  install_rpath: install_rpath,
  install: true)
man_pages += 'gyre-keygen'
