# The manual's whole programs, and what each prints.
foreach name, output : {'group': 'two copies have it\ngot a value'}
  program = executable('example-' + name,
    meson.project_source_root() / 'doc/examples' / name + '.c', dependencies: gyre_dep)
  test('example-' + name, find_program('prints'), args: [program, output], suite: 'host')
endforeach
