/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Takes each line to the rule that knows it. There are two passes, because prose names hosts that
 * only a later switch listing or prompt shows to be hosts.
 */
#include "reader.h"

#include <string.h>

#include "findings.h"

const char *reader_place(struct reader *reader)
{
	return arena_format(&reader->fabric->arena, "line %u of %s", reader->line + 1,
			    reader->input->name);
}

void stream_restart(struct reader *reader, const char *name, bool inferred)
{
	*reader->stream = (struct stream){
		.name = name ? arena_copy(&reader->fabric->arena, name) : NULL,
		.inferred = inferred,
		.serial = ++reader->serials,
	};
}

/* Adds `text` to `list`, unless it is there. */
static void add_once(struct reader *reader, GPtrArray *list, const char *text)
{
	void **cell = table_cell(reader->index, "in %p %s", (void *)list, text);

	if (!*cell)
		g_ptr_array_add(list, *cell = (void *)text);
}

static void **described(struct reader *reader, const char *item)
{
	return table_cell(reader->index, "described %u %s %s", reader->stream->serial, reader->tool,
			  item);
}

struct host *reader_host(struct reader *reader, const char *item)
{
	struct stream *stream = reader->stream;

	if (!stream->prefixed) {
		if (*described(reader, item) || (stream->hint && !stream->name))
			stream_restart(reader, stream->hint, stream->hint != NULL);
		stream->hint = NULL;
		*described(reader, item) = stream;
	}
	if (stream->host)
		return stream->host;
	if (stream->inferred)
		add_once(reader, reader->inferred, stream->name);
	stream->host = stream->name ? host_get(reader->fabric, stream->name)
				    : host_new_unnamed(reader->fabric, reader_place(reader));
	return stream->host;
}

static bool try_rules(struct reader *reader, struct rule *const *sets, const char *line)
{
	struct fields fields;

	for (; *sets; sets++) {
		for (struct rule *rule = *sets; rule->read; rule++) {
			if (!strstr(line, rule->needle) ||
			    !text_match(&rule->pattern, line, &fields))
				continue;
			reader->tool = rule->tool;
			if (!rule->read(reader, fields.at))
				continue;
			if (rule->tool)
				add_once(reader, reader->tools, rule->tool);
			return true;
		}
	}
	return false;
}

/* Tries the line as it is, then as "host: line". */
static bool read_line(struct reader *reader, struct rule *const *sets, const char *line)
{
	static struct pattern prefixed = { .source = "^(" HOSTNAME "): (.*)" };
	struct stream *outer = reader->stream;
	struct fields fields;

	if (try_rules(reader, sets, line))
		return true;
	if (!strstr(line, ": ") || !text_match(&prefixed, line, &fields))
		return false;

	void **cell = table_cell(reader->index, "stream %p %s", (void *)sets, fields.at[0]);

	if (!*cell) {
		reader->stream = *cell = arena_alloc(&reader->fabric->arena, sizeof(*outer));
		stream_restart(reader, fields.at[0], false);
		reader->stream->prefixed = true;
	}
	reader->stream = *cell;
	reader->stream->filtered = outer->filtered;

	bool known = try_rules(reader, sets, fields.at[1]);

	reader->stream = outer;
	return known;
}

/* A pass returns whether it has used the line up. */
static bool first_pass(struct reader *reader, const char *line)
{
	static struct rule *const sets[] = { cabling_rules, NULL };

	if (read_line(reader, sets, line))
		return true;
	if (strstr(line, "iblinkinfo") || strstr(line, "ibnetdiscover"))
		stream_restart(reader, NULL, false);
	attribute_learn_prompt(reader, line);
	return false;
}

static bool second_pass(struct reader *reader, const char *line)
{
	static struct rule *const sets[] = { port_rules, netdev_rules, NULL };
	static struct pattern output = {
		.source = "==\\(|port \\d+ .*==|flags=\\d|physical_state |^inet6? "
			  "\\S*\\d|\"[SH]-\\w+\""
			  "|^(?:Physical state|phys state|hca_id):|> mtu \\d"
	};
	static struct pattern filler = {
		.source =
			"^(?:valid_lft|[RT]X|altname|ether|link/(?:ether|loopback)|collisions|LMC|"
			"(?:Firm|Hard)ware version|(?:Node|System image) GUID|Capability mask)\\b"
	};

	if (read_line(reader, sets, line) || text_match(&filler, line, NULL))
		return true;
	if (strlen(line) > TEXT_LINE_MAX || text_match(&output, line, NULL)) {
		g_ptr_array_add(reader->skipped, (void *)reader_place(reader));
		/* It may have been a heading: what follows is not the previous netdev's. */
		reader->stream->netdev = NULL;
	} else {
		attribute_line(reader, line);
	}
	return false;
}

static void run_pass(struct reader *reader, bool (*pass)(struct reader *, const char *))
{
	const struct input *input;

	list_for_each(input, reader->fabric->inputs) {
		reader->input = input;
		reader->previous = "";
		attribute_input(reader);
		for (reader->line = 0; reader->line < input->lines->len; reader->line++) {
			char *line = input->lines->pdata[reader->line];

			if (!*line)
				continue;
			if (pass(reader, line))
				*line = '\0';
			reader->previous = line;
		}
	}
}

bool read_inputs(struct fabric *fabric)
{
	struct stream stream;
	struct reader reader = {
		.fabric = fabric,
		.stream = &stream,
		.index = arena_table(&fabric->arena),
		.sightings = arena_list(&fabric->arena),
		.tools = arena_list(&fabric->arena),
		.inferred = arena_list(&fabric->arena),
		.skipped = arena_list(&fabric->arena),
	};

	run_pass(&reader, first_pass);
	run_pass(&reader, second_pass);
	note_list(fabric, "Read output of", reader.tools);
	note_list(fabric, "Took these host names from comments, headings or file names",
		  reader.inferred);
	note_list(fabric, "Could not read lines that are cut, too long or out of place",
		  reader.skipped);
	cabling_build(fabric, reader.sightings);
	return fabric->ports->len > 0 || fabric->netdevs->len > 0;
}
