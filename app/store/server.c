/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One node of the store. Each key has three copies, on the nodes that the group ranks first for it.
 * A write is done when two have it, and a read asks two for their version, so it meets every write
 * that is done. A node that starts copies its keys from the others before it listens.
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
	GTree *order;
	struct object *last;
	char *prefix;
	gyre_member_id node; /* that a scan is for, or 0 */
};

struct write {
	struct gyre_request *request;
	struct gyre_hold *hold;
	Store__Entry entry;
};

/* Counted by g_rc_box, since the third node may tell its version after the reply. */
struct read {
	struct gyre_request *request; /* NULL once the read has been decided */
	const Store__Key *key;
	unsigned answers, failures;
	uint64_t version;
	gyre_member_id holders[QUORUM]; /* of that version */
	size_t holder_count;
};

static struct gyre_group *nodes;
static gyre_member_id self;
static char **addresses;
static unsigned scans;
static GList *watchers;
static uint64_t latest_version;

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
	bool is_list = cursor->order == objects_by_key, is_scan = cursor->node != 0;

	for (GTreeNode *next = g_tree_upper_bound(cursor->order, cursor->last); next;
	     next = g_tree_node_next(next)) {
		struct object *object = g_tree_node_key(next);
		const char *key = object->entry.key;

		if (g_str_has_prefix(key, cursor->prefix) && !(is_list && object->entry.deleted) &&
		    (!is_scan || has_copy(cursor->node, key)) &&
		    store__store__list__send(stream, &object->entry, &object->data, is_scan))
			return;
		g_rc_box_release(cursor->last);
		cursor->last = g_rc_box_acquire(object);
	}
	if (is_list || is_scan)
		gyre_stream_end(stream, GYRE_CODE_OK, NULL);
}

static void cursor_free(int error, void *arg)
{
	struct cursor *cursor = arg;

	watchers = g_list_remove(watchers, cursor);
	g_rc_box_release(cursor->last);
	g_free(cursor->prefix);
	g_free(cursor);
}

static void serve_stream(struct gyre_request *request, GTree *order, const char *prefix,
			 char *after, gyre_member_id node)
{
	struct cursor *cursor = g_new(struct cursor, 1);

	*cursor = (struct cursor){ .order = order, .prefix = g_strdup(prefix), .node = node };
	cursor->last = object_new(&(Store__Entry){ .key = after ?: (char[]){ "" } }, 0);
	if (gyre_stream_accept(request, advance, cursor_free, cursor, &cursor->stream))
		cursor_free(0, cursor);
	else if (order == objects_by_change && !node)
		watchers = g_list_prepend(watchers, cursor);
}

static void list(struct gyre_request *request, const Store__ListRequest *wish, void *arg)
{
	serve_stream(request, objects_by_key, wish->prefix, wish->after, 0);
}

static void watch(struct gyre_request *request, const Store__WatchRequest *wish, void *arg)
{
	serve_stream(request, objects_by_change, wish->prefix, NULL, 0);
}

static void scan(struct gyre_request *request, const Store__ScanRequest *wish, void *arg)
{
	if (wish->node == 0)
		gyre_reply_error(request, GYRE_CODE_INVALID_ARGUMENT, "nodes count from 1");
	else
		serve_stream(request, objects_by_change, "", NULL, wish->node);
}

