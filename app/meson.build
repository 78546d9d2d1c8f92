subdir('hello')
