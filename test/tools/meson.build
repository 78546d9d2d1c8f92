# What holds for every tool. Each has its exit status for a failed write, and a command that prints.
foreach name, command : {
  'perf': ['1', ['--transport', 'shm', '--mode', 'event', '--duration', '0.01', '--timeout', '60']],
  'top': ['1', ['--json']],
  'doctor': ['2', ['collect']],
}
  if is_variable('gyre_' + name)
    test(name + '-closed-fds', find_program('closed-fds'),
      args: [command[0], get_variable('gyre_' + name), command[1]], suite: 'host', timeout: 120)
  endif
endforeach

if is_variable('gyre_top') and is_variable('cutter')
  test('tools-damage', find_program('damage'), args: [gyre_perf, gyre_top, cutter], suite: 'host',
    timeout: 300)
endif

if is_variable('gyre_top') and is_variable('gyre_doctor') and is_variable('gyre_perf')
  test('tools-keys', find_program('keys'), args: [gyre_keygen, gyre_perf, gyre_doctor, gyre_top],
    suite: 'host', timeout: 300)
endif
