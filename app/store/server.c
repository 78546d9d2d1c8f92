/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One node of the store. Each key has three copies, on the nodes that the group ranks first for it.
 * Every operation first asks two for their version, and a write is done when two have it, so each
 * meets all writes that are done. Streams from the other nodes bring what a node has missed.
 */
#include <err.h>
#include <errno.h>
#include <signal.h>

#include "objects.h"

#define COPIES     3U
#define QUORUM     2U
#define NODES_MAX  255
#define KEY_MAX    1024U
#define OBJECT_MAX (4U << 20)

/* A stream's place among the objects. */
struct cursor {
	struct gyre_stream *stream;
	struct iterator *place;
	gyre_member_id node; /* that a scan is for, or 0 */
	bool stays;          /* for the changes that are yet to come */
};

/* A Get, Put or Delete. Counted by g_rc_box, since the third node may answer after the reply. */
struct operation {
	struct gyre_request *request;
	const Store__Key *key;
	void (*proceed)(struct operation *op); /* once a quorum has answered; NULL from then on */
	unsigned answers, failures;
	Store__Entry entry;             /* has the highest version that was told, or the new one */
	gyre_member_id holders[QUORUM]; /* of the highest version */
	size_t holder_count;
	struct gyre_hold *hold;
};

static struct gyre_group *nodes;
static gyre_member_id self;
static char **addresses;
static unsigned scans;
static GList *watchers;

static void must(int error)
{
	if (error)
		errx(1, "%s", gyre_last_error());
}

static void unavailable(struct gyre_request *request, const char *cause)
{
	gyre_reply_error(request, GYRE_CODE_UNAVAILABLE, "no quorum: %s", cause);
}

static bool has_copy(gyre_member_id node, const char *key)
{
	gyre_member_id owners[COPIES] = { 0 };

	gyre_group_rank(nodes, key, strlen(key), owners, COPIES);
	return owners[0] == node || owners[1] == node || owners[2] == node;
}

/* Sends what lies behind the cursor, until the stream is full. Each stream is of entries. */
static void advance(struct gyre_stream *stream, void *arg)
{
	struct cursor *cursor = arg;
	struct object *object;

	for (; (object = iterator_peek(cursor->place)); iterator_pass(cursor->place, object)) {
		if ((!cursor->node || has_copy(cursor->node, object->entry.key)) &&
		    store__store__list__send(stream, &object->entry, &object->data, !!cursor->node))
			return;
	}
	if (!cursor->stays)
		gyre_stream_end(stream, GYRE_CODE_OK, NULL);
}

static void cursor_free(int error, void *arg)
{
	struct cursor *cursor = arg;

	watchers = g_list_remove(watchers, cursor);
	iterator_free(cursor->place);
	g_free(cursor);
}

static void serve_stream(struct gyre_request *request, struct iterator *place, gyre_member_id node,
			 bool stays)
{
	struct cursor *cursor = g_new(struct cursor, 1);

	*cursor = (struct cursor){ .place = place, .node = node, .stays = stays };
	if (gyre_stream_accept(request, advance, cursor_free, cursor, &cursor->stream))
		cursor_free(0, cursor);
	else if (cursor->stays)
		watchers = g_list_prepend(watchers, cursor);
}

static void list(struct gyre_request *request, const Store__ListRequest *wish, void *arg)
{
	serve_stream(request, iterator_by_key(wish->prefix, wish->after), 0, false);
}

static void watch(struct gyre_request *request, const Store__WatchRequest *wish, void *arg)
{
	serve_stream(request, iterator_by_change(wish->prefix), 0, true);
}

static void scan(struct gyre_request *request, const Store__ScanRequest *wish, void *arg)
{
	serve_stream(request, iterator_by_change(""), wish->node, wish->stays);
}

static void store(struct object *object)
{
	objects_insert(object);
	for (GList *link = watchers; link; link = link->next)
		advance(((struct cursor *)link->data)->stream, link->data);
}

static void on_fetched(int error, void *arg)
{
	struct object *object = arg;

	if (error) {
		gyre_reply_error(object->request, GYRE_CODE_CANCELLED, "the data did not arrive");
	} else {
		store(object);
		store__replica__write__reply(object->request, NULL, NULL);
	}
	g_rc_box_release(object);
}

static void write_copy(struct gyre_request *request, const Store__Entry *entry, void *arg)
{
	struct object *object = object_new(entry, gyre_proto_attachment_len(request));

	object->request = request;
	if (gyre_proto_fetch(request, &object->data, 1, on_fetched, object))
		on_fetched(-ECANCELED, object);
}

static void stat_copy(struct gyre_request *request, const Store__Key *key, void *arg)
{
	struct object *object = objects_find(key->key);

	store__replica__stat__reply(request, object ? &object->entry : NULL, NULL);
}

