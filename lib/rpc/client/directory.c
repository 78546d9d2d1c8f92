/* SPDX-License-Identifier: BSD-3-Clause */

/* Fetching a server's directory of methods, and looking calls' names up in it. */
#include <stdlib.h>

#include "rpc/client/channel.h"

uint32_t gyre_method_named(const char *name)
{
	int index = name && name[0] && strnlen(name, GYRE_NAME_MAX) < GYRE_NAME_MAX
			    ? names_intern(name)
			    : -1;

	return index < 0 ? GYRE_METHOD_INVALID : NAME_BASE + (uint32_t)index;
}

const struct gyre_method_info *listing_search(struct listing *listing, uint32_t name, int *error)
{
	const char *text = names_at(name - NAME_BASE) ?: "";
	const struct gyre_method_info *methods = listing->methods;
	uint32_t first = 0;

	for (uint32_t end = listing->count; first < end;) {
		uint32_t middle = (first + end) / 2;

		if (strcmp(methods[middle].name, text) < 0)
			first = middle + 1;
		else
			end = middle;
	}
	*error = -ENOSYS;
	if (first == listing->count || strcmp(methods[first].name, text) != 0)
		return NULL;
	*error = -ENOTUNIQ;
	if (first + 1 < listing->count && strcmp(methods[first + 1].name, text) == 0)
		return NULL;
	listing->cache[name % DIRECTORY_CACHE].name = (uint16_t)name;
	listing->cache[name % DIRECTORY_CACHE].index = (uint16_t)first;
	return &methods[first];
}

static bool is_current(const struct directory *directory)
{
	const struct client_session *session = &channel_of(directory)->session;

	return directory->latest && directory->latest->incarnation == session->run.incarnation;
}

/* An earlier run's number may be that of another method, of another class, in this session. */
const struct gyre_method_info *directory_guess(const struct directory *directory, uint32_t name)
{
	int error;

	return is_current(directory) ? listing_find(directory->latest, name, &error) : NULL;
}

/* Returns why the call cannot have its number from the directory, which is current. */
static int number_call(struct directory *directory, struct call *call)
{
	int error = -ENOSYS;
	const struct gyre_method_info *method = listing_find(directory->latest, call->name, &error);

	if (!method)
		return call->history.ran ? -ECONNRESET : error;
	if (!(method->flags & GYRE_METHOD_IDEMPOTENT) && unlikely(call_rerun_error(call)))
		return call_rerun_error(call);
	call->method = (uint16_t)method->number;
	return 0;
}

bool directory_resolve(struct directory *directory, struct call *call)
{
	if (likely(is_current(directory)) && number_call(directory, call) == 0)
		return true;
	directory->wanted = true;
	channel_schedule_review(channel_of(directory));
	return false;
}

void directory_note_new_session(struct directory *directory)
{
	struct call_table *calls = &channel_of(directory)->calls;

	if (is_current(directory))
		return;
	for (struct call *next, *call = call_table_first(calls, CALL_NEEDS_SLOT); call;
	     call = next) {
		next = TAILQ_NEXT(call, entry);
		if (call->flags & CALL_NAMED)
			call_move(calls, call, CALL_NEEDS_NAME);
	}
}

/* Only a server that is up can say that a name is unknown: its successor may know it. */
void directory_review(struct directory *directory)
{
	struct gyre_channel *channel = channel_of(directory);
	struct call *call;

	if (channel->state != CHANNEL_UP)
		return;
	if (channel->session.knows_extensions && !is_current(directory)) {
		if (!directory->asked)
			channel_send_later(channel, MSG_LIST);
		directory->asked = true;
		return;
	}
	while ((call = call_table_first(&channel->calls, CALL_NEEDS_NAME))) {
		if (!channel->session.knows_extensions) {
			call_fail(call, -EPROTONOSUPPORT);
		} else if (call->name == NAME_OF_LISTING) {
			call_keep_reply(call,
					&(struct gyre_result){ .outcome = GYRE_RAN, .args = "" });
		} else {
			int error = number_call(directory, call);

			if (error)
				call_fail(call, error);
			else
				call_queue_to_send(call);
		}
	}
}

/* Reads the entries into `methods`, unless that is NULL. Returns how many, or -1 if one is bad. */
static int parse(const char *bytes, uint32_t size, struct gyre_method_info *methods)
{
	int count = 0;

	for (const char *at = bytes; at < bytes + size; count++) {
		struct wire_method entry;
		const char *name = at + sizeof(entry);
		const char *end = name < bytes + size
					  ? memchr(name, '\0', (size_t)(bytes + size - name))
					  : NULL;

		if (!end || end == name || end - name >= GYRE_NAME_MAX || count == GYRE_METHODS)
			return -1;
		memcpy(&entry, at, sizeof(entry));
		if (entry.number >= GYRE_METHODS)
			return -1;
		if (methods)
			methods[count] =
				(struct gyre_method_info){ name, entry.number, entry.flags };
		at = end + 1;
	}
	return count;
}

static void adopt(struct directory *directory)
{
	struct gyre_channel *channel = channel_of(directory);
	int count = parse(directory->arriving, directory->total, NULL);

	if (count < 0) {
		wire_violation(channel->link, "its directory of methods is malformed");
		return;
	}

	struct listing *listing =
		calloc(1, sizeof(*listing) + (size_t)count * sizeof(listing->methods[0]) +
				  directory->total);

	if (!listing) {
		link_fail(channel->link, -ENOMEM, "cannot allocate the server's directory");
		return;
	}
	listing->incarnation = channel->session.run.incarnation;
	listing->count = (uint32_t)count;
	parse(memcpy(listing->methods + count, directory->arriving, directory->total),
	      directory->total, listing->methods);
	directory_fini(directory);
	directory->arriving = NULL;
	directory->latest = listing;
	/* Calls were refused by the classes that their names had until now. */
	if (channel->wants_room)
		channel->wants_room = ALL_CLASSES;
	channel_schedule_review(channel);
}

void directory_take_names(struct directory *directory, const struct message *message)
{
	const struct wire_header *header = message->header;
	struct link *link = channel_of(directory)->link;

	if (header->offset == 0 && header->total <= WIRE_DIRECTORY_MAX) {
		free(directory->arriving);
		directory->arriving = malloc((size_t)header->total + sizeof(struct wire_method));
		directory->received = 0;
		directory->total = header->total;
		if (!directory->arriving) {
			link_fail(link, -ENOMEM, "cannot allocate the server's directory");
			return;
		}
	}
	if (!directory->asked || !directory->arriving || !(header->flags & WIRE_INLINE) ||
	    header->offset != directory->received ||
	    header->payload_len > directory->total - directory->received) {
		wire_violation(link, "it sent names that do not continue its directory");
		return;
	}
	memcpy(directory->arriving + directory->received, message->payload, header->payload_len);
	directory->received += header->payload_len;
	if (directory->received == directory->total)
		adopt(directory);
}

void directory_fini(struct directory *directory)
{
	free(directory->arriving);
	free(directory->latest);
}
