pastes = meson.project_source_root() / 'subprojects/fabric/test/pastes'

test('doctor-files', find_program('test-files'), args: [gyre_doctor, pastes],
  suite: 'host', timeout: 120)
test('doctor-host', find_program('test-host'), args: gyre_doctor, suite: 'host', timeout: 120)
test('doctor-ports', find_program('test-ports'), args: gyre_doctor, suite: 'host', timeout: 120)
# The scan has one thread; the only other is the simulator's, which TSan cannot follow.
if get_option('b_sanitize') != 'thread'
  test('doctor-scan', find_program('test-scan'), args: gyre_doctor, suite: 'host', timeout: 120)
endif
test('doctor-ping', find_program('test-ping'), args: [gyre_doctor, hello_server],
  suite: 'host', is_parallel: false, timeout: 300)
if is_variable('forbid')
  test('doctor-seccomp', find_program('test-seccomp'), args: [gyre_doctor, forbid], suite: 'host')
endif
test('doctor-gigapages', find_program('test-gigapages'), args: gyre_doctor, kwargs: lab_test)
# This starts many processes, of which each takes a second under ThreadSanitizer.
if get_option('b_sanitize') != 'thread'
  test('doctor-ping-names', find_program('test-ping-names'),
    args: [gyre_doctor, executable('picky', 'picky.c', dependencies: gyre_dep)],
    suite: 'host', is_parallel: false, timeout: 300)
endif
