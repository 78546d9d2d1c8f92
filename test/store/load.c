/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Puts, gets and deletes through all nodes of app/store, and checks every object that it gets.
 * Usage: load LARGEST_BYTES ADDRESS...
 *
 * It writes every key, prints "listening on" as a server would, and goes on with half of the keys.
 * The others are never written again, so only the nodes' copying can keep them. It prints a line
 * for each 25 calls that succeed. After SIGTERM it reads every key once more, and waits
 * until the nodes' lists agree.
 */
#include <err.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "store.gyre.h"

#define LANES         4U
#define KEYS_PER_LANE 16U
#define WRITES_MAX    (1U << 24)
#define PATIENCE_NS   (60 * GYRE_SEC)
#define ABSENT        0U /* in place of the number of a write */

/*
 * A key's writes have rising numbers. A get must find the latest that has succeeded, or a later one
 * that has failed, since that may have been made even so.
 */
struct key {
	char name[400];
	uint32_t done;    /* the latest that has succeeded */
	bool may_be_gone; /* that one or a later one was a delete */
	unsigned copies;  /* in the nodes' lists */
	uint64_t version; /* of those */
};

enum phase {
	FILL,
	MIX,
	CHECK,
};

/* It makes one call at a time, on keys of its own. */
struct lane {
	struct key keys[KEYS_PER_LANE];
	struct key *key;
	enum phase phase;
	unsigned turn;       /* the next key, except in MIX */
	uint64_t give_up_at; /* if no call has succeeded by then */
	uint32_t write;      /* the number of the one that is under way */
	bool deletes;
	struct iovec data;
};

static struct gyre_group *nodes;
static struct lane lanes[LANES];
static const struct key *key_of_put[WRITES_MAX];
static uint32_t writes;
static size_t largest;
static unsigned lists_open;
static const struct key *odd_key; /* whose copies differ */
static unsigned lanes_filled, lanes_checked, successes, failures;
static atomic_bool stops;

static void next_call(struct lane *lane);
static void list_copies(void);

static void must(int error)
{
	if (error)
		errx(1, "%s", gyre_last_error());
}

/* An object starts with the number of its write, from which its size and its bytes follow. */
static size_t size_of(uint32_t write)
{
	size_t scale = write % 8 == 0 ? largest : write % 2 ? 600 : 9000;

	return sizeof(write) + (size_t)write * 2654435761U % scale;
}

static uint8_t byte_of(uint32_t write, size_t offset)
{
	return (uint8_t)(offset < sizeof(write) ? write >> 8 * offset : offset % 251 + write);
}

static uint32_t check_object(const struct key *key, const struct gyre_proto_result *result)
{
	uint32_t write = ABSENT;
	size_t offset = 0;

	if (result->attachment_len >= sizeof(write))
		memcpy(&write, result->attachment->iov_base, sizeof(write));
	if (write > writes || key_of_put[write] != key || result->attachment_len != size_of(write))
		errx(1, "%.20s has an object that was never put there", key->name);
	for (size_t i = 0; i < result->attachment_count; i++) {
		const uint8_t *bytes = result->attachment[i].iov_base;

		for (size_t j = 0; j < result->attachment[i].iov_len; j++, offset++) {
			if (bytes[j] != byte_of(write, offset))
				errx(1, "%.20s has a wrong byte at %zu", key->name, offset);
		}
	}
	return write;
}

static void count(struct lane *lane, const struct gyre_proto_result *result, bool has_failed)
{
	if (has_failed && (result->code != GYRE_CODE_UNAVAILABLE || gyre_now() > lane->give_up_at))
		errx(1, "%.20s: %s: %s", lane->key->name, gyre_code_name(result->code),
		     result->text);
	/* Nodes take one that has just started for dead, until their channels have tried again. */
	if (has_failed && lane->phase != MIX)
		lane->turn--;
	if (!has_failed)
		lane->give_up_at = gyre_now() + PATIENCE_NS;
	failures += has_failed;
	if (!has_failed && ++successes % 25 == 0)
		warnx("%u calls have succeeded", successes);
	next_call(lane);
}

static void on_got(const struct gyre_proto_result *result, const Store__Entry *entry, void *arg)
{
	struct lane *lane = arg;
	const struct key *key = lane->key;

	if (entry && check_object(key, result) < key->done)
		errx(1, "%.20s has an object from before write %u", key->name, key->done);
	if (result->code == GYRE_CODE_NOT_FOUND && !key->may_be_gone)
		errx(1, "%.20s has lost write %u", key->name, key->done);
	count(lane, result, !entry && result->code != GYRE_CODE_NOT_FOUND);
}

static void on_written(const struct gyre_proto_result *result, const Store__Entry *entry, void *arg)
{
	struct lane *lane = arg;

	if (entry)
		lane->key->done = lane->write;
	if (entry || lane->deletes)
		lane->key->may_be_gone = lane->deletes;
	count(lane, result, !entry);
}

