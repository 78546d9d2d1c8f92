# A project that embeds Gyre gets no Python package, unless it asks for one.
python_option = get_option('python').disable_auto_if(meson.is_subproject()).require(
  get_option('default_library') != 'static', error_message: 'it needs the shared library')
has_python = python_option.allowed() and python.found() and protoc.found()
if has_python
  python_dep = python.dependency(version: '>= 3.11', include_type: 'system',
    required: python_option)
  has_python = python_dep.found()
endif
if has_python
  python_packages = meson.current_build_dir()
  python_env = {'PYTHONPATH': python_packages}
  subdir('gyre')
endif

# An interpreter cannot load a sanitized module, unless it is sanitized itself.
can_run_python = has_python and get_option('b_sanitize') == 'none'
