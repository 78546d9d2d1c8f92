executable('rdma-host', 'rdma-host.c', dependencies: gyre_dep)
executable('capture', 'capture.c', dependencies: gyre_dep)

# The scripts end by themselves, with better words than a timeout of Meson's would have.
lab_test = { 'suite': 'lab', 'is_parallel': false, 'timeout': 0, 'verbose': true }
build_root = meson.project_build_root()

test('boot', find_program('boot'), kwargs: lab_test)
test('conformance-rdma', find_program('conformance'), args: build_root, kwargs: lab_test)
foreach kind : ['single', 'pair']
  test(kind, find_program('run'), args: [build_root, kind], kwargs: lab_test)
endforeach
