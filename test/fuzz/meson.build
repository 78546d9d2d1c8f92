# libFuzzer comes with clang. It steers by lib/rpc, which is compiled again to show its coverage.
if cc.get_id() == 'clang' and get_option('b_sanitize') != 'thread'
  fuzz = executable('gyre-fuzz', 'forge.c', 'fuzz.c', 'peers.c', rpc_sources,
    c_args: '-fsanitize=fuzzer-no-link', link_args: '-fsanitize=fuzzer',
    link_whole: sim_world, dependencies: sim_base)
  test('fuzz', fuzz, suite: 'fuzz', timeout: 120,
    args: ['-seed=1', '-max_total_time=10', '-max_len=512', '-len_control=0', '-entropic=0'])
endif
