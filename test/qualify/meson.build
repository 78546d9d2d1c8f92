if is_variable('gyre_perf') and is_variable('gyre_doctor')
  test('qualify', find_program('test-qualify'), args: meson.project_build_root(),
    depends: [gyre_perf, gyre_doctor], suite: 'host', timeout: 300)
endif
test('qualify-survey', find_program('test-survey'), suite: 'host')
