gyre_doctor = executable('gyre-doctor',
  'check_congestion.c', 'check_devices.c', 'check_resources.c', 'checkup.c', 'collect.c',
  'fabric.c', 'main.c', 'ping.c', 'ping_calls.c', 'ping_path.c', 'survey.c',
  dependencies: [gyre_dep, threads_dep, subproject('fabric').get_variable('fabric_dep'),
    dependency('glib-2.0', include_type: 'system'), dependency('jansson'),
    dependency('libibverbs'), dependency('libmnl')],
  install_rpath: get_option('prefix') / get_option('libdir'),
  install: true)

scdoc = find_program('scdoc', required: false, native: true)
if scdoc.found()
  custom_target('gyre-doctor.1',
    input: meson.project_source_root() / 'doc/man/gyre-doctor.1.scd',
    output: 'gyre-doctor.1',
    command: scdoc, feed: true, capture: true,
    install: true, install_dir: get_option('mandir') / 'man1')
endif
