if get_option('default_library') != 'static'
  test('abi', find_program('check'), suite: 'package',
    args: [libgyre, meson.project_source_root() / 'include', files('libgyre.abi')])
  if has_proto
    test('proto-abi', find_program('check'), suite: 'package',
      args: [libgyre_proto, meson.project_source_root() / 'include', files('libgyre-proto.abi')])
  endif
  if spdk_dep.found()
    test('spdk-abi', find_program('check'), suite: 'package',
      args: [libgyre_spdk, meson.project_source_root() / 'include', files('libgyre-spdk.abi')])
  endif
endif
test('abi-catches', find_program('catches'), suite: 'package', timeout: 120)
