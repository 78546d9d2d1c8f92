gyre_doctor = executable('gyre-doctor',
  'check_congestion.c', 'check_cores.c', 'check_counters.c', 'check_devices.c',
  'check_io_uring.c', 'check_link.c', 'check_memory.c', 'check_subnets.c', 'check_verbs.c',
  'checkup.c', 'collect.c', 'fabric.c', 'host.c', 'main.c', 'netlink.c', 'ping.c', 'ping_calls.c',
  'ping_causes.c', 'ping_link.c', 'ping_path.c', 'ping_step.c', 'survey.c', 'survey_files.c',
  'survey_netdevs.c', 'survey_ports.c', 'survey_routes.c',
  dependencies: [app_common_dep, subproject('fabric').get_variable('fabric_dep'),
    dependency('glib-2.0', include_type: 'system'), dependency('jansson'),
    dependency('libibverbs'), dependency('libmnl')],
  install_rpath: install_rpath,
  install: true)
man_pages += 'gyre-doctor'
