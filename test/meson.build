if is_variable('gyre_doctor')
  subdir('doctor')
endif
subdir('lab')
subdir('package')
subdir('soak')
if is_variable('gyre_perf')
  subdir('bench')
  subdir('perf')
endif
subdir('unit')
subdir('sim')
subdir('fuzz')
subdir('verbs')
