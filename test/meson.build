subdir('lab')
subdir('package')
subdir('soak')