static void read_copy(struct gyre_request *request, const Store__Key *key, void *arg)
{
	struct object *object = objects_find(key->key);

	if (!object || object->entry.deleted) {
		gyre_reply_error(request, GYRE_CODE_NOT_FOUND, "there is no object %s", key->key);
		return;
	}

	struct gyre_attachment data = { &object->data, 1, object_release, object };

	g_rc_box_acquire(object);
	if (store__replica__read__reply(request, &object->entry, &data))
		g_rc_box_release(object);
}

static void on_quorum(const struct gyre_proto_result *result, const Store__Entry *none, void *arg)
{
	struct operation *op = arg;

	if (result->code)
		unavailable(op->request, result->text);
	else
		store__store__put__reply(op->request, &op->entry, NULL);
}

static void on_all_written(int error, void *op)
{
	gyre_hold_release(((struct operation *)op)->hold);
	g_rc_box_release(op);
}

/* The request's buffer is held, since the third copy may still be sent from it after the reply. */
static void replicate(struct operation *op)
{
	struct gyre_policy policy = { .key = op->entry.key, .copies = COPIES, .need = QUORUM };
	struct gyre_proto_call call = { .parent = op->request };

	op->entry.version = version_above(op->entry.version, self);
	policy.key_len = strlen(op->entry.key);
	policy.released = on_all_written;
	call.attachment = gyre_proto_attachment(op->request, &call.attachment_count);
	must(gyre_request_hold(op->request, &op->hold));
	g_rc_box_acquire(op);
	if (store__replica__write__group(nodes, &op->entry, &call, &policy, on_quorum, op, NULL)) {
		unavailable(op->request, gyre_last_error());
		on_all_written(0, op);
	}
}

static void release_reply(int error, void *message)
{
	gyre_proto_free(message);
}

/* Passes the data on in the buffers in which it has arrived. */
static void on_read(const struct gyre_proto_result *result, const Store__Entry *entry,
		    void *request)
{
	struct gyre_proto_result kept;

	if (result->code)
		gyre_reply_error(request, result->code, "%s", result->text);
	else if (gyre_proto_keep(result, &kept))
		gyre_reply_error(request, GYRE_CODE_RESOURCE_EXHAUSTED, "%s", gyre_last_error());
	else if (store__store__get__reply(
			 request, entry,
			 &(struct gyre_attachment){ kept.attachment, kept.attachment_count,
						    release_reply, (void *)kept.message }))
		gyre_proto_free(kept.message);
}

static void read_from_holders(struct operation *op)
{
	struct gyre_policy hedged = { .hedge_ns = GYRE_MSEC, .hedge_percentile = 95 };
	struct gyre_proto_call call = { .parent = op->request };

	hedged.members = op->holders;
	hedged.member_count = op->holder_count;
	if (store__replica__read__group(nodes, op->key, &call, &hedged, on_read, op->request, NULL))
		unavailable(op->request, gyre_last_error());
}

static void on_stat(const struct gyre_proto_result *result, const Store__Entry *entry, void *arg)
{
	struct operation *op = arg;

	if (op->proceed && !entry && ++op->failures > COPIES - QUORUM) {
		op->proceed = NULL;
		unavailable(op->request, result->text);
	} else if (op->proceed && entry) {
		if (entry->version > op->entry.version)
			op->holder_count = 0;
		op->entry.version = MAX(op->entry.version, entry->version);
		if (entry->version == op->entry.version)
			op->holders[op->holder_count++] = gyre_group_answerer(nodes);
		if (++op->answers == QUORUM)
			(*g_steal_pointer(&op->proceed))(op);
	}
	g_rc_box_release(op);
}

static void begin(struct gyre_request *request, const Store__Key *key,
		  void (*proceed)(struct operation *op), bool deletes)
{
	struct gyre_proto_call call = { .parent = request };
	size_t size = gyre_proto_attachment_len(request);
	gyre_member_id owners[COPIES];

	if (!*key->key || strlen(key->key) > KEY_MAX || size > (deletes ? 0 : OBJECT_MAX)) {
		gyre_reply_error(request, GYRE_CODE_INVALID_ARGUMENT,
				 "a key has 1 to %u bytes, and only Put takes data: up to %u bytes",
				 KEY_MAX, OBJECT_MAX);
		return;
	}

	struct operation *op = g_rc_box_new(struct operation);

	*op = (struct operation){ request, key, proceed, .entry = STORE__ENTRY__INIT };
	op->entry.key = key->key;
	op->entry.size = size;
	op->entry.deleted = deletes;
	gyre_group_rank(nodes, key->key, strlen(key->key), owners, COPIES);
	for (unsigned i = 0; i < COPIES && op->proceed; i++) {
		struct gyre_policy one = { .members = &owners[i], .member_count = 1 };

		g_rc_box_acquire(op);
		if (store__replica__stat__group(nodes, key, &call, &one, on_stat, op, NULL))
			on_stat(&(struct gyre_proto_result){ .text = gyre_last_error() }, NULL, op);
	}
	g_rc_box_release(op);
}

