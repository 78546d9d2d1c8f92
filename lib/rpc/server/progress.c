/* SPDX-License-Identifier: BSD-3-Clause */

/* The shard's tick, and each watched session's pace. */
#include "rpc/server/limits.h"

/* Ticks for which a request waits for its client until the session is watched, and is slow. */
#define WATCH_TICKS 2U
#define LAG_TICKS   8U
#define LAG_NS      (LAG_TICKS * PROGRESS_TICK_NS)
/* A session that has not lagged for this long gets a new trial. */
#define SLOW_NS (2 * GYRE_SEC)

/*
 * While calls wait for room, a client that has been quiet for PING_TICKS is pinged. It is stalled
 * after ANSWER_TICKS and two round trips more; on a congested path, after CONGESTED_TICKS in all.
 */
#define PING_TICKS      6U
#define ANSWER_TICKS    16U
#define CONGESTED_TICKS 120U
#define PROBE_NS        (100 * GYRE_MSEC) /* between the PINGs that time a link's queues */

/* A burst: 200 Mbit/s, for more bytes than the buffers along a slow path could take in. */
#define BURST_BYTES (512U << 10)
#define BURST_NS    (20 * GYRE_MSEC)

static void set_ration(struct gyre_session *session, bool stalled)
{
	struct shard *shard = session->shard;
	const struct progress *progress = &session->progress;
	struct ration ration = RATION_OF(stalled ? PACE_STALLED : progress->pace);

	if (!stalled && ration.pace != PACE_QUICK && forecast_is_overloaded(session))
		ration.pace = PACE_OVERLOADED;

	bool slow = state_in(ration.pace, PACE_SLOW, PACE_OVERLOADED) && progress->watched;

	/* Without a backlog its requests are with the handlers, and say nothing about its link. */
	if (slow && shard->reactor->now - progress->backlog_at < LAG_NS)
		ration.requests = limits_slow_requests(shard, shard->watch.slow);
	admission_set_ration(&shard->admission, &session->share, ration);
}

static void ping(struct gyre_session *session)
{
	if (session->link && pulse_may_ping(&session->progress.pulse, session->reactor->now))
		session_send_later(session, MSG_PING);
}

void progress_start(struct shard *shard)
{
	reactor_timer_by(shard->reactor, &shard->watch.tick,
			 shard->reactor->now + PROGRESS_TICK_NS);
}

void progress_watch(struct gyre_session *session)
{
	struct progress *progress = &session->progress;

	if (progress->watched)
		return;
	progress->watched = true;
	progress->quiet_ticks = 0;
	for (unsigned way = 0; way < DIRECTIONS; way++)
		progress->meters[way].had_backlog = false;
	if (progress->pace == PACE_SLOW && session->reactor->now - progress->lagged_at > SLOW_NS) {
		progress->pace = PACE_UNTRIED;
		set_ration(session, false);
	}
	LIST_INSERT_HEAD(&session->shard->watch.sessions, session, progress.entry);
	progress_start(session->shard);
}

void progress_unwatch(struct gyre_session *session)
{
	if (session->progress.watched)
		LIST_REMOVE(session, progress.entry);
	session->progress.watched = false;
}

void progress_take_pong(struct gyre_session *session, const struct wire_header *pong)
{
	struct pulse *pulse = &session->progress.pulse;

	/* After a long round trip a second one is timed, to tell a long path from a pause. */
	if (pulse_take_pong(pulse, pong, session->reactor->now) &&
	    pulse->round_trips[0] > 2 * pulse->round_trips[1] + LAG_NS)
		ping(session);
}

void progress_forget_link(struct progress *progress)
{
	progress->pulse = (struct pulse){ 0 };
	memset(progress->meters, 0, sizeof(progress->meters));
}

