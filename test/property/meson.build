forger = static_library('forger', 'forger.c', include_directories: '../unit/support',
  dependencies: internals_dep)

# What the fuzzer of test/fuzz shares with the properties.
script_dep = declare_dependency(include_directories: '.', dependencies: fixture_dep,
  link_whole: [forger,
    static_library('script', 'pieces.c', 'script.c', 'sockets.c', dependencies: unit_deps,
      include_directories: '../unit/support')])

properties = static_library('properties',
  'damage.c', 'forgery.c', 'leaks.c', 'main.c', 'rings.c', 'shapes.c', 'trial.c', 'verbs.c',
  include_directories: '../unit/support', dependencies: unit_deps)
property_program = {
  'link_whole': properties, 'dependencies': [script_dep, verbs_deps], 'export_dynamic': true,
}
property = executable('property', kwargs: property_program)

# RDMA is a case of test/lab.
foreach transport, address : {'shm': 'shm://gyre-test', 'tcp': 'tcp://127.0.0.1:0'}
  test('property-' + transport, property, args: address, suite: 'host', timeout: 180)
endforeach

test('property-tcp-sealed', property, env: {'GYRE_TEST_SEAL': '3'}, suite: 'host', timeout: 180,
  args: ['tcp://127.0.0.1:0', 'shapes', 'leaks', 'a_bit_may_flip_in_any_frame'])

# For a copy of the library, in which the sources that are given win over the layers' own objects.
# A program that links it ahead of the fixture gets it in place of the library.
library_variant = {
  'link_args': ['-fno-lto', '-Wl,--allow-multiple-definition', '-Wl,--version-script=' + gyre_map],
  'include_directories': [public_inc, lib_inc],
  'dependencies': lib_deps,
  'override_options': ['b_lundef=false'],
}

if get_option('b_sanitize') != 'none'
  subdir_done()
endif

# Each puts a fault into a copy of one file, and names the test and the words that must show it.
mutants = {
  # The last 1 to 7 bytes of a body in many pieces are taken for padding.
  'lost-tail': ['transport/tcp/input.c', 'if (length == body_left) {',
    'if (left - length < 8) { stream->placed += body_left - length; body_left = length;',
    'reads_and_writes_may_stop_at_any_byte', 'wrong bytes'],
  # DATA with too long a head has its body dropped, and yet counts as received.
  'long-data-head': ['rpc/server/server_receive.c', 'if (header && !request)',
    'header = (const void *)frame->head; request = request_of(session, header); ' +
    '((struct frame *)frame)->placed = frame->body_len; if (!request)',
    'forgery', 'bytes that were not sent'],
}
foreach name, mutant : mutants
  source = custom_target(input: meson.project_source_root() / 'lib' / mutant[0],
    output: 'with-@0@.c'.format(name), capture: true,
    command: [find_program('../sim/mutate'), '@INPUT@', mutant[1], mutant[2]])
  library = shared_library('gyre-with-' + name, source, c_args: lib_args, link_whole: layers,
    kwargs: library_variant)
  program = executable('property-with-' + name, link_with: library, kwargs: property_program)
  test('property-with-' + name, find_program('catches'), args: [program, mutant[3], mutant[4]],
    suite: 'host', timeout: 180)
endforeach
