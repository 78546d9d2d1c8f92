# Each tool that is built adds its own.
man_pages = has_proto ? ['protoc-gen-gyre'] : []

subdir('hello')
subdir('greeter')
subdir('store')
subdir('call')
subdir('common')
subdir('keygen')
subdir('perf')
subdir('doctor')
subdir('top')
subdir('block')
subdir('nbdkit')
subdir('block-spdk')

scdoc = find_program('scdoc', required: false, native: true)
foreach page : scdoc.found() ? man_pages : []
  custom_target(input: meson.project_source_root() / 'doc/man' / page + '.1.scd',
    output: page + '.1',
    command: scdoc, feed: true, capture: true,
    install: true, install_dir: get_option('mandir') / 'man1')
endforeach
