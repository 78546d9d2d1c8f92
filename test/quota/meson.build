quota_probe = executable('quota-probe', 'probe.c', dependencies: [gyre_dep, support_dep])

test('quota-trees', find_program('trees'), args: quota_probe, suite: 'host')
# This starts many processes, of which each takes a second under ThreadSanitizer.
if get_option('b_sanitize') != 'thread'
  test('quota-cgroup', find_program('cgroup'), args: [quota_probe, gyre_perf, gyre_doctor],
    suite: 'host', is_parallel: false, timeout: 120)
endif
