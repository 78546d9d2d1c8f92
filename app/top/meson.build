http_dep = dependency('libmicrohttpd', include_type: 'system', required: false)
curses_dep = dependency('ncursesw', include_type: 'system', required: false)
if not http_dep.found() or not curses_dep.found()
  subdir_done()
endif

gyre_top = executable('gyre-top',
  'exporter.c', 'figures.c', 'help.c', 'identities.c', 'lines.c', 'main.c', 'metrics.c', 'page.c',
  'print.c', 'process.c', 'process_command.c', 'process_follow.c', 'process_list.c', 'screen.c',
  'screen_keys.c', 'screen_layout.c', 'sections.c', 'sockets.c', 'table.c', 'terminal.c',
  'warnings.c',
  dependencies: [app_common_dep, dependency('glib-2.0', include_type: 'system'),
    dependency('jansson'), http_dep, curses_dep],
  install_rpath: install_rpath,
  install: true)
man_pages += 'gyre-top'