static void note_burst(struct gyre_session *session, uint64_t now)
{
	struct progress *progress = &session->progress;

	progress->burst_at = now;
	if (progress->pace == PACE_UNTRIED) {
		progress->pace = PACE_QUICK;
		set_ration(session, session->share.ration.pace == PACE_STALLED);
	}
}

void progress_note_moved(struct gyre_session *session, enum direction way, uint32_t bytes)
{
	struct progress *progress = &session->progress;
	uint64_t now = session->reactor->now;

	progress->moved_lately = true;
	progress->meters[way].moved += bytes;
	if (now - progress->burst_from > BURST_NS) {
		progress->burst_from = now;
		progress->burst_bytes = 0;
	}
	progress->burst_bytes += bytes;
	if (unlikely(progress->burst_bytes >= BURST_BYTES)) {
		progress->burst_bytes = 0;
		note_burst(session, now);
	}
	if (unlikely(state_in(session->share.ration.pace, PACE_SLOW, PACE_OVERLOADED)))
		progress_watch(session);
}

/* Returns whether any request waits for its client. */
static bool count_lags(struct shard *shard)
{
	bool any = false;

	for_each_request(request, &shard->admission) {
		struct request_history *history = &request->history;
		bool bufferless = request->state == REQUEST_KEPT &&
				  request->buffers.need.count == 0 && !request->room.charged;

		/* A client that has stalled must be known as such before its turn for room comes.
		 */
		if (request->room.queued)
			request->session->progress.awaited = true;
		if ((REQUEST_SELF_PACED >> request->state & 1) ||
		    (bufferless && shard->admission.waiting == 0)) {
			history->lag_ticks = 0;
			continue;
		}
		any = true;
		history->lag_ticks = MIN(history->lag_ticks + 1U, LAG_TICKS);
		if (history->lag_ticks >= WATCH_TICKS) {
			progress_watch(request->session);
			request->session->progress.awaited = true;
		}
		request->session->progress.lags |= history->lag_ticks == LAG_TICKS && !bufferless;
	}
	return any;
}

/* Keeps the sessions of streams that wait for memory watched. Returns whether there are any. */
static bool watch_waiting_streams(struct shard *shard)
{
	struct stream *stream;

	TAILQ_FOREACH(stream, &shard->streams.waiting, waiting_entry)
		stream->session->progress.awaited = true;
	return !TAILQ_EMPTY(&shard->streams.waiting);
}

/* Keeps the sessions of parked requests watched. Returns whether a library is short of memory. */
static bool watch_for_libraries(struct shard *shard)
{
	bool any = false;

	for_each_request(request, &shard->admission) {
		bool parked = request->state == REQUEST_RUNNING && request->history.parked;

		if (parked)
			request->session->progress.awaited = true;
		any |= parked || request_has_wanted_memory(request);
	}
	return any;
}

/* A stopped process's kernel and adapter go on working, so only what its reactor sends counts. */
static bool is_stalled(struct gyre_session *session, bool contended)
{
	struct progress *progress = &session->progress;
	uint64_t round_trip = MIN(pulse_round_trip(&progress->pulse),
				  progress->pulse.shortest + 2 * PROGRESS_TICK_NS);

	/* While nobody waits for room, the count stops just before the PING. */
	if (session->heard & HEARD_BY_PROGRESS)
		progress->quiet_ticks = 0;
	else if (contended || progress->quiet_ticks != PING_TICKS - 1)
		progress->quiet_ticks++;
	session->heard &= ~HEARD_BY_PROGRESS;
	if (progress->quiet_ticks == PING_TICKS)
		ping(session);
	if (progress->quiet_ticks < PING_TICKS + ANSWER_TICKS + 2 * round_trip / PROGRESS_TICK_NS)
		return false;
	return session->share.ration.pace == PACE_STALLED ||
	       progress->quiet_ticks >= CONGESTED_TICKS || !link_is_congested(session->link);
}

