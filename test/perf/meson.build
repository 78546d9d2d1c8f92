test('perf-parts',
  executable('parts', 'parts.c', dependencies: [app_common_dep, perf_parts_dep, dependency('cunit')]),
  suite: 'host')

relay = executable('relay', 'relay.c', dependencies: [gyre_dep, perf_parts_dep])

foreach name : ['refusals', 'figures', 'rounds', 'verify', 'lifetime', 'rails']
  test('perf-' + name, find_program(name), args: meson.project_build_root(),
    depends: [gyre_perf, relay], suite: 'host', is_parallel: name in ['refusals', 'verify', 'rails'],
    timeout: 300)
endforeach

if is_variable('gyre_top')
  test('perf-mix', find_program('mix'), args: meson.project_build_root(),
    depends: [gyre_perf, gyre_top], suite: 'host', timeout: 300)
endif
