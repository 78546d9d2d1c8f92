/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Takes each line to the rule that knows it. There are two passes, because prose names hosts that
 * only a later switch listing or prompt shows to be hosts.
 */
#include "reader.h"

#include <string.h>

#include "findings.h"

#define BLANK_LINES_MAX 4 /* that reader_peek() looks across, for each line that it counts */

typedef bool take_fn(struct reader *reader, const char *line);

/* Stands in the input for a line that the first pass has read. */
static char taken[1];

const char *reader_place(struct reader *reader)
{
	return arena_format(&reader->fabric->arena, "line %u of %s", reader->line + 1,
			    reader->input->name);
}

const char *reader_peek(const struct reader *reader, unsigned distance)
{
	const GPtrArray *lines = reader->input->lines;
	guint end = MIN(lines->len, reader->line + 1 + distance * BLANK_LINES_MAX);

	for (guint at = reader->line; at < end; at++) {
		const char *line = lines->pdata[at];

		if (*line && distance-- == 0)
			return line;
	}
	return "";
}

void reader_add_once(struct reader *reader, GPtrArray *list, const char *text)
{
	void **cell = table_cell(reader->index, "in %p %s", (void *)list, text);

	if (!*cell)
		g_ptr_array_add(list, *cell = (void *)text);
}

void reader_count_line(struct reader *reader)
{
	reader->now.read++;
	reader->remarks = 0;
	reader->resumed = false;
	if (!reader->tool)
		return;
	reader_add_once(reader, reader->fabric->tools, reader->tool);
	tool_set_given(reader->fabric, reader->tool);
}

static bool try_rules(struct reader *reader, struct rule *rules, const char *line)
{
	struct fields fields;

	for (struct rule *rule = rules; rule->read; rule++) {
		if (!strstr(line, rule->needle) || !text_match(&rule->pattern, line, &fields))
			continue;
		reader->tool = rule->tool;
		if (!rule->read(reader, fields.at))
			continue;
		reader_count_line(reader);
		return true;
	}
	return false;
}

static bool take_cabling(struct reader *reader, const char *line)
{
	return try_rules(reader, cabling_rules, line);
}

bool reader_take(struct reader *reader, const char *line)
{
	static struct rule *const sets[] = {
		link_rules, port_rules,    gid_rules,   netdev_rules,
		host_rules, routing_rules, sysfs_rules, counter_rules
	};

	if (read_statistics(reader, line)) {
		reader_count_line(reader);
		return true;
	}
	for (size_t i = 0; i < G_N_ELEMENTS(sets); i++)
		if (try_rules(reader, sets[i], line))
			return true;
	return false;
}

static bool take_output(struct reader *reader, const char *line)
{
	struct context *open = &reader->stream->open;

	if (open->run != reader->run)
		*open = (struct context){ .run = reader->run };
	if (reader->now.command->numbered) {
		size_t digits = strspn(line, G_CSET_DIGITS);

		if (digits && (line[digits] == ':' || line[digits] == '-'))
			line += digits + 1 + (line[digits + 1] == ' ');
	}
	if (reader->path) {
		g_autofree char *named = g_strconcat(reader->path, ":", line, NULL);

		if (reader_take(reader, named))
			return true;
	}
	return read_json(reader, line) || reader_take(reader, line);
}

/* Tries the line as it is, then as one that pdsh, grep or a log has marked with its host. */
static bool read_line(struct reader *reader, take_fn *take, const char *line)
{
	static struct pattern prefixed = {
		.source = "^((?|(" HOSTNAME ")\\.(?:txt|log|out)[:-] ?|(" HOSTNAME ")(?::| \\|) |"
			  "\\[(?:pod/)?(" HOSTNAME ")(?:/\\S+)?\\]:? ))"
	};
	static struct pattern no_host = {
		.source = "(?i)^(?:" TOOLS
			  "|error|warn(?:ing)?|info|note|output|result|std(?:out|err)|"
			  "before|after|[a-z]+\\d?_(?:bond_|re)?\\d+)$"
	};
	g_autofree char *head = g_strndup(line, TEXT_LINE_MAX);
	struct stream *outer = reader->stream;
	struct fields fields;

	if (take(reader, line))
		return true;
	if (!strpbrk(head, ":|]-") || !text_match(&prefixed, head, &fields))
		return false;
	line += strlen(fields.at[0]);
	if (text_match(&no_host, fields.at[1], NULL))
		return take(reader, line);

	void **cell = table_cell(reader->index, "stream %d %s", take == take_cabling, fields.at[1]);

	if (!*cell) {
		reader->stream = *cell = arena_alloc(&reader->fabric->arena, sizeof(*outer));
		stream_restart(reader, fields.at[1], false);
		reader->stream->prefixed = true;
	}
	reader->stream = *cell;

	bool known = take(reader, line);

	reader->stream = outer;
	return known;
}

