/* SPDX-License-Identifier: BSD-3-Clause */

/* replicated.c: puts an object on at least two of three servers, or gets it from any. */
#include "command.h"

#include <semaphore.h>

#define COPIES 3
#define QUORUM 2

static gyre_member_id members[COPIES] = { 1, 2, 3 };
static struct gyre_policy policy = { .members = members, .member_count = COPIES };
static struct gyre_reactor *reactor;
static struct gyre_group *group;
static struct gyre_call call;
static sem_t finished;

/* Runs as soon as two servers have the object, or as soon as that has become impossible. */
static void on_put(const struct gyre_result *result, void *arg)
{
	print(result);
	warnx("stored at a quorum");
}

/* Runs when the last server has answered or failed. The payload is lent until then. */
static void on_released(int error, void *arg)
{
	if (error)
		warnx("a copy may be missing, and needs repair");
	else
		warnx("all copies are in place");
	sem_post(&finished);
}

static void strike_off(gyre_member_id member)
{
	for (size_t i = 0; i < policy.member_count; i++) {
		if (members[i] == member)
			members[i] = members[--policy.member_count];
	}
}

/* One server may have missed the put. Only if two lack the object has no put of it succeeded. */
static void on_got(const struct gyre_result *result, void *arg)
{
	if (!result->error && result->status == -ENOENT && policy.member_count > QUORUM) {
		strike_off(gyre_group_answerer(group));
		must(gyre_group_call(group, &call, &policy, on_got, NULL, NULL));
		return;
	}
	print(result);
	sem_post(&finished);
}

static void begin(void *arg)
{
	const struct gyre_channel_opts channel = channel_opts();
	struct gyre_group_opts opts;
	char **addresses = arg;

	gyre_group_opts_init(&opts, sizeof(opts));
	opts.channel = &channel;
	must(gyre_group_open(reactor, &opts, &group));
	for (size_t i = 0; i < COPIES; i++)
		must(gyre_group_add(group, members[i], addresses[i]));
	if (call.method == PUT) {
		policy.need = QUORUM;
		policy.released = on_released;
	}
	must(gyre_group_call(group, &call, &policy, policy.need ? on_put : on_got, NULL, NULL));
}

int main(int argc, char **argv)
{
	struct gyre *gyre;

	if (argc != 3 + COPIES)
		errx(2, "usage: replicated put|get NAME ADDRESS ADDRESS ADDRESS");
	call = describe(argv[1], argv[2]);
	gyre = start();
	reactor = gyre_reactor_at(gyre, 0);
	sem_init(&finished, 0, 0);
	must(gyre_reactor_post(NULL, reactor, begin, &argv[3]));
	sem_wait(&finished);
	must(gyre_stop(gyre, GYRE_SEC));
}
