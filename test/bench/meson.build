foreach path : ['shm', 'tcp']
  executable('floor-' + path, 'floor.c', 'floor-' + path + '.c',
    dependencies: [app_common_dep, perf_parts_dep])
endforeach
executable('call-cost', 'call-cost.c', c_args: cc.get_supported_arguments('-fno-plt'),
  dependencies: app_common_dep)

rig_dep = declare_dependency(
  link_with: static_library('bench-rig', 'rig.c', dependencies: [app_common_dep, perf_parts_dep]),
  dependencies: [app_common_dep, perf_parts_dep])
executable('crowd', 'crowd.c', dependencies: rig_dep)
executable('mixed', 'mixed.c', dependencies: rig_dep)
executable('team', 'team.c', dependencies: rig_dep)
executable('replies', 'replies.c', dependencies: rig_dep)
executable('storm', 'storm.c', dependencies: rig_dep)
executable('call-path', 'call-path.c', include_directories: '../unit/support',
  dependencies: rig_dep, export_dynamic: true)

test('bench-report', find_program('test-report'), suite: 'host')
test('bench-peers', find_program('test-peers'), args: meson.project_build_root(),
  depends: gyre_perf, suite: 'host')
test('bench-steal', find_program('test-steal'), suite: 'host')

if has_proto
  disk_stubs = custom_target(input: 'disk.proto', kwargs: gyre_protoc)
  disk_dep = declare_dependency(sources: disk_stubs[0], dependencies: gyre_proto_dep,
    link_with: static_library('bench-disk', disk_stubs, dependencies: gyre_proto_dep))
  executable('typed-cost', 'typed-cost.c', c_args: cc.get_supported_arguments('-fno-plt'),
    dependencies: [app_common_dep, disk_dep])
  executable('typed-rate', 'typed-rate.c', include_directories: '../unit/support',
    dependencies: [rig_dep, disk_dep], export_dynamic: true)
endif
