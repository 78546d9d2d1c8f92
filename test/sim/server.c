/* SPDX-License-Identifier: BSD-3-Clause */

/* The servers' application: their lives, shards and sessions. */
#include "server.h"

#include <stdio.h>

#define PLACES 3U /* of which 0 allows no sign */

const uint8_t *const shared_key = (const uint8_t *)"the key that both sides are given";

/* The main ones come first. A rival has one life. */
static struct post posts[SITES * PATHS_MAX];
static unsigned post_count;
static unsigned generation;
static LIST_HEAD(, guest) guests;

static int on_open(struct gyre_session *session, const void *greeting, size_t length, void *arg)
{
	struct instance *instance = arg;
	struct caller *caller;

	judge_callback();
	check(length == sizeof(caller), "right bytes", "a greeting has %zu bytes", length);
	memcpy(&caller, greeting, length);
	if (run.plan.faults[FAULT_EVICT] && !run.calm && one_in(8)) {
		caller->turned_down |= !caller->was_up;
		return -EPERM;
	}

	struct guest *guest = sim_alloc(sizeof(*guest));

	guest->caller = caller;
	guest->session = session;
	guest->instance = instance;
	guest->worker =
		(unsigned)(worker_of(gyre_session_reactor(session)) - instance->process->workers);
	LIST_INSERT_HEAD(&guests, guest, entry);
	gyre_session_set_user(session, guest);
	trace("a session opens for %s", guest->caller->process->name);
	return 0;
}

static void on_close(struct gyre_session *session, int error, void *arg)
{
	struct guest *guest = gyre_session_user(session);

	trace("a session of %s closes: error %d", guest->caller->process->name, error);
	judge_callback();
	check(guest->requests == 0 && guest->streams == 0 && guest->hooked == 0, "all comes back",
	      "a session closed with %u requests, %u streams and %u hooks to run", guest->requests,
	      guest->streams, guest->hooked);
	/* At a full server, a session without a link makes way. */
	guest->caller->may_lose_session |=
		error == -ECONNABORTED && run.plan.server.max_sessions == CALLERS_MAX;
	LIST_REMOVE(guest, entry);
}

static void check_shard(struct worker *worker)
{
	struct instance *instance = worker->process->owner;
	const struct gyre_server_opts *opts = &run.plan.server;
	unsigned held = instance->held[worker - worker->process->workers];
	unsigned *homebound = &instance->homebound[worker - worker->process->workers];
	struct gyre_shard_stats stats;

	if (inbox_empty(&worker->reactor->shared.inbox))
		*homebound = 0;
	if (!instance->server ||
	    gyre_shard_stats(instance->server, worker->reactor, &stats, sizeof(stats)) != 0)
		return;
	check(stats.held >= held && stats.held <= held + *homebound &&
		      stats.held + stats.kept <= stats.requests &&
		      stats.requests <= run.plan.classes * opts->max_requests &&
		      stats.sessions <= 2 * opts->max_sessions &&
		      stats.waiting <= opts->max_sessions * (opts->depth + 1) &&
		      stats.held_bytes <= (stats.requests > 0 ? run.plan.pool_bytes : 0),
	      "bounded",
	      "handlers hold %u requests, and the shard counts %u sessions, %u requests, %u held, "
	      "%u kept, %u waiting and %" PRIu64 " bytes",
	      held, stats.sessions, stats.requests, stats.held, stats.kept, stats.waiting,
	      stats.held_bytes);
	/* Each stream has 2 KiB of its own. */
	check(stats.streams <= opts->max_streams &&
		      stats.stream_bytes <= (stats.streams > 0 ? opts->stream_bytes : 0) +
						    stats.streams * UINT64_C(2048),
	      "bounded", "%u streams have %" PRIu64 " bytes", stats.streams, stats.stream_bytes);
}

static void exit_process(struct timer *timer)
{
	process_end(container_of(timer, struct instance, exit)->process, 0);
}

