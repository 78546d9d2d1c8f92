/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A request is one call, or several in turn. Gyre carries a call over broken links. What is left to
 * do here is a change whose call ends without a reply. That raises a doubt, since it may still run,
 * and the doubt lasts until a fence has passed.
 */
#include "block/remote.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#define TICK_NS  (20 * GYRE_MSEC) /* between looks at the requests that wait */
#define FENCE_NS GYRE_SEC         /* a fence that runs out is followed by the next */

TAILQ_HEAD(request_list, block_request);

struct block_client {
	struct block_remote *remote;
	struct block_client_opts opts;
	struct gyre_reactor *reactor;
	struct gyre_channel *channel; /* NULL once it has begun to close */
	struct gyre_timer *tick;
	bool ticking;

	struct block_link link;
	int logged_refusal;     /* the error of the link, if the log has had it as a refusal */
	struct block_id volume; /* that requests name, once `introduced` */
	bool introduced;        /* it is known whether the target takes the long form */
	uint64_t boot;          /* from the latest greeting */

	unsigned active;               /* requests without a result, but for BLOCK_SETTLE */
	struct request_list waiting;   /* to be sent, or sent again */
	struct request_list unsettled; /* they have failed, and `settled` is due after a fence */

	uint64_t doubts;  /* how many have been raised */
	uint64_t fencing; /* how many of them the fence under way covers, or 0 without one */
	uint64_t fenced;  /* how many are over */
	uint64_t hold;    /* the client counts in remote->holds until this many are over, or 0 */
	int fence_error;  /* of the latest fence */

	bool channel_closed;
	bool released; /* by block_client_close() */
	gyre_done_fn on_closed;
	void *on_closed_arg;
};

static void advance(struct block_request *request);

static void keep_ticking(struct block_client *client)
{
	if (!client->ticking)
		gyre_timer_start(client->tick, TICK_NS, 0);
	client->ticking = true;
}

static void defer(struct block_request *request)
{
	TAILQ_INSERT_TAIL(&request->client->waiting, request, entry);
	keep_ticking(request->client);
}

static void advance_all(struct block_client *client)
{
	struct request_list due = TAILQ_HEAD_INITIALIZER(due);
	struct block_request *request;

	TAILQ_CONCAT(&due, &client->waiting, entry);
	while ((request = TAILQ_FIRST(&due))) {
		TAILQ_REMOVE(&due, request, entry);
		advance(request);
	}
}

static void settle_up_to(struct block_client *client, uint64_t doubt)
{
	struct request_list all = TAILQ_HEAD_INITIALIZER(all);
	struct block_request *request;

	TAILQ_CONCAT(&all, &client->unsettled, entry);
	while ((request = TAILQ_FIRST(&all))) {
		TAILQ_REMOVE(&all, request, entry);
		if (request->doubt <= doubt)
			request->settled(request->arg);
		else
			TAILQ_INSERT_TAIL(&client->unsettled, request, entry);
	}
}

static void fence_if_due(struct block_client *client);

static void on_fenced(int error, void *arg)
{
	struct block_client *client = arg;
	struct block_remote *remote = client->remote;

	if (error == -ENOLINK && block_throttle_passes(&remote->doubts))
		block_say(&remote->opts.log,
			  "%s %s: its earlier run may still carry out a change; once that run has "
			  "surely ended, %s",
			  remote->opts.is_mirror ? "mirror" : "target", remote->opts.address,
			  remote->opts.remedy);
	if (!error)
		client->fenced = client->fencing;
	client->fencing = 0;
	client->fence_error = error;
	if (client->hold && client->fenced >= client->hold) {
		client->hold = 0;
		remote->holds--;
	}
	fence_if_due(client);
	settle_up_to(client, client->fenced);
	advance_all(client);
}

static void fence_if_due(struct block_client *client)
{
	if (client->fencing || client->fenced == client->doubts || !client->channel)
		return;
	client->fencing = client->doubts;
	if (gyre_channel_fence(client->channel, FENCE_NS, on_fenced, client) != 0) {
		client->fencing = 0;
		keep_ticking(client);
	}
}

static void raise_doubt(struct block_request *request)
{
	struct block_client *client = request->client;

	request->doubt = ++client->doubts;
	if (!request->settled) {
		client->remote->holds += !client->hold;
		client->hold = request->doubt;
	}
	fence_if_due(client);
}

static void on_tick(void *arg)
{
	struct block_client *client = arg;

	client->ticking = false;
	fence_if_due(client);
	advance_all(client);
}

