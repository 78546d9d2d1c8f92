/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Failing the calls that a link cannot carry in time. Left alone, a queue that is longer than the
 * deadlines starts each payload just too late, and the link stays full while no call succeeds.
 *
 * A forecast goes through a session's calls in the order in which their payloads will move, and
 * adds up the time at the rate that the link has shown.
 */
#include "rpc/bulk.h"
#include "rpc/server/server.h"

#define METER_SPAN_NS (2 * GYRE_SEC)
/* A link that moves nothing for longer is cut or stalled, which says nothing about its rate. */
#define DRY_TICKS 12U
/* A rate counts after this long, and after the round trips that TCP takes to get up to speed. */
#define OBSERVE_NS          (250 * GYRE_MSEC)
#define OBSERVE_ROUND_TRIPS 20U
/* The link may yet get quicker, so only this part of the estimated time is held against a call. */
#define HOPE 0.85
/*
 * A call fails no sooner than halfway to its deadline, since a far forecast is unsure, and a caller
 * that tries again at once would fill the link with requests. One that is using the link already
 * fails once its time left is this many times its age.
 */
#define BEGUN_HORIZON 4U
/*
 * For so long after a call has failed for lack of time, its shard and its session count as
 * overloaded. So does any other session there as soon as one of its calls looks late.
 */
#define OVERLOAD_NS (10 * GYRE_SEC)
/* The longest reply so far counts for one part in so many less, after each tick with a reply. */
#define REPLY_DECAY 100U

struct forecast {
	struct gyre_session *session;
	bool backlog[DIRECTIONS];
	uint64_t bytes_ahead[DIRECTIONS];
	uint32_t calls_ahead[DIRECTIONS];
	uint32_t calls_left; /* that have not been judged */
};

struct candidate {
	struct server_slot *slot;
	uint32_t bytes[DIRECTIONS]; /* that it has yet to move */
	bool begun;
	uint64_t arrived;
	uint64_t deadline;
};

static void update_meter(struct meter *meter, bool backlog, uint64_t elapsed_ns, uint32_t busy)
{
	if (meter->moved > 0)
		meter->dry_ticks = 0;
	else if (backlog)
		meter->dry_ticks++;
	if (meter->had_backlog && meter->dry_ticks <= DRY_TICKS) {
		meter->bytes += meter->moved;
		meter->ns += elapsed_ns;
		meter->own_ns += elapsed_ns / MAX(busy, 1) + 1;
		meter->observed_ns += elapsed_ns;
	}
	if (meter->ns > METER_SPAN_NS) {
		meter->bytes /= 2;
		meter->ns /= 2;
		meter->own_ns /= 2;
	}
	meter->moved = 0;
	meter->had_backlog = backlog;
}

static uint64_t meter_rate(const struct meter *meter)
{
	return (uint64_t)((double)meter->bytes * GYRE_SEC / (double)MAX(meter->ns, 1));
}

uint64_t forecast_rate(const struct progress *progress, enum direction way)
{
	const struct meter *meter = &progress->meters[way];
	uint64_t shortest = progress->pulse.shortest;

	if (shortest == 0 || meter->dry_ticks > DRY_TICKS ||
	    meter->observed_ns < MAX(OBSERVE_NS, OBSERVE_ROUND_TRIPS * shortest))
		return 0;
	return meter_rate(meter);
}

/* A direction that has hardly been measured is taken to be like the other. */
static const struct meter *meter_for(const struct progress *progress, enum direction way)
{
	const struct meter *meter = &progress->meters[way], *other = &progress->meters[!way];

	return meter->observed_ns < OBSERVE_NS && other->bytes > meter->bytes ? other : meter;
}

double forecast_ns_alone(const struct progress *progress, uint32_t payload_len, uint32_t reply_len)
{
	const uint32_t bytes[DIRECTIONS] = { [TO_SERVER] = payload_len, [TO_CLIENT] = reply_len };
	double ns = 0;

	for (unsigned way = 0; way < DIRECTIONS; way++) {
		const struct meter *meter = meter_for(progress, way);

		if (meter->bytes > 0)
			ns += (double)bytes[way] * (double)meter->own_ns / (double)meter->bytes;
	}
	return ns;
}

