/* SPDX-License-Identifier: BSD-3-Clause */

/* Ties a stream of output to its host, and tells a second look at a host from a second host. */
#include <string.h>

#include "reader.h"

#define IDENTITY_LINES 8 /* ibstat prints a GUID at most this far below its heading */

/* The last time that a tool described an item. */
struct description {
	unsigned run;
	unsigned breaks;
	uint64_t identity;
	const char *line;
};

void stream_restart(struct reader *reader, const char *name, bool inferred)
{
	*reader->stream = (struct stream){
		.name = name ? arena_copy(&reader->fabric->arena, name) : NULL,
		.inferred = inferred,
		.serial = ++reader->serials,
		.open.run = reader->run,
	};
}

struct host *stream_host(struct reader *reader)
{
	struct stream *stream = reader->stream;

	if (stream->host)
		return stream->host;
	if (stream->inferred)
		reader_add_once(reader, reader->inferred, stream->name);
	stream->host = stream->name ? host_get(reader->fabric, stream->name)
				    : host_new_unnamed(reader->fabric, reader_place(reader));
	stream->host->container |=
		table_find(reader->index, "container %s", stream->host->name) != NULL;
	return stream->host;
}

void stream_interrupt(struct reader *reader, const char *prose)
{
	static struct pattern elsewhere = {
		.source = "(?i)\\b(?:(?:an)?other|second|client|server|peer|remote|sender|receiver|"
			  "target|initiator|(?:host|node|machine) ?[a-b\\d])\\b"
	};
	static struct pattern again = {
		.source = "(?i)\\b(?:after\\w*|later|again|reboot\\w*|restart\\w*|"
			  "re-?(?:plug|seat)\\w*)\\b"
	};
	static struct pattern later = {
		.source = "(?i)\\b(?:now|then)\\b|(?<![\\w:])\\d\\d?:\\d\\d:\\d\\d(?![\\w:])"
	};
	static struct pattern sentence = { .source = "^[^:=]* [^:=]*:?$" };

	if (text_match(&elsewhere, prose, NULL)) {
		reader->breaks++;
	} else if (text_match(&again, prose, NULL)) {
		reader->run++;
		reader->breaks -= reader->remarks;
		reader->remarks = 0;
		reader->resumed = true;
	} else if (text_match(&later, prose, NULL)) {
		reader->run++;
	} else if (!reader->resumed && text_match(&sentence, prose, NULL)) {
		reader->breaks++;
		reader->remarks++;
	}
}

/* The GUID or MAC address under the heading that is being read; 0 if it is absent or masked. */
static uint64_t find_identity(const struct reader *reader)
{
	static struct pattern heading = {
		.source = "^(?:CA:? '|hca_id:|Infiniband device |\\d+: \\S+: |\\S+: flags=)"
	};
	static struct pattern identity = {
		.source = "^(?:(?:Node|Port) GUID:|node_guid:|default gid: ?(?:\\w+:){4}|"
			  "(?:link/)?ether|link/infiniband (?:\\w\\w:){12}) ?(\\S+)"
	};
	struct fields fields;

	if (!text_match(&heading, reader_peek(reader, 0), NULL))
		return 0;
	for (unsigned i = 1; i <= IDENTITY_LINES; i++) {
		const char *line = reader_peek(reader, i);

		if (text_match(&identity, line, &fields))
			return text_guid(fields.at[0]);
		if (text_match(&heading, line, NULL))
			break;
	}
	return 0;
}

/* A netdev that has one address here and another there is likelier to be two netdevs. */
static bool differ_in_address(const char *a, const char *b)
{
	static struct pattern address = { .source = " (\\d+\\.\\d+\\.\\d+\\.\\d+)" };
	struct fields first, second;

	return text_match(&address, a, &first) && text_match(&address, b, &second) &&
	       strcmp(first.at[0], second.at[0]) != 0;
}

static bool is_same_host(const struct reader *reader, const struct description *before,
			 const struct description *now)
{
	const struct command *command = reader->now.command;

	if (before->identity && now->identity)
		return before->identity == now->identity;
	if (command->reach == REACH_MANY || differ_in_address(before->line, now->line))
		return false;
	return command->repeats || (before->run != now->run && before->breaks == now->breaks);
}

static void **description_cell(struct reader *reader, const char *item)
{
	return table_cell(reader->index, "described %u %s %s", reader->stream->serial,
			  reader->tool ? reader->tool : "", item);
}

struct host *reader_host(struct reader *reader, const char *item)
{
	struct stream *stream = reader->stream;

	if (stream->prefixed)
		return stream_host(reader);

	const struct description *before = *description_cell(reader, item);
	struct description *now = arena_alloc(&reader->fabric->arena, sizeof(*now));

	*now = (struct description){ reader->run, reader->breaks, find_identity(reader),
				     reader_peek(reader, 0) };
	if ((before && !is_same_host(reader, before, now)) || (stream->hint && !stream->name))
		stream_restart(reader, stream->hint, stream->hint != NULL);
	stream->hint = NULL;
	*description_cell(reader, item) = now;
	return stream_host(reader);
}
