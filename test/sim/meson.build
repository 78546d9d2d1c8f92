# What the simulator defines itself, the linker does not take from the library's layers: the clock,
# the control thread, the random bytes, the NUMA nodes, the transports and the monitor. A mutant's
# file wins in the same way.
sim_base = declare_dependency(compile_args: lib_args, dependencies: lib_deps, link_with: layers,
  include_directories: [public_inc, lib_inc, include_directories('.')])

sim_world = static_library('sim-world', 'clock.c', 'loan.c', 'net.c', 'net_conduit.c',
  'net_receive.c',
  'net_remote.c', 'net_send.c', 'nodes.c', 'presence.c', 'process.c', 'sim.c',
  dependencies: sim_base)
sim_storm = static_library('sim-storm', 'faults.c', 'main.c', 'plan.c', 'server.c',
  dependencies: sim_base).extract_all_objects(recursive: false)
sim_scenario = static_library('sim-scenario', 'client.c', 'handler.c', 'methods.c',
  'promises.c', 'reader.c', 'scenario.c', 'writer.c', objects: sim_storm, dependencies: sim_base)

sim = executable('gyre-sim', link_whole: [sim_world, sim_scenario], dependencies: sim_base)
sim_crowd = static_library('sim-crowd', 'crowd.c', 'main.c', dependencies: sim_base)
crowd = executable('gyre-sim-crowd', link_whole: [sim_world, sim_crowd], dependencies: sim_base)
sim_team = static_library('sim-team', 'relay.c', 'team.c', objects: sim_storm,
  dependencies: sim_base)
team = executable('gyre-sim-team', link_whole: [sim_world, sim_team], dependencies: sim_base)

seeds = {'none': '2500', 'thread': '100'}.get(get_option('b_sanitize'), '400')
test('sim', sim, args: ['1', seeds], suite: 'host', timeout: 120)
test('sim-crowd', crowd, args: ['1', get_option('b_sanitize') == 'none' ? '40' : '3'],
  suite: 'host', timeout: 120)
test('sim-team', team, args: ['1', get_option('b_sanitize') == 'none' ? '250' : '30'],
  suite: 'host', timeout: 120)
test('sim-replays', find_program('replays'), args: sim, suite: 'host', timeout: 180)

# Each takes one safeguard out of a copy of one file, and names the promise that must then break.
# It runs the usual scenario, unless it names another.
mutants = {
  'duplicate-check': ['server/server_receive.c',
    ': slot->state == SERVER_SLOT_OPEN;', ': slot->state != SERVER_SLOT_WAITING;',
    'at most once'],
  'revocation': ['client/call.c',
    'if (call->hold.count == 0) {', 'if (call->hold.count == 0 || call->history.exposed) {',
    'buffers come back clean'],
  'landing-wait': ['client/client_receive.c',
    'if (bulk && call->landing > 0) {', 'if (false) {', 'the protocol'],
  'epoch-check': ['server/responder.c',
    'proof->epoch <= (*session)->epoch', 'false', 'the newest link wins'],
  'requeue-wait': ['client/call.c',
    'if (call->hold.count > 0) {', 'if (false) {', 'one link at a time'],
  'lateness-check': ['server/server_receive.c',
    'return times->start_by <= (int64_t)now ||', 'return times->deadline <= now ||', 'no late start'],
  'doubt': ['client/fences.c',
    'if (oldest == NEVER)', 'if (true)', 'fences'],
  'identity-check': ['client/identity.c',
    'if (other->answered.count > 0)', 'if (false)', 'one server'],
  'clearing': ['server/handler.c',
    '&& !request->method->fills_reply)', '&& false)', 'no leak'],
  'room-clearing': ['server/room.c',
    'if (usable && !request->method->fills_reply)', 'if (false)', 'no leak'],
  'position-check': ['client/reader_link.c',
    'if (header->position != reader->position)', 'if (false)', 'in order and once'],
  'new-directory': ['client/directory.c',
    '->incarnation == session->run.incarnation', '->incarnation && session', 'names'],
  'reclaiming': ['server/progress.c', 'if (stalled > 0)', 'if (false)', 'progress', sim_crowd],
  'allowance': ['server/admission.c',
    'return slot->lane_tier == TIER_LARGE &&', 'return false &&', 'overload', sim_crowd],
  'forecast': ['server/forecast.c',
    'progress->overloaded_until = until;', '(void)progress;', 'overload', sim_crowd],
  'retry-rule': ['../group/order.c', '(has_run && !may_run', '(has_run = false) || (false && !may_run', 'at most once',
    sim_team],
  'loser-wait': ['../group/order.c', 'if (may_deliver && !holds_callers_memory(order))',
    'if (may_deliver)', 'buffers come back clean', sim_team],
  'child-cancel': ['children.c',
    'if (handle_is_cancelled(call->parent))', 'if (false)', 'children', sim_team],
  'child-class': ['server/server_receive.c',
    'MAX(method->class_id, context->class_min)', 'method->class_id', 'no deadlock', sim_team],
  'hold': ['server/reply.c',
    'if (!(request->traits.extras & EXTRA_HELD) ||', 'if (true ||', 'held buffers', sim_team],
}
# Optimising the whole library again for each mutant would take longer than catching it.
mutant_link_args = lto_args.length() > 0 and not get_option('b_lto') ? ['-fno-lto'] : []
# The mutants test the simulator's checks, to which a sanitizer adds only minutes.
foreach name, mutant : get_option('b_sanitize') == 'none' ? mutants : {}
  source = custom_target(input: meson.project_source_root() / 'lib/rpc' / mutant[0],
    output: 'without-@0@.c'.format(name), capture: true,
    command: [find_program('mutate'), '@INPUT@', mutant[1], mutant[2]])
  program = executable('sim-without-' + name, source, link_args: mutant_link_args,
    link_whole: [sim_world, mutant.get(4, sim_scenario)], dependencies: sim_base)
  test('sim-without-' + name, find_program('catches'), args: [program, mutant[3]],
    suite: 'host', timeout: 180)
endforeach
