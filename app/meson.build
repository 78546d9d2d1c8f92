subdir('hello')
subdir('common')
subdir('perf')
subdir('doctor')