static void start_write(struct lane *lane, const Store__Key *key, bool deletes)
{
	struct gyre_proto_call call = { .attachment = &lane->data, .attachment_count = 1 };

	if (writes == WRITES_MAX - 1)
		errx(1, "too many writes");
	lane->write = ++writes;
	lane->deletes = deletes;
	if (deletes) {
		must(store__store__delete__group(nodes, key, NULL, NULL, on_written, lane, NULL));
		return;
	}
	key_of_put[lane->write] = lane->key;
	lane->data.iov_len = size_of(lane->write);
	for (size_t i = 0; i < lane->data.iov_len; i++)
		((uint8_t *)lane->data.iov_base)[i] = byte_of(lane->write, i);
	must(store__store__put__group(nodes, key, &call, NULL, on_written, lane, NULL));
}

static void next_call(struct lane *lane)
{
	Store__Key key = STORE__KEY__INIT;
	long dice = random();

	if (lane->phase == FILL && lane->turn == KEYS_PER_LANE) {
		lane->phase = MIX;
		if (++lanes_filled == LANES)
			warnx("listening on nothing");
	}
	if (lane->phase == MIX && stops) {
		lane->phase = CHECK;
		lane->turn = 0;
	}
	if (lane->phase == CHECK && lane->turn == KEYS_PER_LANE) {
		if (++lanes_checked == LANES)
			list_copies();
		return;
	}

	unsigned index = lane->phase == MIX ? dice % KEYS_PER_LANE : lane->turn++;
	bool may_write = index % 2 == 0;

	lane->key = &lane->keys[index];
	key.key = lane->key->name;
	if (lane->phase == FILL || (lane->phase == MIX && may_write && dice / 16 % 4 != 0))
		start_write(lane, &key, lane->phase == MIX && dice / 64 % 8 == 0);
	else
		must(store__store__get__group(nodes, &key, NULL, NULL, on_got, lane, NULL));
}

static void on_listed(const struct gyre_proto_result *result, const Store__Entry *entry, void *arg)
{
	for (unsigned i = 0; i < LANES * KEYS_PER_LANE; i++) {
		struct key *key = &lanes[i / KEYS_PER_LANE].keys[i % KEYS_PER_LANE];

		if (strcmp(key->name, entry->key) != 0)
			continue;
		if (key->copies++ && key->version != entry->version)
			odd_key = key;
		key->version = entry->version;
	}
}

static void on_list_end(const struct gyre_proto_result *result, void *arg)
{
	if (result->code)
		errx(1, "a list has failed: %s", result->text);
	if (--lists_open)
		return;
	for (unsigned i = 0; i < LANES * KEYS_PER_LANE; i++) {
		struct key *key = &lanes[i / KEYS_PER_LANE].keys[i % KEYS_PER_LANE];

		if (key->copies != 3 && (key->copies || !key->may_be_gone))
			odd_key = key;
		key->copies = 0;
	}
	if (!odd_key)
		kill(getpid(), SIGUSR1);
	else if (gyre_now() > lanes[0].give_up_at)
		errx(1, "the copies of %.20s differ", odd_key->name);
	else
		list_copies();
}

static void list_copies(void)
{
	Store__ListRequest all = STORE__LIST_REQUEST__INIT;
	struct gyre_channel *channel;

	odd_key = NULL;
	while ((channel = gyre_group_channel(nodes, lists_open + 1))) {
		must(store__store__list__open(channel, &all, NULL, on_listed, on_list_end, NULL,
					      NULL));
		lists_open++;
	}
}

static void start(void *addresses)
{
	struct gyre_channel_opts channel;
	struct gyre_group_opts opts;
	gyre_member_id id = 0;

	gyre_channel_opts_init(&channel, sizeof(channel));
	channel.timeout_ns = PATIENCE_NS;
	gyre_group_opts_init(&opts, sizeof(opts));
	opts.channel = &channel;
	must(gyre_group_open(gyre_reactor_current(NULL), &opts, &nodes));
	for (char **address = addresses; *address; address++)
		must(gyre_group_add(nodes, ++id, *address));
	for (unsigned i = 0; i < LANES; i++) {
		lanes[i].give_up_at = gyre_now() + PATIENCE_NS;
		lanes[i].data.iov_base = malloc(largest + 9004);
		/* Some names are so long that the message follows the attachment. */
		for (unsigned j = 0; j < KEYS_PER_LANE; j++)
			snprintf(lanes[i].keys[j].name, sizeof(lanes[i].keys[j].name),
				 "load/%u/%u/%0*d", i, j, j % 3 ? 1 : 300, 0);
		next_call(&lanes[i]);
	}
}

int main(int argc, char **argv)
{
	struct gyre_opts opts;
	struct gyre *gyre;
	sigset_t signals;
	int caught;

	largest = argc > 2 ? strtoul(argv[1], NULL, 10) : 0;
	if (largest == 0)
		errx(2, "give the size of the largest object, and the nodes' addresses");
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGUSR1);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	gyre_opts_init(&opts, sizeof(opts));
	opts.cores = GYRE_CORES_UNPINNED;
	must(gyre_start(&opts, &gyre));
	must(gyre_reactor_post_wait(gyre_reactor_at(gyre, 0), start, argv + 2));
	while (sigwait(&signals, &caught) == 0 && caught == SIGTERM)
		stops = true;
	must(gyre_stop(gyre, GYRE_SEC));
	warnx("every object is right; %u calls have succeeded, and %u failed", successes, failures);
	return 0;
}
