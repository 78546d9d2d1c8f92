http_dep = dependency('libmicrohttpd', include_type: 'system', required: false)
curses_dep = dependency('ncursesw', include_type: 'system', required: false)
if not http_dep.found() or not curses_dep.found()
  subdir_done()
endif

gyre_top = executable('gyre-top',
  'exporter.c', 'figures.c', 'main.c', 'metrics.c', 'page.c', 'process_command.c',
  'process_find.c', 'screen.c', 'table.c', 'warnings.c',
  dependencies: [app_common_dep, dependency('glib-2.0', include_type: 'system'),
    dependency('jansson'), http_dep, curses_dep],
  install_rpath: install_rpath,
  install: true)
man_pages += 'gyre-top'
