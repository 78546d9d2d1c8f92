/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The handler of every method. It may move its request, fetch the payload and reserve room, and
 * answers at once or later, in each of the ways that there are.
 */
#include "server.h"

struct work {
	struct gyre_request *request; /* NULL once it is answered */
	struct record *record;
	struct guest *guest;
	unsigned nth_run;
	struct worker *place;     /* where its next step is to run */
	struct gyre_timer *timer; /* while it waits for that step */
	bool busy;                /* it waits for a callback of the library */
	unsigned moves;           /* that it has yet to make */
	unsigned fetches;         /* likewise */
	bool by_range;
	bool to_reserve;
	bool has_reserved;
	const struct iovec *room; /* NULL also if the caller has stopped waiting */
	uint32_t fetching_at;
	struct loan *fetching;
	struct loan *lent;
	LIST_ENTRY(work) entry;
};

static LIST_HEAD(, work) held;

bool server_is_working_on(const struct record *record)
{
	const struct work *work;

	LIST_FOREACH(work, &held, entry) {
		if (work->record == record)
			return true;
	}
	return false;
}

static struct worker *home_of(const struct work *work)
{
	return &work->guest->instance->process->workers[work->guest->worker];
}

static void judge_place(const struct work *work, const struct worker *place)
{
	judge_callback();
	check(gyre_reactor_is_current(place->reactor), "threads",
	      "a callback of call %u ran on another reactor", work->record->index);
}

static void released(int error, void *arg)
{
	struct work *work = arg;

	judge_place(work, home_of(work));
	loan_return(work->lent);
	work->guest->requests--;
}

static int lend_reply(struct work *work, const struct gyre_reply *reply)
{
	struct loan *loan = loan_new(reply->payload_len);

	iov_fill(loan->iov, reply->payload, loan->length);
	work->lent = loan;

	int error = submit(
		gyre_reply_lend(work->request, reply, loan->iov, loan->count, released, work));

	if (error)
		loan_return(loan);
	else
		work->guest->requests++;
	return error;
}

static int send_reply(struct work *work)
{
	const struct record *record = work->record;
	struct gyre_reply reply = {
		.status = (int32_t)work->nth_run,
		.args = reply_of(record, work->nth_run) + 1,
		.args_len = record->reply_args_len,
		.payload = reply_of(record, work->nth_run),
		.payload_len = reply_len_of(record, work->nth_run),
	};

	if (record->has_text)
		return submit(gyre_reply_error(work->request, reply.status, "%s",
					       text_of(record, work->nth_run)));
	if (work->has_reserved && !work->room)
		return submit(gyre_reply(work->request, NULL));
	if (record->unfilled)
		reply.payload = NULL;
	if (record->unfilled || record->blind)
		return submit(gyre_reply(work->request, &reply));

	size_t count;
	const struct iovec *buffer = gyre_request_buffer(work->request, &count);
	bool fits = work->room || reply.payload_len <= iov_length(buffer, count);

	if (one_in(3) || (!fits && (record->unsized || (record->method & METHOD_OWN_MEMORY))))
		return lend_reply(work, &reply);
	if (fits && one_in(2)) {
		iov_fill(work->room ?: buffer, reply.payload, reply.payload_len);
		reply.payload = NULL;
	}
	return submit(gyre_reply(work->request, &reply));
}

static void check_payload(const struct record *record, const struct iovec *iov, uint32_t at,
			  size_t length)
{
	check(iov_equals(iov, payload_of(record) + at, length), "right bytes",
	      "the handler of call %u has a wrong payload", record->index);
}

static void check_unreached(const struct iovec *iov, size_t count)
{
	for (size_t i = 0; i < count; i++)
		check(iov[i].iov_len == 0 || !net_reaches(iov[i].iov_base, iov[i].iov_len),
		      "buffers come back clean", "a link can reach a buffer that a handler holds");
}

/* The request's struct may be another call's by now, which would then get a wrong reply. */
static void reply_again(const struct guest *guest)
{
	struct gyre_request *request = guest->instance->answered[guest->worker];

	if (!request || !one_in(4))
		return;

	int error = one_in(2) ? submit(gyre_reply(request, NULL))
			      : submit(gyre_reply_lend(request, NULL, NULL, 0, NULL, NULL));

	check(error == -EINVAL, "one reply", "a second reply gave %d", error);
}

