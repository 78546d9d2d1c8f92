if get_option('default_library') != 'static'
  test('abi', find_program('check'), suite: 'package',
    args: [libgyre, meson.project_source_root() / 'include', files('libgyre.abi')])
endif
test('abi-catches', find_program('catches'), suite: 'package', timeout: 120)
