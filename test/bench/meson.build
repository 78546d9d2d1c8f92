foreach path : ['shm', 'tcp']
  executable('floor-' + path, 'floor.c', 'floor-' + path + '.c',
    dependencies: [app_common_dep, perf_parts_dep])
endforeach
executable('call-cost', 'call-cost.c', dependencies: app_common_dep)

test('bench-report', find_program('test-report'), suite: 'host')
