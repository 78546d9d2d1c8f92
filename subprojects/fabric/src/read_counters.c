/* SPDX-License-Identifier: BSD-3-Clause */

/* Reads error counters: perfquery, ibqueryerrors, rdma statistic, ethtool -S, ifconfig, ip -s. */
#include <string.h>

#include "reader.h"

/* PortXmitWait and pause frames are left out: they count waiting, which a busy fabric does. */
static const struct counter counters[] = {
	{ " symbolerror symbolerrors symbolerrorcounter rxsymbolerrphy ", true, UINT16_MAX },
	{ " linkerrorrecovery linkerrorrecoverycounter linkrecovers ", true, UINT8_MAX },
	{ " linkdowned linkdownedcounter linkdowncounter linkdowneventsphy ", true, UINT8_MAX },
	{ " portrcverrors rcverrors ", true, UINT16_MAX },
	{ " locallinkintegrityerrors linkintegrityerrors ", true, 15 },
	{ " excessivebufferoverrunerrors excbufoverrunerrors ", true, 15 },
	{ " effectivephysicalerrors rxpcssymbolerrphy ", true, 0 },
	{ " rxcrcerrors rxcrcerrorsphy rxcrcerrorsnic portrxcrcerrors rxfcserrframes ", true, 0 },
	{ " rxicrcencapsulated ", true, 0 },
	{ " rxerrors ", true, 0 },
	{ " portxmitdiscards xmtdiscards ", false, UINT16_MAX },
	{ " rxdiscardsphy ", false, 0 },
	{ " packetseqerr rcvdseqerr seqerrnaksrcvd ", false, 0 },
	{ " outofsequence outofseqrequest oosdropcount ", false, 0 },
	{ " localacktimeouterr toretransmits completerretryerr ", false, 0 },
};

static const struct counter *find_counter(const char *name)
{
	g_autoptr(GString) key = g_string_new(" ");

	for (; *name; name++)
		if (g_ascii_isalnum(*name))
			g_string_append_c(key, g_ascii_tolower(*name));
	g_string_append_c(key, ' ');
	for (size_t i = 0; i < G_N_ELEMENTS(counters); i++)
		if (strstr(counters[i].spellings, key->str))
			return &counters[i];
	return NULL;
}

bool fabric_judges_counter(const char *name)
{
	return find_counter(name);
}

void counters_open(struct reader *reader, struct counted counted)
{
	struct counted *copy = arena_alloc(&reader->fabric->arena, sizeof(*copy));

	*copy = counted;
	reader->stream->open.counted = copy;
}

bool counters_add(struct reader *reader, const char *name, const char *value)
{
	const struct counter *counter = find_counter(name);
	guint64 count;

	if (!counter || !reader->stream->open.counted ||
	    !g_ascii_string_to_unsigned(value, 10, 0, UINT64_MAX, &count, NULL))
		return false;

	struct reading *reading = arena_alloc(&reader->fabric->arena, sizeof(*reading));

	*reading =
		(struct reading){ reader->stream->open.counted, counter,
				  arena_copy(&reader->fabric->arena, name), reader->tool, count };
	g_ptr_array_add(reader->fabric->readings, reading);
	return true;
}

static bool read_perfquery_heading(struct reader *reader, const char *const *field)
{
	/* A LID or a GUID among the arguments asks about any port of the fabric. */
	static struct pattern addressed = { .source = "perfquery(?: -[CPt] \\S+| -\\S+)*+ [\\d$]" };
	const struct command *command = reader->now.command;
	g_autofree char *item = g_strjoin(" ", field[0], field[1], NULL);
	struct host *host = reader_host(reader, item);

	counters_open(reader, (struct counted){
				      .host = host,
				      .device = command->device,
				      .lid = text_lid(field[0]),
				      .port = text_number(field[1]),
				      .elsewhere = text_match(&addressed, command->text, NULL),
			      });
	return true;
}

static bool read_queried_node(struct reader *reader, const char *const *field)
{
	const char *description = arena_copy(&reader->fabric->arena, field[0]);

	counters_open(reader, (struct counted){ .description = description });
	return true;
}

static bool read_queried_port(struct reader *reader, const char *const *field)
{
	const struct counted *node = reader->stream->open.counted;
	g_auto(GStrv) words = g_strsplit_set(field[2], "[] ", -1);
	g_autofree char *same_node = g_strconcat("GUID ", field[0], " port ", NULL);

	reader->fabric->queried |= !reader->now.command->filtered;
	/* A switch's sum counts only where the ports that it is the sum of do not follow. */
	if (!*field[1] && strstr(reader_peek(reader, 1), same_node))
		return true;
	counters_open(reader, (struct counted){ .description = node ? node->description : NULL,
						.guid = text_guid(field[0]),
						.port = text_number(field[1]) });
	for (char **word = words; word[0] && word[1] && word[2]; word++)
		if (!strcmp(word[1], "=="))
			counters_add(reader, word[0], word[2]);
	return true;
}