static void on_room(struct gyre_channel *channel, void *client)
{
	fence_if_due(client);
	advance_all(client);
}

/* Every request ends here. */
static void finish(struct block_request *request, int error, const char *cause)
{
	struct block_client *client = request->client;
	struct block_remote *remote = client->remote;
	gyre_fn settled = request->settled;

	/* A primary keeps asking for the state, and trying a mirror that has yet to be joined. */
	if (error && error != -EAGAIN && client->channel && request->method != BLOCK_STATE)
		block_say_failure(&remote->opts.log, &remote->failures,
				  &(struct block_failure){
					  .kind = remote->opts.is_mirror ? "mirror" : "target",
					  .name = remote->opts.address,
					  .method = request->method,
					  .offset = request->offset,
					  .length = request->length,
					  .error = error,
					  .cause = cause ?: client->link.cause,
				  });
	client->active -= request->method != BLOCK_SETTLE;
	request->done(error, request->arg);
	if (settled && request->doubt > client->fenced && !client->channel_closed)
		TAILQ_INSERT_TAIL(&client->unsettled, request, entry);
	else if (settled)
		settled(request->arg);
}

static void meet(struct block_client *client, const void *bytes, size_t length)
{
	struct block_link *link = &client->link;
	struct block_info info;

	link->error = block_info_decode(bytes, length, &info);
	if (link->error) {
		snprintf(link->cause, sizeof(link->cause), "it is not a block target");
	} else {
		link->error = remote_meet(client->remote, &info, link->cause);
		client->boot = info.boot;
	}
	link->refused = link->error != 0;
	client->introduced |= block_remote_info(client->remote, &info);
	client->volume = info.volume;
}

static void report_link(struct block_client *client)
{
	const struct block_remote_opts *opts = &client->remote->opts;
	int refusal = client->link.refused ? client->link.error : 0;

	if (refusal && refusal != client->logged_refusal && !opts->is_mirror)
		block_say(&opts->log, "cannot use target %s: %s", opts->address,
			  client->link.cause);
	client->logged_refusal = refusal;
	if (client->opts.on_link && client->channel)
		client->opts.on_link(&client->link, client->opts.arg);
}

/* What a refusal by a target's on_open means, or NULL if it is none. */
static const char *explain_refusal(const struct gyre_channel_event *event)
{
	switch (event->connected ? event->error : 0) {
	case -EPROTO:
		return "it does not speak this block protocol";
	case -ERANGE:
		return "it has another size, and so is another volume";
	case -ENOENT:
		return "it has no such export; name one as ADDRESS#NAME";
	case -EACCES:
	case -EPROTONOSUPPORT:
		return event->cause;
	default:
		return NULL;
	}
}

static void on_state(struct gyre_channel *channel, const struct gyre_channel_event *event,
		     void *arg)
{
	struct block_client *client = arg;
	struct block_link *link = &client->link;

	link->state = event->state;
	snprintf(link->address, sizeof(link->address), "%s", event->address ?: "");
	if (event->state == GYRE_CHANNEL_UP) {
		meet(client, event->greeting, event->greeting_len);
	} else {
		link->error = event->error;
		link->refused = explain_refusal(event) != NULL;
		snprintf(link->cause, sizeof(link->cause), "%s",
			 explain_refusal(event) ?: event->cause ?: "");
	}
	report_link(client);
	advance_all(client);
}

/* Whether the server must not be sent requests, or believed. Any other can refuse for itself. */
static bool is_impostor(const struct block_client *client)
{
	const struct block_link *link = &client->link;

	return link->state == GYRE_CHANNEL_UP &&
	       (link->error == -EPROTO ||
		(link->error == -EMEDIUMTYPE && !block_id_is_set(&client->volume)));
}

static int judge_reply(struct block_request *request, const struct gyre_result *result)
{
	struct block_client *client = request->client;
	int status = result->status, link_error = client->link.error;

	/* These carry the target's block_info. */
	if (status == -EMEDIUMTYPE || status == -ESTALE || request->method == BLOCK_INFO) {
		if (request->method == BLOCK_INFO || result->args_len > 0)
			meet(client, result->args, result->args_len);
		if (client->link.error != link_error)
			report_link(client);
		return client->link.error ?: status;
	}
	if (status < 0)
		return link_error == -EMEDIUMTYPE ? link_error : status;
	if (status > 0 || (request->method == BLOCK_READ && result->payload_len != request->length))
		return -EPROTO;
	if (request->answer && result->args_len < request->answer_len)
		return -EPROTO;
	if (request->answer)
		memcpy(request->answer, result->args, request->answer_len);
	return 0;
}