uint32_t forecast_reply(const struct progress *progress, uint32_t reply_max)
{
	return MIN(reply_max, progress->reply_bytes);
}

bool forecast_is_overloaded(const struct gyre_session *session)
{
	return session->reactor->now < session->progress.overloaded_until;
}

static bool shard_is_overloaded(const struct shard *shard)
{
	return shard->reactor->now < shard->watch.overloaded_until;
}

static void note_overload(struct gyre_session *session, uint64_t until)
{
	struct progress *progress = &session->progress;

	session->shard->watch.overloaded_until = until;
	progress->overloaded_until = until;
}

/*
 * A session may be slow only while others take its share of a link. So until its shard is known to
 * be overloaded, its calls are judged by twice the rate of them all. After that they are judged by
 * its own, however briefly measured, and scaled up if there are fewer flows now than there were.
 */
static double ns_to_move(const struct gyre_session *session, enum direction way, uint64_t bytes)
{
	const struct progress_watch *watch = &session->shard->watch;
	const struct meter *meter = meter_for(&session->progress, way);
	uint64_t rate = forecast_rate(&session->progress, way);

	if (shard_is_overloaded(session->shard) && meter->bytes > 0)
		return (double)bytes * (double)MIN(meter->ns, meter->own_ns * MAX(watch->busy, 1)) /
		       (double)meter->bytes;
	if (rate == 0)
		return 0;
	return (double)bytes * GYRE_SEC / (double)(2 * MAX(rate, watch->rates[way]));
}

/* A payload of more than twice the size lets this one pass, so it counts only up to that. */
static double ns_in_queue(const struct forecast *forecast, enum direction way, uint32_t bytes)
{
	uint64_t most = forecast->calls_ahead[way] * MAX(UINT64_C(2) * bytes, BULK_QUANTUM);

	if (bytes == 0)
		return 0;
	return ns_to_move(forecast->session, way, MIN(forecast->bytes_ahead[way], most));
}

/* The time that a call needs behind those ahead of it; 0 if it is too soon to tell. */
static double ns_needed(const struct forecast *forecast, const struct candidate *call)
{
	double up = ns_to_move(forecast->session, TO_SERVER, call->bytes[TO_SERVER]);
	double down = ns_to_move(forecast->session, TO_CLIENT, call->bytes[TO_CLIENT]);
	double queue = MAX(ns_in_queue(forecast, TO_SERVER, call->bytes[TO_SERVER]),
			   ns_in_queue(forecast, TO_CLIENT, call->bytes[TO_CLIENT]) - up);
	double round_trip = (double)pulse_round_trip(&forecast->session->progress.pulse);

	return up + down == 0 ? 0 : HOPE * (queue + up + down + round_trip) + PROGRESS_TICK_NS;
}

/* What a call has moved is lost with it, so one that has begun goes on while it has any chance. */
static bool is_lost(const struct gyre_session *session, const struct candidate *call, double needed)
{
	const struct progress *progress = &session->progress;
	uint64_t now = session->reactor->now;
	uint64_t left = time_between(now, call->deadline), age = time_between(call->arrived, now);

	if (needed <= (double)left)
		return false;
	if (!call->begun)
		return left <= age;
	return left <= BEGUN_HORIZON * age &&
	       forecast_ns_alone(progress, call->bytes[TO_SERVER], call->bytes[TO_CLIENT]) >
		       (double)left;
}

static void judge(struct forecast *forecast, const struct candidate *call)
{
	struct gyre_session *session = forecast->session;
	struct progress *progress = &session->progress;
	struct shard *shard = session->shard;
	uint64_t now = session->reactor->now;
	uint64_t left = time_between(now, call->deadline);
	double needed = ns_needed(forecast, call);
	bool lost = is_lost(session, call, needed);

	forecast->calls_left--;
	/* Many sessions that start together can miss their deadlines before any has a rate. */
	if (lost || (progress->pace == PACE_SLOW && left < PROGRESS_TICK_NS))
		note_overload(session, now + OVERLOAD_NS);
	else if (shard_is_overloaded(shard) && needed > HOPE * (double)left)
		note_overload(session, shard->watch.overloaded_until);
	if (lost) {
		enum direction way =
			call->bytes[TO_SERVER] > call->bytes[TO_CLIENT] ? TO_SERVER : TO_CLIENT;

		shard->stats.shed++;
		server_slot_explain(call->slot, meter_rate(meter_for(progress, way)), 0);
		server_slot_cancel(call->slot, -ETIMEDOUT);
		return;
	}
	for (unsigned way = 0; way < DIRECTIONS; way++) {
		forecast->bytes_ahead[way] += call->bytes[way];
		forecast->calls_ahead[way] += call->bytes[way] > 0;
	}
}

