test('readme', find_program('readme'), suite: 'package')
test('subproject', find_program('subproject'), suite: 'package', is_parallel: false, timeout: 600)
test('static', find_program('static'), suite: 'package', is_parallel: false, timeout: 600)

# That test builds its own. This one is for the compilers' warnings and the linters.
executable('static-host', 'host.c', dependencies: [gyre_dep, dpdk_dep])

if is_variable('hello_server')
  test('hello', find_program('hello'), args: [hello_server, hello_client],
    suite: 'host', is_parallel: false, timeout: 120)
  test('install', find_program('install'), args: meson.project_build_root(),
    suite: 'package', is_parallel: false, timeout: 300)
endif

if is_variable('store_server') and get_option('default_library') != 'static'
  test('install-typed', find_program('typed'), args: meson.project_build_root(),
    suite: 'package', is_parallel: false, timeout: 300)
endif
