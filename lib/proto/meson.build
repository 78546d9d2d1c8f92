# What the Python package shares with libgyre-proto. It does not use protobuf-c.
waiting_sources = files('codes.c', 'mailbox.c')
proto_inc = include_directories('.')

python = import('python').find_installation(modules: 'google.protobuf',
  required: get_option('proto').enabled() or get_option('python').enabled())
protoc = find_program('protoc', native: true,
  required: get_option('proto').enabled() or get_option('python').enabled())
protoc_gen_c = find_program('protoc-gen-c', native: true, required: get_option('proto'))
protobuf_c_dep = dependency('libprotobuf-c', version: '>= 1.4', required: get_option('proto'))
has_proto = python.found() and protoc.found() and protoc_gen_c.found() and protobuf_c_dep.found()

# From the folder of the installed programs to the root, so that they work under a DESTDIR too.
bindir_to_root = ''
foreach part : (get_option('prefix') / get_option('bindir')).split('/')
  bindir_to_root += part == '' ? '' : '../'
endforeach
launcher = files('../launcher.in')
proto_path = '--proto_path=' + meson.project_source_root() / 'include'

if not has_proto
  subdir_done()
endif

proto_decoding_sources = files('decode.c', 'flat.c', 'parcel.c', 'scratch.c')
proto_sources = proto_decoding_sources + waiting_sources + files('arenas.c', 'call.c', 'reader.c',
  'reply.c', 'request.c', 'result.c', 'server.c')
proto_layer = static_library('proto', proto_sources,
  c_args: lib_args + lto_args, pic: true, include_directories: public_inc,
  dependencies: [protobuf_c_dep, threads_dep])
proto_deps = [gyre_dep, protobuf_c_dep, threads_dep]

if get_option('default_library') != 'shared'
  libgyre_proto = static_library('gyre-proto', install: true,
    sources: custom_target('gyre-proto.o', input: proto_layer, output: 'gyre-proto.o',
      command: prelink_command))
endif
if get_option('default_library') != 'static'
  proto_map = meson.current_source_dir() / 'gyre-proto.map'
  libgyre_proto = shared_library('gyre-proto', link_whole: proto_layer, dependencies: proto_deps,
    link_args: ['-Wl,--version-script=' + proto_map] + lto_args, link_depends: proto_map,
    install_rpath: install_rpath,
    version: meson.project_version(), soversion: 0, install: true)
endif

gyre_proto_dep = declare_dependency(link_with: libgyre_proto, dependencies: proto_deps,
  variables: {'proto_path': meson.project_source_root() / 'include'})
meson.override_dependency('gyre-proto', gyre_proto_dep)

pc.generate(name: 'gyre-proto', libraries: ['-L${libdir}', '-lgyre-proto'],
  requires: ['gyre', 'libprotobuf-c'], variables: {'proto_path': '${includedir}'},
  description: 'Typed services from .proto files, on Gyre')

generator_sources = files('gyre_protoc/__init__.py', 'gyre_protoc/messages.py',
  'gyre_protoc/names.py', 'gyre_protoc/plugin.py', 'gyre_protoc/schema.py',
  'gyre_protoc/services.py')
generator_dir = get_option('prefix') / get_option('datadir') / 'gyre'
install_data(generator_sources, install_dir: generator_dir / 'gyre_protoc')

plugin = {'PYTHON': python.full_path(), 'MODULE': 'gyre_protoc.plugin'}
install_data(
  configure_file(input: launcher, output: 'protoc-gen-gyre.installed',
    configuration: plugin + {'PACKAGES': bindir_to_root + generator_dir}),
  rename: 'protoc-gen-gyre', install_dir: get_option('bindir'), install_mode: 'rwxr-xr-x')
protoc_gen_gyre = configure_file(input: launcher, output: 'protoc-gen-gyre',
  configuration: plugin + {'PACKAGES': meson.current_source_dir()})
meson.override_find_program('protoc-gen-gyre', protoc_gen_gyre)

# Usage: custom_target(input: 'NAME.proto', kwargs: gyre_protoc)
gyre_protoc = {
  'output': ['@BASENAME@.gyre.h', '@BASENAME@.gyre.c'],
  'command': [protoc, '--plugin=' + meson.current_build_dir() / 'protoc-gen-gyre', proto_path,
    '--proto_path=@CURRENT_SOURCE_DIR@', '--dependency_out=@DEPFILE@', '--gyre_out=@OUTDIR@',
    '@INPUT@'],
  'depfile': '@BASENAME@.gyre.d',
  'depend_files': generator_sources,
}