/* The request is over. `error` is what the function that ended it has returned. */
static void finish(struct work *work, int error)
{
	struct guest *guest = work->guest;

	trace("call %u is answered: error %d", work->record->index, error);
	if (error)
		work->record->refusal = error;
	guest->instance->answered[guest->worker] = work->request;
	reply_again(guest);
	work->request = NULL;
	work->place->visitors--;
	guest->requests--;
	guest->instance->held[guest->worker]--;
	guest->instance->homebound[guest->worker] += work->place != home_of(work);
	LIST_REMOVE(work, entry);
}

static bool opens_stream(const struct record *record)
{
	return (record->method & METHOD_STREAM) && !record->has_text;
}

static void answer(struct work *work)
{
	struct record *record = work->record;

	if (!(record->method & METHOD_OWN_MEMORY) && !record->blind)
		check_payload(record, gyre_request_buffer(work->request, NULL), 0,
			      record->payload_len);
	if (opens_stream(record)) {
		finish(work, writer_start(work->request, record));
		return;
	}

	int error = send_reply(work);

	check(error == reply_error_of(record, work->nth_run), "bounded",
	      "replying to call %u gave %d", record->index, error);
	finish(work, error);
}

static void proceed(void *arg);

static void proceed_now_or_later(struct work *work)
{
	work->busy = false;
	if (one_in(2)) {
		proceed(work);
		return;
	}
	must(gyre_timer_create(work->place->reactor, proceed, work, &work->timer));
	must(gyre_timer_start(work->timer, one_in(4) ? some_time() : run.plan.latency, 0));
}

static void fetched(int error, void *arg)
{
	struct work *work = arg;

	trace("call %u is fetched: error %d", work->record->index, error);
	judge_place(work, work->place);
	check(error == 0 || (error == -ECANCELED && gyre_request_cancelled(work->request)),
	      "no stray error", "the fetch of call %u gave %d", work->record->index, error);
	if (!error)
		check_payload(work->record, work->fetching->iov, work->fetching_at,
			      work->fetching->length);
	loan_return(work->fetching);
	proceed_now_or_later(work);
}

static bool start_fetch(struct work *work)
{
	uint32_t length = work->record->payload_len;
	uint32_t at = work->by_range && one_in(2) ? chance_below(length + 1) : 0;
	struct loan *loan =
		loan_new(work->by_range && one_in(2) ? chance_below(length - at + 1) : length - at);
	int error = submit(work->by_range ? gyre_request_fetch_range(work->request, at, loan->iov,
								     loan->count, fetched, work)
					  : gyre_request_fetch(work->request, loan->iov,
							       loan->count, fetched, work));

	trace("call %u fetches %zu bytes at %u", work->record->index, loan->length, at);
	work->fetches--;
	if (error == -ECANCELED) {
		loan_return(loan);
		return false;
	}
	must(error);
	work->fetching = loan;
	work->fetching_at = at;
	return true;
}

static void reserved(struct gyre_request *request, const struct iovec *room, size_t count,
		     void *arg)
{
	struct work *work = arg;

	trace("call %u has %s", work->record->index, room ? "room" : "no room");
	judge_place(work, work->place);
	check(room ? iov_length(room, count) == reply_len_of(work->record, work->nth_run)
		   : gyre_request_cancelled(request),
	      "bounded", "call %u has not the room that it asked for", work->record->index);
	check_unreached(room, room ? count : 0);
	work->room = room;
	proceed_now_or_later(work);
}

static void reserve(struct work *work)
{
	struct record *record = work->record;
	int error = submit(gyre_request_reserve(work->request, reply_len_of(record, work->nth_run),
						reserved, work));

	check(error == reply_error_of(record, work->nth_run), "bounded",
	      "reserving for call %u gave %d", record->index, error);
	work->to_reserve = false;
	work->has_reserved = record->has_reserved = true;
	if (error)
		finish(work, error);
}

static void moved(struct gyre_request *request, void *arg)
{
	struct work *work = arg;

	judge_place(work, work->place);
	check(request == work->request, "threads", "a move has brought another request");
	run.tally->moves++;
	proceed_now_or_later(work);
}

static void move(struct work *work, struct worker *to)
{
	trace("call %u moves to %s", work->record->index, to->name);
	must(submit(gyre_request_move(work->request, to->reactor, moved, work)));
	work->place->visitors--;
	work->place = to;
	to->visitors++;
}

static void proceed(void *arg)
{
	struct work *work = arg;
	struct worker *other = &work->place->process->workers[chance_below(run.plan.shards)];

	if (work->timer)
		must(gyre_timer_destroy(work->timer));
	work->timer = NULL;
	work->busy = true;
	if (work->moves > 0 && other->reactor && one_in(2)) {
		work->moves--;
		move(work, other);
	} else if (work->fetches > 0 && start_fetch(work)) {
		return;
	} else if (work->to_reserve) {
		reserve(work);
	} else if (opens_stream(work->record) && work->place != home_of(work)) {
		move(work, home_of(work));
	} else {
		answer(work);
	}
}