static void on_result(const struct gyre_result *result, void *arg)
{
	struct block_request *request = arg;
	struct block_client *client = request->client;
	struct block_remote *remote = client->remote;
	int error = is_impostor(client) ? client->link.error
					: result->error ?: judge_reply(request, result);
	char loss[BLOCK_CAUSE_MAX];

	if (result->outcome == GYRE_MAY_HAVE_RUN && block_method_changes(request->method))
		raise_doubt(request);
	if (result->error == -ECONNRESET) { /* the target has restarted, or ended the session */
		defer(request);
	} else if (error) {
		finish(request, error, client->link.refused ? NULL : result->cause);
	} else if (remote_accept(remote, request, client->boot)) {
		finish(request, 0, NULL);
	} else {
		snprintf(loss, sizeof(loss),
			 "its host has restarted or its disk has failed, so changes that were not "
			 "flushed may be lost; flushes fail until you %s",
			 remote->opts.remedy);
		finish(request, -EIO, loss);
	}
}

static int start_call(struct block_request *request, uint64_t timeout_ns)
{
	struct block_client *client = request->client;
	bool is_long = request->term || block_id_is_set(&client->volume);
	struct block_args args = {
		.offset = request->offset,
		.length = request->length,
		.flags = request->flags,
		.volume = client->volume,
		.term = request->term,
	};
	struct gyre_call call = {
		.method = request->method,
		.flags = request->method == BLOCK_STATE ? GYRE_CALL_FAIL_FAST : 0,
		.timeout_ns = MIN(timeout_ns, GYRE_TIMEOUT_MAX),
		.args = request->args ?: &args,
		.args_len = request->args ? request->args_len
			    : is_long     ? sizeof(args)
					  : BLOCK_ARGS_SHORT,
	};

	if (request->method == BLOCK_READ) {
		call.reply = request->data;
		call.reply_count = request->data_count;
	} else if (request->method == BLOCK_WRITE) {
		call.payload = request->data;
		call.payload_count = request->data_count;
	}
	request->mark = client->remote->changes;
	return gyre_call_start(client->channel, &call, on_result, request, NULL);
}

static bool is_behind_doubt(const struct block_request *request)
{
	const struct block_client *client = request->client;

	if (request->method == BLOCK_SETTLE)
		return client->fenced < client->doubts || client->remote->holds > 0;
	return request->doubt > client->fenced ||
	       (block_method_changes(request->method) && client->remote->holds > 0);
}

static bool must_wait(const struct block_request *request)
{
	const struct block_client *client = request->client;

	if (is_behind_doubt(request))
		return true;
	if (request->method == BLOCK_SETTLE)
		return client->active > 0;
	return !client->introduced && request->method != BLOCK_INFO;
}

static void expire(struct block_request *request)
{
	if (is_behind_doubt(request))
		finish(request, request->client->fence_error == -ENOLINK ? -ENOLINK : -ETIMEDOUT,
		       "it has yet to finish or drop a write that failed, and no other may pass "
		       "it");
	else
		finish(request, -ETIMEDOUT, NULL);
}

/* Sends a request, has it wait, or ends it. */
static void advance(struct block_request *request)
{
	struct block_client *client = request->client;
	uint64_t now = gyre_now();

	if (!client->channel) {
		finish(request, -ESHUTDOWN, NULL);
	} else if (is_impostor(client) || (!client->introduced && client->link.refused)) {
		finish(request, client->link.error, NULL);
	} else if (now >= request->deadline) {
		expire(request);
	} else if (must_wait(request)) {
		defer(request);
	} else if (request->method == BLOCK_SETTLE) {
		finish(request, 0, NULL);
	} else {
		int error = start_call(request, request->deadline - now);

		if (error == -EAGAIN)
			defer(request);
		else if (error)
			finish(request, error, gyre_last_error());
	}
}

void block_client_submit(struct block_client *client, struct block_request *request)
{
	request->client = client;
	request->doubt = 0;
	client->active += request->method != BLOCK_SETTLE;
	advance(request);
}

struct gyre_reactor *block_client_reactor(const struct block_client *client)
{
	return client->reactor;
}

const struct block_link *block_client_link(const struct block_client *client)
{
	return &client->link;
}