static void store(struct object *object)
{
	if (!objects_insert(object))
		return;
	latest_version = MAX(latest_version, object->entry.version);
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

static void release_object(int error, void *object)
{
	g_rc_box_release(object);
}

static void read_copy(struct gyre_request *request, const Store__Key *key, void *arg)
{
	struct object *object = objects_find(key->key);

	if (!object || object->entry.deleted) {
		gyre_reply_error(request, GYRE_CODE_NOT_FOUND, "there is no object %s", key->key);
		return;
	}

	struct gyre_attachment data = { &object->data, 1, release_object, object };

	g_rc_box_acquire(object);
	if (store__replica__read__reply(request, &object->entry, &data))
		g_rc_box_release(object);
}

static void on_quorum(const struct gyre_proto_result *result, const Store__Entry *none, void *arg)
{
	struct write *write = arg;

	if (result->code)
		unavailable(write->request, result->text);
	else
		store__store__put__reply(write->request, &write->entry, NULL);
}

static void on_all_written(int error, void *write)
{
	gyre_hold_release(((struct write *)write)->hold);
	g_free(write);
}

/* The request's buffer is held, since the third copy may still be sent from it after the reply. */
static void replicate(struct gyre_request *request, char *key, bool deletes)
{
	struct gyre_policy policy = { .key = key, .key_len = strlen(key), .copies = COPIES };
	struct gyre_proto_call call = { .parent = request };
	size_t size = gyre_proto_attachment_len(request);

	if (!*key || policy.key_len > KEY_MAX || size > (deletes ? 0 : OBJECT_MAX)) {
		gyre_reply_error(request, GYRE_CODE_INVALID_ARGUMENT,
				 "a key has 1 to %u bytes, and only Put takes data: up to %u bytes",
				 KEY_MAX, OBJECT_MAX);
		return;
	}

	struct write *write = g_new(struct write, 1);
	uint64_t time = MAX((uint64_t)g_get_real_time(), (latest_version >> 8) + 1);

	*write = (struct write){ .request = request, .entry = STORE__ENTRY__INIT };
	write->entry.key = key;
	write->entry.version = latest_version = time << 8 | self;
	write->entry.size = size;
	write->entry.deleted = deletes;
	policy.need = QUORUM;
	policy.released = on_all_written;
	call.attachment = gyre_proto_attachment(request, &call.attachment_count);
	must(gyre_request_hold(request, &write->hold));
	if (store__replica__write__group(nodes, &write->entry, &call, &policy, on_quorum, write,
					 NULL)) {
		unavailable(request, gyre_last_error());
		on_all_written(0, write);
	}
}

static void put(struct gyre_request *request, const Store__Key *key, void *arg)
{
	replicate(request, key->key, false);
}

static void delete_object(struct gyre_request *request, const Store__Key *key, void *arg)
{
	replicate(request, key->key, true);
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

static void read_from_holders(struct read *read)
{
	struct gyre_request *request = g_steal_pointer(&read->request);
	struct gyre_policy hedged = { .hedge_ns = GYRE_MSEC, .hedge_percentile = 95 };
	struct gyre_proto_call call = { .parent = request };

	hedged.members = read->holders;
	hedged.member_count = read->holder_count;
	if (store__replica__read__group(nodes, read->key, &call, &hedged, on_read, request, NULL))
		unavailable(request, gyre_last_error());
}

static void on_stat(const struct gyre_proto_result *result, const Store__Entry *entry, void *arg)
{
	struct read *read = arg;

	if (read->request && !entry && ++read->failures > COPIES - QUORUM) {
		unavailable(g_steal_pointer(&read->request), result->text);
	} else if (read->request && entry) {
		if (entry->version > read->version)
			read->holder_count = 0;
		read->version = MAX(read->version, entry->version);
		if (entry->version == read->version)
			read->holders[read->holder_count++] = gyre_group_answerer(nodes);
		if (++read->answers == QUORUM)
			read_from_holders(read);
	}
	g_rc_box_release(read);
}

static void get(struct gyre_request *request, const Store__Key *key, void *arg)
{
	struct read *read = g_rc_box_new(struct read);
	struct gyre_proto_call call = { .parent = request };
	gyre_member_id owners[COPIES];

	*read = (struct read){ .request = request, .key = key };
	gyre_group_rank(nodes, key->key, strlen(key->key), owners, COPIES);
	for (unsigned i = 0; i < COPIES && read->request; i++) {
		struct gyre_policy one = { .members = &owners[i], .member_count = 1 };

		if (store__replica__stat__group(nodes, key, &call, &one, on_stat, read, NULL))
			unavailable(g_steal_pointer(&read->request), gyre_last_error());
		else
			g_rc_box_acquire(read);
	}
	g_rc_box_release(read);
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
	struct gyre_proto_call if_up = { .flags = GYRE_CALL_FAIL_FAST };
	Store__ScanRequest wish = STORE__SCAN_REQUEST__INIT;
	struct gyre_group_opts opts;

	gyre_group_opts_init(&opts, sizeof(opts));
	opts.calls = 8192;
	must(gyre_group_open(reactor, &opts, &nodes));
	wish.node = self;
	for (gyre_member_id id = 1; addresses[id]; id++) {
		must(gyre_group_add(nodes, id, addresses[id]));
		scans += id != self;
		if (id != self)
			must(store__replica__scan__open(gyre_group_channel(nodes, id), &wish,
							&if_up, on_scanned, on_scan_end,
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
