# Its code is the module cli of the Python package.
if not has_python
  subdir_done()
endif

tool = {'PYTHON': python.full_path(), 'MODULE': 'gyre.cli'}
install_data(
  configure_file(input: launcher, output: 'gyre-call.installed',
    configuration: tool + {'PACKAGES': bindir_to_root + python_install_dir}),
  rename: 'gyre-call', install_dir: get_option('bindir'), install_mode: 'rwxr-xr-x')
gyre_call = configure_file(input: launcher, output: 'gyre-call',
  configuration: tool + {'PACKAGES': python_packages})
man_pages += 'gyre-call'
