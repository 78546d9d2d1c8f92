gyre_doctor = executable('gyre-doctor',
  'check_congestion.c', 'check_devices.c', 'check_resources.c', 'checkup.c', 'collect.c',
  'fabric.c', 'host.c', 'main.c', 'ping.c', 'ping_calls.c', 'ping_path.c', 'ping_step.c',
  'survey.c',
  dependencies: [app_common_dep, subproject('fabric').get_variable('fabric_dep'),
    dependency('glib-2.0', include_type: 'system'), dependency('jansson'),
    dependency('libibverbs'), dependency('libmnl')],
  install_rpath: install_rpath,
  install: true)
man_pages += 'gyre-doctor'
