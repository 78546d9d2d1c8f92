/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Sending a command to a mirror. Gyre carries it over broken links. What is left to do here is a
 * call that ends without a reply: it may still run, until a fence says otherwise.
 */
#include "mirror.h"

#include "console.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

/* How long each fence behind a failed change waits. One that fails is followed by the next. */
#define REFENCE_NS (10 * GYRE_SEC)

/* Why the server at a mirror's address will not do, or NULL. See block_hello_check(). */
static const char *unfitness(const struct gyre_channel_event *event, struct block_info *info)
{
	if (event->state == GYRE_CHANNEL_UP &&
	    block_info_decode(event->greeting, event->greeting_len, info) == 0)
		return NULL;
	if (event->state == GYRE_CHANNEL_UP)
		return "it is not a block target";
	switch (event->connected ? event->error : 0) {
	case -EPROTO:
	case -EPROTONOSUPPORT:
		return "it does not speak this block protocol";
	case -ERANGE:
		return "it is not of the same size";
	case -EROFS:
		return "it is read-only";
	case -EOPNOTSUPP:
		return "that kind of target cannot be a mirror";
	default:
		return NULL;
	}
}

static void on_state(struct gyre_channel *channel, const struct gyre_channel_event *event,
		     void *arg)
{
	struct mirror *mirror = arg;
	struct block_info info = { 0 };
	const char *unfit = unfitness(event, &info);

	if (event->state == GYRE_CHANNEL_UP)
		mirror->wrong_service = unfit != NULL;
	snprintf(mirror->trouble, TROUBLE_MAX, "%s", unfit ?: event->error ? event->cause : "");
	if (event->state == GYRE_CHANNEL_UP && !unfit) {
		mirror->info = info;
		mirror->greeted(mirror->arg);
	}
	if (mirror->first.over)
		return;
	mirror->first.over = true;
	memcpy(mirror->first.trouble, mirror->trouble, TROUBLE_MAX);
	latch_done(unfit ? -EPROTO : 0, &mirror->first.unfit);
}

int mirror_open(struct mirror *mirror, struct gyre_reactor *reactor, const char *address,
		const struct block_hello *hello, struct boot_watch *watch, uint32_t copies,
		gyre_fn greeted, void *arg)
{
	struct gyre_channel_opts opts;

	*mirror = (struct mirror){
		.address = address, .watch = watch, .greeted = greeted, .arg = arg
	};
	latch_init(&mirror->first.unfit);
	gyre_channel_opts_init(&opts, sizeof(opts));
	opts.depth = copies; /* each has one call or one fence, so there is never an -EAGAIN */
	opts.greeting = hello;
	opts.greeting_len = sizeof(*hello);
	opts.on_state = on_state;
	opts.arg = mirror;
	return gyre_channel_open(reactor, address, &opts, &mirror->channel);
}

bool mirror_await(struct mirror *mirror)
{
	int unfit = latch_wait(&mirror->first.unfit);

	if (unfit)
		console_say("cannot use mirror %s: %s", mirror->address, mirror->first.trouble);
	else if (*mirror->first.trouble)
		console_say("mirror %s is away, and writes will wait for it: %s", mirror->address,
			    mirror->first.trouble);
	return !unfit;
}

int mirror_check(struct mirror *mirror, const struct command *command)
{
	const struct block_info *info = &mirror->info;
	const struct block_args *args = &command->args;
	const char *cause = mirror->trouble;
	char limits[128];
	int error;

	if (!mirror_is_known(mirror)) {
		error = -ETIMEDOUT;
	} else if (!block_offers(info, command->method, args->flags)) {
		error = -EOPNOTSUPP;
		cause = info->features & BLOCK_CAN_ZERO ? "it lacks FUA" : "it lacks zero or FUA";
	} else {
		error = block_range_check(info, command->method, args->offset, args->length);
		if (!error)
			return 0;
		snprintf(limits, sizeof(limits),
			 "it takes multiples of %" PRIu32 " bytes, up to %" PRIu64,
			 info->block_size, block_length_max(info, command->method));
		cause = limits;
	}
	command_log_failure(command, &mirror->quiet_until, "mirror", mirror->address, error, cause);
	return error;
}

