/* SPDX-License-Identifier: BSD-3-Clause */

/* The handler of every method. It answers at once or later, in each of the ways that there are. */
#include "server.h"

struct work {
	struct gyre_request *request; /* NULL once it is answered */
	struct record *record;
	struct guest *guest;
	unsigned nth_run;
	struct gyre_timer *timer;
	bool to_fetch;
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

static void released(int error, void *arg)
{
	struct work *work = arg;

	judge_callback();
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
		.payload_len = record->reply_len,
	};

	if (record->unfilled)
		reply.payload = NULL;
	if (record->unfilled || record->blind)
		return submit(gyre_reply(work->request, &reply));

	size_t count;
	const struct iovec *buffer = gyre_request_buffer(work->request, &count);
	bool fits = reply.payload_len <= iov_length(buffer, count);

	if (one_in(3) || (!fits && (record->method & METHOD_OWN_MEMORY)))
		return lend_reply(work, &reply);
	if (fits && one_in(2)) {
		iov_fill(buffer, reply.payload, reply.payload_len);
		reply.payload = NULL;
	}
	return submit(gyre_reply(work->request, &reply));
}

static void check_payload(const struct record *record, const struct iovec *iov)
{
	check(iov_equals(iov, payload_of(record), record->payload_len), "right bytes",
	      "the handler of call %u has a wrong payload", record->index);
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

static void answer(struct work *work)
{
	struct record *record = work->record;
	struct guest *guest = work->guest;

	trace("call %u is answered", record->index);
	if (!(record->method & METHOD_OWN_MEMORY) && !record->blind)
		check_payload(record, gyre_request_buffer(work->request, NULL));

	int error = send_reply(work);

	check(error == reply_error_of(record), "bounded", "replying to call %u gave %d",
	      record->index, error);
	guest->instance->answered[guest->worker] = work->request;
	reply_again(guest);
	work->request = NULL;
	guest->requests--;
	guest->instance->held[guest->worker]--;
	LIST_REMOVE(work, entry);
	must(gyre_timer_destroy(work->timer));
}

static void proceed(void *arg);

static void proceed_now_or_later(struct work *work)
{
	if (one_in(2))
		proceed(work);
	else
		must(gyre_timer_start(work->timer, one_in(4) ? some_time() : run.plan.latency, 0));
}

static void fetched(int error, void *arg)
{
	struct work *work = arg;

	trace("call %u is fetched: error %d", work->record->index, error);
	judge_callback();
	check(error == 0 || (error == -ECANCELED && gyre_request_cancelled(work->request)),
	      "no stray error", "the fetch of call %u gave %d", work->record->index, error);
	if (!error)
		check_payload(work->record, work->fetching->iov);
	loan_return(work->fetching);
	work->fetching = NULL;
	proceed_now_or_later(work);
}

static bool start_fetch(struct work *work)
{
	struct loan *loan = loan_new(work->record->payload_len);
	int error =
		submit(gyre_request_fetch(work->request, loan->iov, loan->count, fetched, work));

	work->to_fetch = false;
	if (error == -ECANCELED) {
		loan_return(loan);
		return false;
	}
	must(error);
	work->fetching = loan;
	return true;
}

static void proceed(void *arg)
{
	struct work *work = arg;

	must(gyre_timer_stop(work->timer));
	if (!work->to_fetch || !start_fetch(work))
		answer(work);
}

static void on_cancel(struct gyre_request *request, void *arg)
{
	struct work *work = arg;

	judge_callback();
	check(work->request == request && gyre_request_cancelled(request), "one completion",
	      "on_cancel ran for call %u, which is answered or not cancelled", work->record->index);
	if (!work->fetching && one_in(2))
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
		      gyre_request_method(request) == record->method &&
		      gyre_request_payload_len(request) == record->payload_len &&
		      gyre_request_reply_max(request) == record->reply_max,
	      "right bytes", "the request differs from call %u", index);
	check(gyre_request_time_left(request) <= record->timeout + 2 * GYRE_USEC, "bounded",
	      "the request has more time than call %u", index);
	return record;
}

static void check_buffer(const struct gyre_request *request)
{
	size_t count;
	const struct iovec *iov = gyre_request_buffer(request, &count);

	for (size_t i = 0; i < count; i++)
		check(iov[i].iov_len == 0 || !net_reaches(iov[i].iov_base, iov[i].iov_len),
		      "buffers come back clean", "a link can reach a buffer that a handler holds");
}

void handle(struct gyre_request *request, void *arg)
{
	struct work *work = sim_alloc(sizeof(*work));
	struct record *record = identify(request);
	struct guest *guest = gyre_session_user(gyre_request_session(request));

	trace("call %u runs", record->index);
	judge_callback();
	judge_run(record, record->method & guest->instance->idempotent_bit);
	if (!record->blind)
		check_buffer(request);
	reply_again(guest);
	sim.now += chance_spread(100, run.plan.latency); /* the clock moves inside a turn too */
	*work = (struct work){
		.request = request,
		.record = record,
		.guest = guest,
		.nth_run = record->runs,
	};
	work->to_fetch = (record->method & METHOD_OWN_MEMORY) && !one_in(8);
	LIST_INSERT_HEAD(&held, work, entry);
	guest->requests++;
	guest->instance->held[guest->worker]++;
	must(gyre_timer_create(gyre_request_reactor(request), proceed, work, &work->timer));
	if (one_in(2))
		must(gyre_request_on_cancel(request, on_cancel, work));
	proceed_now_or_later(work);
}
