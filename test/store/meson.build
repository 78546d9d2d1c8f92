if not is_variable('store_server')
  subdir_done()
endif

store_load = executable('load', 'load.c', dependencies: store_dep)
store_mute = executable('mute', 'mute.c', dependencies: store_dep)
test('store-kills', find_program('kills'), args: [build_root, '4', '300000'],
  depends: [store_server, store_load], suite: 'host', is_parallel: false, timeout: 180)
if can_run_python
  test('store-clients', find_program('clients'), args: [build_root, python.full_path()],
    env: python_env, depends: [store_server, store_mute, python_package], suite: 'host',
    timeout: 180)
endif