static void put(struct gyre_request *request, const Store__Key *key, void *arg)
{
	begin(request, key, replicate, false);
}

static void get(struct gyre_request *request, const Store__Key *key, void *arg)
{
	begin(request, key, read_from_holders, false);
}

static void delete_object(struct gyre_request *request, const Store__Key *key, void *arg)
{
	begin(request, key, replicate, true);
}

static void on_scanned(const struct gyre_proto_result *result, const Store__Entry *entry, void *arg)
{
	struct gyre_buffers data = { result->attachment, result->attachment_count,
				     result->attachment_len };
	struct object *object = object_new(entry, data.length);

	gyre_buffers_read(&data, 0, object->data.iov_base, data.length);
	store(object);
	g_rc_box_release(object);
}

/* Reads a node's changes for as long as it runs, also after having been cut off as too slow. */
static void follow(const struct gyre_proto_result *end, void *channel)
{
	Store__ScanRequest wish = STORE__SCAN_REQUEST__INIT;

	wish.node = self;
	wish.stays = true;
	if (!end || end->error == -ENOBUFS)
		store__replica__scan__open(channel, &wish, NULL, on_scanned, follow, channel, NULL);
}

static void on_state(struct gyre_channel *channel, const struct gyre_channel_event *now, void *arg)
{
	if (now->state == GYRE_CHANNEL_UP && now->new_session)
		follow(NULL, channel);
}

/* A node that is not up has no objects. One that fails midway may have had an only copy. */
static void on_scan_end(const struct gyre_proto_result *result, void *arg)
{
	if (result->code && result->error != -ENOTCONN)
		errx(1, "cannot copy the objects of %s: %s", (char *)arg, result->text);
	if (--scans == 0)
		kill(getpid(), SIGUSR1);
}

static void join(void *reactor)
{
	struct gyre_proto_call if_up = { GYRE_CALL_FAIL_FAST, .timeout_ns = 10 * GYRE_SEC };
	Store__ScanRequest wish = STORE__SCAN_REQUEST__INIT;
	struct gyre_channel_opts streams;
	struct gyre_channel *channel;
	struct gyre_group_opts opts;

	gyre_channel_opts_init(&streams, sizeof(streams));
	streams.on_state = on_state;
	streams.timeout_ns = GYRE_TIMEOUT_MAX;
	gyre_group_opts_init(&opts, sizeof(opts));
	opts.calls = 8192;
	must(gyre_group_open(reactor, &opts, &nodes));
	wish.node = self;
	for (gyre_member_id id = 1; addresses[id]; id++) {
		must(gyre_group_add(nodes, id, addresses[id]));
		if (id == self)
			continue;
		/* The streams have a channel of their own, which the group's calls cannot fill. */
		must(gyre_channel_open(reactor, addresses[id], &streams, &channel));
		must(store__replica__scan__open(channel, &wish, &if_up, on_scanned, on_scan_end,
						addresses[id], NULL));
	}
}

int main(int argc, char **argv)
{
	const struct store__store__handlers outer = { put, get, delete_object, list, watch };
	const struct store__replica__handlers inner = { write_copy, stat_copy, read_copy, scan };
	const struct gyre_service services[] = { store__store__service(&outer, NULL),
						 store__replica__service(&inner, NULL) };
	struct gyre_server_opts server_opts;
	struct gyre_server *server;
	struct gyre_opts opts;
	struct gyre *gyre;
	sigset_t signals;

	if (argc < 2 + (int)COPIES || argc > 2 + NODES_MAX ||
	    !g_ascii_string_to_unsigned(argv[1], 10, 1, (uint64_t)argc - 2, &self, NULL))
		errx(2, "usage: store-server N ADDRESS ADDRESS ADDRESS...\n"
			"Give every node the same addresses. This one listens on the Nth.");
	addresses = argv + 1;
	scans = (unsigned)argc - 3;
	objects_init();
	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGUSR1);
	sigprocmask(SIG_BLOCK, &signals, NULL);

	gyre_opts_init(&opts, sizeof(opts));
	opts.cores = GYRE_CORES_UNPINNED;
	gyre_server_opts_init(&server_opts, sizeof(server_opts));
	server_opts.max_payload = OBJECT_MAX + 2 * KEY_MAX;
	must(gyre_start(&opts, &gyre));
	must(gyre_proto_server_create(gyre, services, 2, NULL, &server_opts, &server));
	must(gyre_reactor_post_wait(gyre_reactor_at(gyre, 0), join, gyre_reactor_at(gyre, 0)));
	for (int caught; sigwait(&signals, &caught) == 0 && caught == SIGUSR1;) {
		must(gyre_server_listen(server, addresses[self], NULL));
		warnx("listening on %s", addresses[self]);
	}
	return gyre_stop(gyre, GYRE_SEC) != 0;
}
