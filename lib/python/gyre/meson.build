# Meson 1.0 names a folder under /usr/local that Debian's Python does not search, so Python is asked.
python_install_dir = get_option('python.platlibdir')
if python_install_dir == ''
  python_install_dir = run_command(python, '-c', '''if True:
    import site, sys, sysconfig
    prefix = sys.argv[1]
    print(next((path for path in site.getsitepackages() if path.startswith(prefix + "/lib")),
               sysconfig.get_path("platlib", "posix_prefix", {"platbase": prefix})))''',
    get_option('prefix'), check: true).stdout().strip()
endif
python_install_dir = get_option('prefix') / python_install_dir
package_dir = python_install_dir / 'gyre'

python_core = shared_module('_core', '../core.c', waiting_sources, name_prefix: '',
  name_suffix: 'abi3.so', include_directories: proto_inc, gnu_symbol_visibility: 'hidden',
  dependencies: [gyre_dep, threads_dep, python_dep.partial_dependency(compile_args: true,
    includes: true)],
  install_rpath: install_rpath,
  install: true, install_dir: package_dir)

# The build folder has the whole package too.
python_package = [python_core]
foreach name : ['__init__.py', '_core.pyi', 'channel.py', 'cli.py', 'credentials.py', 'errors.py',
    'py.typed', 'raw.py', 'schema.py']
  python_package += fs.copyfile(name, install: true, install_dir: package_dir)
endforeach

# A generated module imports this one if its file has imported gyre/options.proto.
python_package += custom_target(input: options_proto, output: 'options_pb2.py',
  command: [protoc, proto_path, '--python_out=' + python_packages, 'gyre/options.proto'],
  install: true, install_dir: package_dir)
alias_target('python', python_package)