/* A slow session recovers by a burst, or by finishing its transfers before any of them lags. */
static enum pace judge_pace(const struct progress *progress, bool finished, uint64_t now)
{
	if (progress->lags)
		return PACE_SLOW;
	if (progress->pace != PACE_SLOW)
		return progress->pace;
	if (now - progress->burst_at < LAG_NS)
		return PACE_QUICK;
	return finished && now - progress->lagged_at > 2 * PROGRESS_TICK_NS ? PACE_UNTRIED
									    : PACE_SLOW;
}

static void review_session(struct gyre_session *session, uint64_t elapsed_ns, bool contended)
{
	struct progress *progress = &session->progress;
	uint64_t now = session->reactor->now;
	bool moved = progress->meters[TO_SERVER].moved + progress->meters[TO_CLIENT].moved > 0;
	bool backlog = forecast_review(session, elapsed_ns);

	allowance_review(session);

	bool idle = !progress->awaited && !backlog && !admission_share_waits(&session->share) &&
		    progress->started_ns == 0;

	progress->pace = judge_pace(progress, moved && !backlog, now);
	if (progress->lags)
		progress->lagged_at = now;
	if (backlog)
		progress->backlog_at = now;
	if (idle)
		progress_unwatch(session);
	progress->lags = progress->awaited = false;
	set_ration(session, is_stalled(session, contended) && !idle);
	if (backlog && now - progress->probed_at >= PROBE_NS) {
		progress->probed_at = now;
		ping(session);
		/* A client whose packets are being lost would otherwise take the path for cut. */
		if (progress->quiet_ticks > 0 && link_is_congested(session->link))
			session_send_later(session, MSG_PROGRESS);
	}
}

static void on_tick(struct timer *timer)
{
	struct shard *shard = container_of(timer, struct shard, watch.tick);
	struct progress_watch *watch = &shard->watch;
	const struct pool_cache *cache = &shard->reactor->cache;
	uint64_t elapsed_ns =
		MIN(time_between(watch->ticked_at, shard->reactor->now), 2 * PROGRESS_TICK_NS);
	bool library_lacks = watch_for_libraries(shard);
	bool contended = watch_waiting_streams(shard) || library_lacks ||
			 shard->admission.waiting > 0 ||
			 pool_is_awaited(cache->pool, BUFFER_SMALL) ||
			 pool_is_awaited(cache->pool, BUFFER_LARGE);
	bool lagging = count_lags(shard);
	uint32_t slow = 0, stalled = 0, busy = 0, free_flows = 0;
	uint64_t rates[DIRECTIONS] = { 0 };

	watch->ticked_at = shard->reactor->now;
	watch->allowance = ALLOWANCE_UNUSED;
	for (struct gyre_session *next, *session = LIST_FIRST(&watch->sessions); session;
	     session = next) {
		next = LIST_NEXT(session, progress.entry);
		review_session(session, elapsed_ns, contended);
		slow += session->progress.watched &&
			state_in(session->share.ration.pace, PACE_SLOW, PACE_OVERLOADED);
		for (unsigned way = 0; way < DIRECTIONS; way++)
			rates[way] += forecast_rate(&session->progress, way);
		busy += progress_flows(&session->progress);
		if (session->share.ration.pace != PACE_OVERLOADED)
			free_flows += progress_flows(&session->progress);
		stalled += session->share.ration.pace == PACE_STALLED;
	}
	watch->slow = slow;
	watch->busy = busy;
	watch->free_flows = free_flows;
	memcpy(watch->rates, rates, sizeof(rates));
	/* At a stall's first tick, those who seem to wait may be the stalled ones themselves. */
	if (stalled > 0)
		reclaim_room(shard, watch->stalled > 0);
	watch->stalled = stalled;
	if (lagging || !LIST_EMPTY(&watch->sessions))
		progress_start(shard);
}

void progress_init(struct progress_watch *watch)
{
	timer_init(&watch->tick, on_tick);
	watch->allowance = ALLOWANCE_UNUSED;
}
