# The RDMA transport's own tests. They need a device, so the cases of test/lab run them.

verbs_shim = shared_library('verbs-shim', 'shim/cm.c', 'shim/device.c', 'shim/domains.c',
  'shim/events.c', 'shim/late.c', 'shim/profiles.c', 'shim/queues.c', 'shim/windows.c',
  dependencies: [verbs_deps, threads_dep, cc.find_library('dl', required: false)])

# The shim comes ahead of Gyre and verbs in the search order, and so gets their calls.
executable('verbs',
  'main.c', 'rig.c', 'conduit.c', 'distant.c', 'faults.c', 'fences.c', 'keys.c', 'payloads.c',
  'provider.c', 'queues.c', lookup_tests,
  link_with: verbs_shim, dependencies: [fixture_dep, verbs_deps], export_dynamic: true)
