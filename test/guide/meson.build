# The manual's whole programs, and what each prints.
outputs = {
  'any_size': ['note: 100 bytes in 1 piece(s), ending in x',
    'film: 1000000 bytes in 8 piece(s), ending in x'],
  'chain': ['node 0 has 300000 bytes of trace c0ffee', 'node 1 has 300000 bytes of trace c0ffee',
    'node 2 has 300000 bytes of trace c0ffee', 'node 3 has 300000 bytes of trace c0ffee',
    'status 0'],
  'deferred': ['ring', 'too late'],
  'fence': ['stored 1', 'stored 2'],
  'fetch': ['written in place', 'the volume has 1048576 bytes'],
  'group': ['two copies have it', 'got a value'],
  'lend': ['524288 bytes from the cache', '0 pins are left'],
  'quorum': ['two copies have it', 'all three have it', 'status 0'],
  'service': ['this server wants a trace id', 'compacted', '1 failed'],
  'stream': ['key-0', 'key-10000', '20000 keys: that is all'],
}
foreach name, lines : outputs
  program = executable('example-' + name,
    meson.project_source_root() / 'doc/examples' / name + '.c', dependencies: [gyre_dep, threads_dep])
  test('example-' + name, find_program('prints'), args: [program, lines], suite: 'host')
endforeach

# The test `guide` builds its own. These are for the compilers' warnings and the linters.
store_sources = meson.project_source_root() / 'doc/examples/store'
guide_files = files('../../doc/guide.md', store_sources / 'store.h', store_sources / 'objects.h',
  store_sources / 'command.h')
foreach name : ['memstore', 'client', 'failures', 'upload', 'inplace', 'filestore', 'replicated']
  executable('guide-' + name, store_sources / name + '.c', dependencies: [gyre_dep, threads_dep])
  guide_files += files(store_sources / name + '.c')
endforeach

pages = {}
if get_option('default_library') != 'static'
  if is_variable('gyre_keygen')
    pages += {'guide': guide_files}
  endif
  if is_variable('gyre_call')
    pages += {'readme-hello': files('../../README.md', '../../app/greeter/greeter.proto',
      '../../app/greeter/server.c', '../../app/greeter/client.c')}
  endif
endif
foreach name, page : pages
  test(name, find_program('installed'), args: [meson.project_build_root(), page],
    suite: 'package', is_parallel: false, timeout: 300)
endforeach