/* Whether any of a call's bulk payloads has begun to move. */
static bool has_begun(const struct request *request)
{
	return request->transfer.hold.moved + request->transfer.issued > 0 ||
	       (transfer_direction(request) == TO_CLIENT &&
		request->payload_len > request->session->terms.eager_bytes);
}

static void judge_transfers(struct forecast *forecast, struct transfer_queue *queue)
{
	const struct progress *progress = &forecast->session->progress;

	for (struct request *next, *request = TAILQ_FIRST(queue);
	     request && forecast->calls_left > 0; request = next) {
		struct server_slot *slot = request->slot;
		enum direction way = transfer_direction(request);
		struct candidate call = {
			.slot = slot,
			.bytes[TO_CLIENT] = forecast_reply(progress, request->reply_max),
			.begun = has_begun(request),
			.arrived =
				slot->waited == slot->sequence ? slot->arrived : request->started,
			.deadline = request->deadline,
		};

		next = TAILQ_NEXT(request, transfer.entry);
		call.bytes[way] = transfer_bytes_left(request);
		judge(forecast, &call);
	}
}

static void judge_lane(struct forecast *forecast, struct lane *lane)
{
	const struct progress *progress = &forecast->session->progress;

	for (struct server_slot *next, *slot = TAILQ_FIRST(&lane->waiting);
	     slot && forecast->calls_left > 0; slot = next) {
		struct candidate call = {
			.slot = slot,
			.bytes = { slot->bytes[TO_SERVER],
				   forecast_reply(progress, slot->bytes[TO_CLIENT]) },
			.arrived = slot->arrived,
			.deadline = slot->deadline,
		};

		next = TAILQ_NEXT(slot, lane_entry);
		judge(forecast, &call);
	}
}

/* Counts the calls, and notes where there is a backlog and how long its replies are. */
static void count_calls(struct forecast *forecast)
{
	struct gyre_session *session = forecast->session;
	uint32_t longest = 0, *recent = &session->progress.reply_bytes;

	for_each_server_slot(slot, session) {
		const struct request *request = slot->request;
		bool moving = request &&
			      !state_in(request->transfer.state, TRANSFER_IDLE, TRANSFER_PARKED);

		forecast->calls_left += moving || slot->state == SERVER_SLOT_WAITING;
		if (moving)
			forecast->backlog[transfer_direction(request)] = true;
		if (moving && transfer_direction(request) == TO_CLIENT)
			longest = MAX(longest, request->reply.payload.length);
	}
	if (longest > 0)
		*recent = MAX(longest, *recent - *recent / REPLY_DECAY);
}

bool forecast_review(struct gyre_session *session, uint64_t elapsed_ns)
{
	struct forecast forecast = { .session = session };

	if (session->link)
		count_calls(&forecast);
	for (unsigned way = 0; way < DIRECTIONS; way++)
		update_meter(&session->progress.meters[way], forecast.backlog[way], elapsed_ns,
			     session->shard->watch.busy);

	bool backlog = forecast.backlog[TO_SERVER] || forecast.backlog[TO_CLIENT];

	if (session->progress.quiet_ticks <= DRY_TICKS &&
	    (backlog || state_in(session->share.ration.pace, PACE_SLOW, PACE_OVERLOADED))) {
		judge_transfers(&forecast, &session->transfers.replying);
		judge_transfers(&forecast, &session->transfers.arriving);
		judge_transfers(&forecast, &session->transfers.moving);
		for_each_lane(lane, &session->share) judge_lane(&forecast, lane);
	}
	return backlog;
}
