store_glib_dep = dependency('glib-2.0', version: '>= 2.68', include_type: 'system', required: false)
if has_proto and store_glib_dep.found()
  store_stubs = custom_target(input: 'store.proto', kwargs: gyre_protoc)
  store_dep = declare_dependency(sources: store_stubs[0], include_directories: '.',
    link_with: static_library('store-stubs', store_stubs, dependencies: gyre_proto_dep),
    dependencies: gyre_proto_dep)
  store_server = executable('store-server', 'objects.c', 'server.c',
    dependencies: [store_dep, store_glib_dep])
endif