void mirror_close(struct mirror *mirror)
{
	if (mirror->channel)
		gyre_channel_close(mirror->channel, 0, NULL, NULL);
	mirror->channel = NULL;
}

static void log_failure(struct copy *copy, int error)
{
	struct mirror *mirror = copy->mirror;

	command_log_failure(copy->command, &mirror->quiet_until, "mirror", mirror->address, error,
			    error == -ENOLINK ? BLOCK_DOUBT ", restart this primary"
					      : mirror->trouble);
}

static void answer(struct copy *copy, int error)
{
	if (error)
		log_failure(copy, error);
	copy->answered(error, copy->arg);
}

static void conclude(struct copy *copy, int error)
{
	answer(copy, error);
	copy->settled(copy->arg);
}

/* Never 0, which would stand for the channel's own timeout. */
static uint64_t time_left(const struct copy *copy)
{
	uint64_t now = gyre_now();

	return copy->deadline > now ? MIN(copy->deadline - now, GYRE_TIMEOUT_MAX) : 1;
}

static void fence(struct copy *copy, uint64_t timeout_ns, gyre_done_fn done)
{
	struct gyre_channel *channel = copy->mirror->channel;
	int error = channel ? gyre_channel_fence(channel, timeout_ns, done, copy) : -ESHUTDOWN;

	if (error)
		done(error, copy);
}

/* Fences until that succeeds or the target stops, after which no change can follow. */
static void settle(int error, void *arg)
{
	struct copy *copy = arg;

	if (error == -ENOLINK)
		log_failure(copy, error);
	if (error == -ETIMEDOUT || error == -ENOLINK)
		fence(copy, REFENCE_NS, settle);
	else
		copy->settled(copy->arg);
}

static void give_up(struct copy *copy, int error)
{
	answer(copy, error);
	fence(copy, REFENCE_NS, settle);
}

/* The range is still claimed, so once the first try is out of the way a second does no harm. */
static void send_again(int error, void *arg)
{
	struct copy *copy = arg;

	if (error)
		give_up(copy, error);
	else
		mirror_send(copy->mirror, copy);
}

static void acknowledged(struct copy *copy)
{
	const struct command *command = copy->command;
	struct mirror *mirror = copy->mirror;
	int error = 0;

	if (!boot_watch_accept(mirror->watch, mirror->info.boot, command->method,
			       command->args.flags, copy->mark)) {
		error = -EIO;
		command_log_failure(command, &mirror->quiet_until, "mirror", mirror->address, error,
				    BOOT_LOSS);
	}
	copy->answered(error, copy->arg);
	copy->settled(copy->arg);
}

static void on_result(const struct gyre_result *result, void *arg)
{
	struct copy *copy = arg;
	int error = result->error ?: copy->mirror->wrong_service ? -EPROTO : result->status;

	if (!error)
		acknowledged(copy);
	else if (result->outcome != GYRE_MAY_HAVE_RUN || copy->command->method == BLOCK_FLUSH)
		conclude(copy, error);
	else if (error == -ECONNRESET) /* the mirror has restarted, or ended the session */
		fence(copy, time_left(copy), send_again);
	else
		give_up(copy, error);
}

void mirror_send(struct mirror *mirror, struct copy *copy)
{
	const struct command *command = copy->command;
	struct block_args args =
		block_args_encode(command->args.offset, command->args.length, command->args.flags);
	struct gyre_call call = {
		.method = command->method,
		.timeout_ns = time_left(copy),
		.args = &args,
		.args_len = sizeof(args),
		.payload = command->data,
		.payload_count = command->segments,
	};
	int error = -ESHUTDOWN;

	copy->mirror = mirror;
	copy->mark = boot_watch_mark(mirror->watch);
	if (mirror->channel)
		error = gyre_call_start(mirror->channel, &call, on_result, copy, NULL);
	if (error)
		conclude(copy, error);
}