/* As an application would that waits for a lock which each life holds until it exits. */
static void vouch_if_alone(struct timer *timer)
{
	struct instance *instance = container_of(timer, struct instance, lock);
	const struct instance *earlier = instance->predecessor;

	if (!instance->server)
		return;
	while (earlier && !earlier->process->gyre)
		earlier = earlier->predecessor;
	if (earlier) {
		sim_after(timer, some_time() + sim.now / 8);
		return;
	}
	trace("%s vouches", instance->process->name);
	gyre_server_vouch(instance->server);
}

static struct instance *instance_start(struct post *post)
{
	struct instance *instance = sim_alloc(sizeof(*instance));
	struct gyre_server_opts opts = run.plan.server;
	char name[16];

	instance->post = post;
	timer_init(&instance->exit, exit_process);
	opts.on_open = on_open;
	opts.on_close = on_close;
	opts.arg = instance;

	snprintf(name, sizeof(name), "server%u", generation++);
	instance->process = process_start(name, run.plan.shards, run.plan.pool_bytes,
					  run.plan.eager_bytes[TO_CLIENT]);
	instance->process->owner = instance;
	instance->process->after_turn = check_shard;
	if (run.plan.succession != SUCCESSION_SEEN)
		instance->process->place = chance_below(PLACES);
	methods_declare(instance, &opts);
	process_enter(instance->process);
	trace("the server starts at post %u, site %u and place %" PRIu64, post->number, post->site,
	      instance->process->place);
	must(gyre_server_create(instance->process->gyre, &opts, &instance->server));
	for (unsigned i = 0; i < run.plan.shards; i++)
		must(gyre_server_join(instance->server, instance->process->workers[i].reactor,
				      NULL));
	for (unsigned i = 0; i < net.path_count; i++) {
		if (run.plan.posts == 1 || i == post->number)
			net_listen_at(instance->server, i, post->site);
	}
	return instance;
}

static void begin_life(struct timer *timer)
{
	struct post *post = container_of(timer, struct post, successor);
	struct instance *instance = instance_start(post);

	instance->predecessor = post->latest;
	post->latest = instance;
	timer_init(&instance->lock, vouch_if_alone);
	if (run.plan.succession == SUCCESSION_VOUCHED)
		vouch_if_alone(&instance->lock);
}

void server_start(void)
{
	generation = 0;
	post_count = run.plan.posts * (run.plan.faults[FAULT_RIVAL] ? SITES : 1);
	for (unsigned i = 0; i < post_count; i++) {
		posts[i] =
			(struct post){ .number = i % run.plan.posts, .site = i / run.plan.posts };
		timer_init(&posts[i].successor, begin_life);
		begin_life(&posts[i].successor);
	}
}

/* The latest life of any server but a rival. */
static struct instance *pick_latest(void)
{
	return posts[chance_below(run.plan.posts)].latest;
}

static void closed(int error, void *arg)
{
	struct instance *instance = arg;

	trace("the server has closed: error %d", error);
	check(error == 0 || !run.plan.gentle, "a clean drain fails no call", "it ran out of time");
	if (!instance->exiting)
		sim_after(&instance->exit, 0);
}

static void end_life(struct instance *instance, uint64_t drain_ns)
{
	struct gyre_server *server = instance->server;

	trace("the server closes within %.6f s", (double)drain_ns / GYRE_SEC);
	instance->server = NULL;
	/* Draining the reactors drains their shards too. */
	instance->exiting = one_in(3);
	if (instance->exiting)
		process_end(instance->process, drain_ns);
	process_enter(instance->process);
	must(gyre_server_close(server, drain_ns, closed, instance));
}

struct process *server_restart(uint64_t drain_ns, bool crash)
{
	struct instance *latest = pick_latest();

	if (!latest->server)
		return NULL;
	if (crash)
		net_crash(latest->process);
	run.sessions_lost |= !run.plan.gentle;
	end_life(latest, drain_ns);
	sim_after(&latest->post->successor, one_in(2) ? 0 : some_time());
	return latest->process;
}

void server_stop(void)
{
	for (unsigned i = 0; i < post_count; i++)
		end_life(posts[i].latest, PATIENT_NS);
}

struct absence {
	struct instance *instance;
	unsigned worker;
	bool hasty;
	struct timer over;
};