/* A pass returns whether it has read the line. */
static bool first_pass(struct reader *reader, const char *line)
{
	if (line == taken || read_line(reader, take_cabling, line)) {
		reader->input->lines->pdata[reader->line] = taken;
		return true;
	}
	if (strstr(line, "iblinkinfo") || strstr(line, "ibnetdiscover"))
		stream_restart(reader, NULL, false);
	attribute_learn_prompt(reader, line);
	return false;
}

static bool second_pass(struct reader *reader, const char *line)
{
	static struct pattern output = {
		.source = "==\\(|port \\d+ .*==|flags=\\d|physical_state |^inet6? \\S*\\d|"
			  "\"[SH]-\\w+\"|^(?:Physical state|phys state|hca_id):|> mtu \\d"
	};
	static struct pattern filler = {
		.source =
			"^(?:(?:valid_lft|[RT]X|altname|ether|link/(?:ether|loopback)|collisions|"
			"LMC|(?:Firm|Hard)ware version|(?:Node|System image) GUID|Capability mask|"
			"Link info)\\b|--$)"
	};

	if (line == taken || read_line(reader, take_output, line)) {
		reader->now.read += line == taken;
		return true;
	}
	if (strlen(line) > TEXT_LINE_MAX ||
	    (text_match(&output, line, NULL) && !strstr(line, "grep ") &&
	     !text_match(&filler, line, NULL))) {
		g_ptr_array_add(reader->skipped, (void *)reader_place(reader));
		reader->now.unread++;
		/* It may have been a heading: what follows is not the previous netdev's. */
		reader->stream->open.netdev = NULL;
	} else if (text_match(&filler, line, NULL)) {
		reader->now.unread++;
	} else {
		attribute_line(reader, line);
	}
	return false;
}

/* Returns the number of lines that the pass has read. */
static unsigned run_pass(struct reader *reader, const struct input *input, take_fn *pass)
{
	unsigned read = 0;

	reader->input = input;
	reader->previous = "";
	attribute_input(reader);
	for (reader->line = 0; reader->line < input->lines->len; reader->line++) {
		const char *line = input->lines->pdata[reader->line];

		reader->moment++;
		if (!*line && line != taken)
			continue;

		bool known = pass(reader, line);

		read += known;
		reader->previous = known ? "" : line;
	}
	if (reader->stream->open.json_depth)
		g_ptr_array_add(reader->skipped,
				arena_format(&reader->fabric->arena, "the end of %s", input->name));
	transcript_end(reader, false);
	return read;
}

static void free_buffer(void *buffer)
{
	g_string_free(buffer, TRUE);
}

static void refuse(struct reader *reader)
{
	struct fabric *fabric = reader->fabric;

	fabric->error = arena_format(
		&fabric->arena,
		"nothing recognisable in the input: expected the output of gyre-doctor collect, "
		"ibstat, ip addr or another tool that gyre-doctor(1) lists%s%s",
		reader->passed_over->len ? "; passed over the output of " : "",
		enumerate(fabric, reader->passed_over, describe_text));
}

bool read_inputs(struct fabric *fabric)
{
	g_autoptr(GPtrArray) buffers = g_ptr_array_new_with_free_func(free_buffer);
	const struct input *input;
	struct stream stream;
	struct reader reader = {
		.fabric = fabric,
		.stream = &stream,
		.now.command = command_parse(&fabric->arena, ""),
		.index = arena_table(&fabric->arena),
		.sightings = arena_list(&fabric->arena),
		.buffers = buffers,
		.inferred = arena_list(&fabric->arena),
		.skipped = arena_list(&fabric->arena),
		.passed_over = arena_list(&fabric->arena),
	};

	list_for_each(input, fabric->inputs)
		run_pass(&reader, input, first_pass);
	reader.moment = 0;
	list_for_each(input, fabric->inputs)
		if (!run_pass(&reader, input, second_pass) && fabric->inputs->len > 1)
			g_ptr_array_add(reader.passed_over,
					arena_format(&fabric->arena, "all of %s", input->name));
	note_list(fabric, "Passed over the output of", reader.passed_over);
	note_list(fabric, "Could not read lines that are cut, too long or out of place",
		  reader.skipped);
	note_list(fabric, "Took these host names from comments, headings or file names",
		  reader.inferred);
	addresses_drop_stale(fabric);
	cabling_build(fabric, reader.sightings);

	bool found = fabric->ports->len || fabric->netdevs->len || fabric->readings->len ||
		     fabric->queried;
	const struct host *host;

	list_for_each(host, fabric->hosts)
		found |= host->portless || host->verbs_failure || host->without_gids ||
			 host->adapters->len || host->manager != UNKNOWN;
	if (!found)
		refuse(&reader);
	return found;
}