static void client_free(struct block_client *client)
{
	if (client->tick)
		gyre_timer_destroy(client->tick);
	block_remote_release(client->remote);
	free(client);
}

struct opening {
	struct block_client *client;
	struct block_client **result;
	int error;
};

/* On the reactor, so that no callback can run before the caller's pointer is set. */
static void open_channel(void *arg)
{
	struct opening *opening = arg;
	struct block_client *client = opening->client;
	struct block_remote *remote = client->remote;
	struct gyre_channel_opts opts;

	gyre_channel_opts_init(&opts, sizeof(opts));
	opts.depth = MIN(client->opts.depth + 1, GYRE_DEPTH_MAX); /* one is for the fence */
	opts.checksum = remote->opts.checksum;
	opts.unchecked_tcp = remote->opts.unchecked_tcp;
	opts.credentials = remote->opts.security.credentials;
	opts.link.unsealed = remote->opts.security.unsealed;
	opts.greeting = &remote->hello;
	opts.greeting_len = sizeof(remote->hello);
	opts.on_state = on_state;
	opts.on_room = on_room;
	opts.arg = client;
	opening->error = gyre_timer_create(client->reactor, on_tick, client, &client->tick)
				 ?: gyre_channel_open(client->reactor, remote->rails, &opts,
						      &client->channel);
	if (opening->error) {
		block_say(&remote->opts.log, "%s", gyre_last_error());
		client_free(client);
	} else {
		*opening->result = client;
	}
}

int block_client_open(struct block_remote *remote, struct gyre_reactor *reactor,
		      const struct block_client_opts *opts, struct block_client **result)
{
	struct block_client *client = malloc(sizeof(*client));
	struct opening opening = { .client = client, .result = result };
	struct block_info known;
	bool seen = block_remote_info(remote, &known);

	if (!client) {
		block_say(&remote->opts.log, "out of memory");
		return -ENOMEM;
	}
	*client = (struct block_client){
		.remote = remote,
		.opts = *opts,
		.reactor = reactor,
		.link.state = GYRE_CHANNEL_CONNECTING,
		.volume = known.volume,
		.introduced = seen || remote->opts.is_mirror || block_id_is_set(&known.volume),
		.waiting = TAILQ_HEAD_INITIALIZER(client->waiting),
		.unsettled = TAILQ_HEAD_INITIALIZER(client->unsettled),
	};
	remote->references++;

	int error = gyre_reactor_post_wait(reactor, open_channel, &opening);

	if (error)
		client_free(client);
	return error ?: opening.error;
}

struct renewal {
	struct block_client *client;
	struct gyre_credentials *credentials;
};

static void renew(void *arg)
{
	const struct renewal *renewal = arg;
	struct block_client *client = renewal->client;

	if (client->channel && gyre_channel_set_credentials(client->channel, renewal->credentials))
		block_say(&client->remote->opts.log, "%s", gyre_last_error());
}

void block_client_set_credentials(struct block_client *client, struct gyre_credentials *credentials)
{
	gyre_reactor_post_wait(client->reactor, renew, &(struct renewal){ client, credentials });
}

static void release(struct block_client *client, int error)
{
	gyre_done_fn done = client->on_closed;
	void *arg = client->on_closed_arg;

	client_free(client);
	if (done)
		done(error, arg);
}

/* A hold that is left stays on the remote for good, since nothing can fence that change now. */
static void on_channel_closed(int error, void *arg)
{
	struct block_client *client = arg;
	struct block_remote *remote = client->remote;

	if (client->hold && remote->references > 2)
		block_say(&remote->opts.log,
			  "target %s: a thread has left while its failed change could still take "
			  "effect; restart the target, and %s",
			  remote->opts.address, remote->opts.remedy);
	advance_all(client);
	settle_up_to(client, UINT64_MAX);
	client->channel_closed = true;
	if (client->released)
		release(client, error);
}

static void close_channel(struct block_client *client, uint64_t drain_ns)
{
	struct gyre_channel *channel = client->channel;

	client->channel = NULL;
	if (channel)
		gyre_channel_close(channel, drain_ns, on_channel_closed, client);
}

void block_client_abort(struct block_client *client)
{
	close_channel(client, 0);
}

void block_client_close(struct block_client *client, uint64_t drain_ns, gyre_done_fn done,
			void *arg)
{
	client->released = true;
	client->on_closed = done;
	client->on_closed_arg = arg;
	if (client->channel_closed)
		release(client, 0);
	else
		close_channel(client, drain_ns);
}