static void on_cancel(struct gyre_request *request, void *arg)
{
	struct work *work = arg;

	judge_place(work, work->place);
	check(work->request == request && gyre_request_cancelled(request), "one completion",
	      "on_cancel ran for call %u, which is answered or not cancelled", work->record->index);
	if (!work->busy && one_in(2))
		proceed(work);
}

static struct record *identify(const struct gyre_request *request)
{
	size_t length;
	const uint8_t *args = gyre_request_args(request, &length);
	uint32_t index;

	memcpy(&index, args, sizeof(index));
	check(index < run.record_count, "right bytes", "a handler ran for no call");

	struct record *record = &run.records[index];

	check(length == record->args_len &&
		      memcmp(args + sizeof(index), args_of(record), length - sizeof(index)) == 0 &&
		      (record->named || gyre_request_method(request) == record->method) &&
		      gyre_request_trace_id(request) == record->trace_id &&
		      gyre_request_payload_len(request) == record->payload_len &&
		      (record->unsized ? gyre_request_reply_limit(request) == run.plan.max_payload
				       : gyre_request_reply_max(request) == record->reply_max),
	      "right bytes", "the request differs from call %u", index);
	check(gyre_request_time_left(request) <= record->timeout + 2 * GYRE_USEC, "bounded",
	      "the request has more time than call %u", index);
	return record;
}

static struct work *work_begin(struct gyre_request *request, struct record *record)
{
	struct work *work = sim_alloc(sizeof(*work));
	struct guest *guest = guest_of(request);
	size_t count;

	trace("call %u runs", record->index);
	judge_callback();
	judge_run(record, (record->method & guest->instance->idempotent_bit) &&
				  !(record->method & METHOD_STREAM));
	if (!record->blind) {
		const struct iovec *buffer = gyre_request_buffer(request, &count);

		check_unreached(buffer, count);
	}
	reply_again(guest);
	sim.now += chance_spread(100, run.plan.latency); /* the clock moves inside a turn too */
	*work = (struct work){
		.request = request,
		.record = record,
		.guest = guest,
		.nth_run = record->runs,
	};
	work->place = home_of(work);
	work->place->visitors++;
	LIST_INSERT_HEAD(&held, work, entry);
	guest->requests++;
	guest->instance->held[guest->worker]++;
	return work;
}

/* A reply of unknown size that is longer than the buffer is reserved here, or else lent. */
static bool is_to_reserve(const struct work *work)
{
	const struct record *record = work->record;

	if (record->blind || (record->method & METHOD_STREAM))
		return false;
	if (record->unsized && reply_len_of(record, work->nth_run) > record->reply_max)
		return record->unfilled || one_in(2);
	return has_feature(FEATURE_RESERVE);
}

void handle(struct gyre_request *request, void *arg)
{
	struct record *record = identify(request);

	check(*(const uint32_t *)arg == record->method, "names",
	      "call %u has reached another method", record->index);
	check(!record->by_hook && guest_of(request)->hooked >= run.plan.hooks, "hooks",
	      "the handler of call %u ran without its hook's consent", record->index);

	struct work *work = work_begin(request, record);

	work->by_range = has_feature(FEATURE_RANGE);
	if ((record->method & METHOD_OWN_MEMORY) && !one_in(8))
		work->fetches = work->by_range ? 1 + chance_below(3) : 1;
	work->moves = has_feature(FEATURE_MOVE) ? 1 + chance_below(4) : 0;
	work->to_reserve = is_to_reserve(work);
	if (one_in(2))
		must(gyre_request_on_cancel(request, on_cancel, work));
	proceed_now_or_later(work);
}

void before_handler(struct gyre_request *request, void *arg)
{
	struct record *record = identify(request);

	guest_of(request)->hooked++;
	if (record->by_hook)
		answer(work_begin(request, record));
}

void after_handler(const struct gyre_answer *answer, void *arg)
{
	struct guest *guest = gyre_session_user(answer->session);
	const struct record *record = answer->trace_id ? &run.records[answer->trace_id - 1] : NULL;

	check(guest->hooked-- > 0 && gyre_reactor_is_current(gyre_session_reactor(answer->session)),
	      "hooks", "after_handler ran twice, or on another reactor");
	check(!record || (record->caller == guest->caller &&
			  (answer->error || (answer->status == 0) == opens_stream(record))),
	      "hooks", "after_handler has the answer to another call than %u", record->index);
}