static void rejoin(struct timer *timer)
{
	struct absence *absence = container_of(timer, struct absence, over);
	struct instance *instance = absence->instance;

	if (!instance->server)
		return;
	process_enter(instance->process);

	int error = gyre_server_join(instance->server,
				     instance->process->workers[absence->worker].reactor, NULL);

	trace("worker %u joins: error %d", absence->worker, error);
	/* A shard whose time ran out stays until its handlers have answered. */
	if (error == -EEXIST && absence->hasty) {
		sim_after(timer, some_time());
		return;
	}
	must(error);
	instance->leaving[absence->worker] = false;
}

static void left(int error, void *arg)
{
	struct absence *absence = arg;

	judge_callback();
	check(error == 0 || absence->hasty || !absence->instance->server, "progress",
	      "a shard ran out of time");
	sim_after(&absence->over, some_time());
}

/*
 * A shard joins again only when it has drained, and so when the children that hold its buffers have
 * ended. Their chain may lead back to the same server, which therefore keeps one shard.
 */
static bool may_lose_shard(const struct instance *instance)
{
	unsigned serving = 0;

	for (unsigned i = 0; i < run.plan.shards; i++)
		serving += !instance->leaving[i];
	return serving > 1 || run.plan.posts == 1 || run.plan.odds[FEATURE_CHAIN] == 0;
}

void server_cycle_shard(uint64_t drain_ns)
{
	struct instance *latest = pick_latest();
	unsigned worker = chance_below(run.plan.shards);

	if (!latest->server || latest->leaving[worker] || !may_lose_shard(latest))
		return;

	struct absence *absence = sim_alloc(sizeof(*absence));

	*absence = (struct absence){ .instance = latest,
				     .worker = worker,
				     .hasty = drain_ns < PATIENT_NS };
	timer_init(&absence->over, rejoin);
	latest->leaving[worker] = true;
	run.sessions_lost |= !run.plan.gentle;
	process_enter(latest->process);
	trace("worker %u leaves within %.6f s", worker, (double)drain_ns / GYRE_SEC);
	must(gyre_server_leave(latest->server, latest->process->workers[worker].reactor, drain_ns,
			       left, absence));
}

void server_evict_one(void)
{
	struct guest *guest = LIST_FIRST(&guests);

	while (guest && LIST_NEXT(guest, entry) && one_in(2))
		guest = LIST_NEXT(guest, entry);
	if (!guest)
		return;
	worker_enter(&guest->instance->process->workers[guest->worker]);
	trace("a session of %s is evicted", guest->caller->process->name);
	guest->caller->may_lose_session = true;
	must(submit(gyre_session_evict(guest->session)));
}

void server_rotate_key(void)
{
	struct instance *latest = pick_latest();
	const uint8_t *other = pattern(chance_below(UINT16_MAX));
	bool first = one_in(2);

	if (!latest->server)
		return;
	process_enter(latest->process);
	gyre_server_set_keys(latest->server, first ? shared_key : other,
			     first ? other : shared_key);
}

/* A shard that is leaving may have missed a goodbye, and then waits for the session timeout. */
static bool has_requests(const struct instance *latest)
{
	for (unsigned i = 0; i < run.plan.shards && latest->server; i++) {
		struct worker *worker = &latest->process->workers[i];
		struct gyre_shard_stats stats;

		worker_enter(worker);
		if (!latest->leaving[i] &&
		    gyre_shard_stats(latest->server, worker->reactor, &stats, sizeof(stats)) == 0 &&
		    stats.requests + stats.waiting + stats.streams > 0)
			return true;
	}
	return false;
}

bool server_has_requests(void)
{
	for (unsigned i = 0; i < run.plan.posts; i++) {
		if (has_requests(posts[i].latest))
			return true;
	}
	return false;
}

bool server_has_sessions(void)
{
	return !LIST_EMPTY(&guests);
}

bool server_is_whole(void)
{
	for (unsigned i = 0; i < post_count; i++) {
		const struct instance *latest = posts[i].latest;

		if (!latest->server || memchr(latest->leaving, true, sizeof(latest->leaving)))
			return false;
	}
	return true;
}
