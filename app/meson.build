subdir('hello')
subdir('common')
subdir('perf')