/* ibqueryerrors looks at every port of a fabric, and prints only those that have errors. */
static bool read_query_summary(struct reader *reader, const char *const *field)
{
	reader->fabric->queried = true;
	return true;
}

static bool read_netdev_errors(struct reader *reader, const char *const *field)
{
	struct netdev *netdev = reader->stream->open.netdev;

	if (!netdev)
		return false;
	counters_open(reader, (struct counted){ .host = netdev->host, .netdev = netdev });
	return counters_add(reader, "RX errors", field[0]);
}

/* ip -s puts the counts on the line below their names. */
static bool read_ip_errors(struct reader *reader, const char *const *field)
{
	return strstr(reader->previous, "RX: bytes packets errors") &&
	       read_netdev_errors(reader, field);
}

/* For a counter that no heading gives an owner, the command or its prompt may name one. */
static void open_by_command(struct reader *reader)
{
	static struct pattern folder = { .source = "/(" NAME ")/ports/" PORT };
	const struct command *command = reader->now.command;
	struct counted counted = { .host = stream_host(reader) };
	struct fields fields;

	if (command->device && command_runs(command, "ethtool")) {
		counted.netdev = netdev_get(reader->fabric, counted.host, command->device);
	} else if (reader->now.prompted &&
		   text_match(&folder, reader->input->lines->pdata[reader->now.line], &fields)) {
		counted.device = arena_copy(&reader->fabric->arena, fields.at[0]);
		counted.port = text_number(fields.at[1]);
	} else {
		counted.device = command->device;
		counted.port = command->port;
	}
	counters_open(reader, counted);
}

static bool read_counter(struct reader *reader, const char *const *field)
{
	if (!find_counter(field[0]))
		return false;
	if (!reader->stream->open.counted)
		open_by_command(reader);
	if (g_ascii_isupper(*field[0]))
		reader->tool = "perfquery";
	else
		reader->tool =
			command_runs(reader->now.command, "ethtool") ? "ethtool -S" : "sysfs";
	return counters_add(reader, field[0], field[1]);
}

/* Takes names and counts by turns. A name may end one line, and its count start the next. */
static bool read_pairs(struct reader *reader, const char *text)
{
	struct context *open = &reader->stream->open;
	g_auto(GStrv) words = g_strsplit(text, " ", -1);
	bool wants_count = open->counter;

	if (!strpbrk(text, G_CSET_DIGITS "_"))
		return false;
	for (char **word = words; *word; word++, wants_count = !wants_count)
		if ((*word)[strspn(*word, wants_count ? G_CSET_DIGITS
						      : G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS
						  "_")])
			return false;
	reader->tool = "rdma statistic";
	for (char **word = words; *word; word++) {
		if (open->counter)
			counters_add(reader, open->counter, *word);
		open->counter = open->counter ? NULL : arena_copy(&reader->fabric->arena, *word);
	}
	return true;
}

/* rdma statistic prints all counters of a port on one line, which is too long for a pattern. */
bool read_statistics(struct reader *reader, const char *line)
{
	static struct pattern heading = { .source = "^(link (" NAME ")/" PORT
						    "(?: |$))(?!subnet_prefix|lid |state)" };
	struct context *open = &reader->stream->open;
	g_autofree char *head = g_str_has_prefix(line, "link ") ? g_strndup(line, 128) : NULL;
	struct fields fields;

	if (!head || !text_match(&heading, head, &fields))
		return open->in_statistics = open->in_statistics && read_pairs(reader, line);
	reader->tool = "rdma statistic";

	const struct port *port = reader_port(reader, fields.at[1], fields.at[2], "");

	counters_open(reader, (struct counted){ .host = port->node->host,
						.device = port->node->name,
						.port = port->number });
	open->counter = NULL;
	open->in_statistics = true;
	line += strlen(fields.at[0]);
	return !*line || read_pairs(reader, line);
}

struct rule counter_rules[] = {
	RULE("perfquery", "counters: ", read_perfquery_heading,
	     "^# Port (?:extended )?counters: (?:Lid (\\d+)|DR path.*?) port " PORT),
	RULE("ibqueryerrors", "Errors for ", read_queried_node,
	     "^Errors for (?:0x\\S+ )?\"(.*)\"$"),
	RULE("ibqueryerrors", "GUID ", read_queried_port,
	     "^GUID (\\S+) port (?:" PORT "|ALL): ?(.*)"),
	RULE("ibqueryerrors", "## ", read_query_summary,
	     "^## (?:Summary: \\d+ nodes|\\d+ ports checked|Thresholds:|Suppressed:)"),
	RULE("ifconfig", "RX ", read_netdev_errors, "^RX (?:packets:\\d+ )?errors[ :](\\d+) "),
	RULE("ip -s", " ", read_ip_errors, "^\\S+ \\S+ (\\d+)(?: \\S+){3}$"),
	RULE(NULL, "", read_counter, "^(?:\\S*/)?([A-Za-z][\\w.]*?)(?::\\.* ?| )(\\d+)$"),
	{ 0 },
};
