/* SPDX-License-Identifier: BSD-3-Clause */

/* Reads the lines of iblinkinfo and ibnetdiscover into sightings. */
#include <string.h>

#include "findings.h"
#include "reader.h"

const struct speed *speed_find(const char *text)
{
	static const struct speed speeds[] = {
		{ "SDR", 2.5, 2.5 },   { "DDR", 5, 5 },        { "QDR", 10, 10 },
		{ "FDR10", 10, 10 },   { "FDR", 14.0625, 14 }, { "EDR", 25.78125, 25 },
		{ "HDR", 53.125, 50 }, { "NDR", 106.25, 100 }, { "XDR", 212.5, 200 },
	};
	double gbps = g_ascii_strtod(text, NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(speeds); i++)
		if (!strcmp(text, speeds[i].name) || ABS(gbps - speeds[i].signal_gbps) < 0.5)
			return &speeds[i];
	return NULL;
}

bool description_split(const char *description, struct fields *fields)
{
	static struct pattern named = { .source =
						"^(?!localhost\\b|[xX]{3,}\\b)(" HOSTNAME ")"
						"(?: ((?:HCA|hca)-\\d{1,3}|[a-z]\\w*\\d\\w*))?$" };

	return text_match(&named, description, fields);
}

static struct end make_end(struct reader *reader, enum node_kind kind, const char *guid,
			   const char *description, const char *lid, const char *port)
{
	char *text = g_strstrip(arena_copy(&reader->fabric->arena, description));
	struct fields fields;

	if (kind != NODE_SWITCH && description_split(text, &fields) &&
	    (*fields.at[1] || kind == NODE_ADAPTER))
		attribute_learn(reader, fields.at[0]);
	return (struct end){ .kind = kind,
			     .guid = text_guid(guid),
			     .description = text,
			     .lid = text_lid(lid),
			     .port = text_number(port) };
}

static enum node_kind kind_of(const char *word)
{
	if (*word == 'S')
		return NODE_SWITCH;
	return *word == 'R' ? NODE_ROUTER : NODE_ADAPTER;
}

static void open_listing(struct reader *reader, struct end node)
{
	reader->stream->node = node;
	reader->stream->listing = ++reader->serials;
}

/* Where each line names its own node, a listing is a run of lines that name the same one. */
static void continue_listing(struct reader *reader, struct end node)
{
	const struct end *open = &reader->stream->node;

	if (!open->description || strcmp(open->description, node.description) != 0 ||
	    open->guid != node.guid || open->lid != node.lid || open->port == node.port)
		open_listing(reader, node);
}

static struct sighting *add_sighting(struct reader *reader, struct end near)
{
	struct sighting *sighting = arena_alloc(&reader->fabric->arena, sizeof(*sighting));

	sighting->view = reader->stream->serial;
	sighting->listing = reader->stream->listing;
	sighting->moment = reader->moment;
	sighting->near = near;
	sighting->far.description = "";
	g_ptr_array_add(reader->sightings, sighting);
	return sighting;
}

static bool read_heading(struct reader *reader, const char *const *field)
{
	open_listing(reader, make_end(reader, kind_of(field[0]), field[1], field[2], field[3], ""));
	return true;
}

/* The groups of LINK_STATUS and LINK_FAR_END. */
enum {
	WIDTH,
	SPEED,
	STATE,
	PHYSICAL,
	FAR_GUID,
	FAR_LID,
	FAR_PORT,
	FAR_DESCRIPTION,
	REMARK,
};

static const char *could_be(struct reader *reader, const char *remark)
{
	static struct pattern better = {
		.source = "Could be (?=\\w)(\\d+X)? ?(?:Could be )?([\\d.]+ Gbps|\\wDR\\d*)?"
	};
	struct fields fields;

	if (!text_match(&better, remark, &fields))
		return NULL;

	const struct speed *speed = speed_find(fields.at[1]);
	char *text = g_strstrip(arena_format(&reader->fabric->arena, "%s %s", fields.at[0],
					     speed ? speed->name : fields.at[1]));

	return *text ? text : "better";
}

static void add_link(struct reader *reader, struct end near, const char *const *field)
{
	struct sighting *sighting = add_sighting(reader, near);

	sighting->headless =
		near.kind == NODE_SWITCH && !near.guid && !g_strcmp0(near.description, "");
	sighting->state = text_state(field[STATE]);
	sighting->physical = arena_copy(&reader->fabric->arena, field[PHYSICAL]);
	sighting->far = make_end(reader, NODE_UNKNOWN, field[FAR_GUID], field[FAR_DESCRIPTION],
				 field[FAR_LID], field[FAR_PORT]);
	sighting->quality = (struct link_quality){
		.width = text_number(field[WIDTH]),
		.speed = speed_find(field[SPEED]),
		.could_be = could_be(reader, field[REMARK]),
		.at_best = !strcmp(field[REMARK], "( )") || !strcmp(field[REMARK], "()"),
	};
}

/* Under a heading. An adapter's lines start with a GUID, a switch's do not. */
static bool read_listed_link(struct reader *reader, const char *const *field)
{
	struct end *open = &reader->stream->node;
	bool of_switch = !*field[0];
	unsigned lid = text_lid(field[1]);

	if (!open->description || of_switch != (open->kind == NODE_SWITCH) ||
	    (of_switch && open->lid && lid && open->lid != lid))
		open_listing(reader, make_end(reader, of_switch ? NODE_SWITCH : NODE_ADAPTER, "",
					      "", "", ""));
	if (lid || !of_switch)
		open->lid = lid;
	if (!of_switch)
		open->guid = text_guid(field[0]);
	open->port = text_number(field[2]);
	add_link(reader, *open, field + 3);
	return true;
}

static bool read_whole_link(struct reader *reader, const char *const *field)
{
	struct end near = make_end(reader, NODE_UNKNOWN, field[0], field[1], field[2], field[3]);

	continue_listing(reader, near);
	add_link(reader, near, field + 4);
	return true;
}

/* ibnetdiscover shows the links that are up, and does not say how far they have got. */
static void add_discovered(struct reader *reader, struct end near, struct end far,
			   const char *width, const char *speed)
{
	struct sighting *sighting = add_sighting(reader, near);

	sighting->far = far;
	sighting->quality.width = text_number(width);
	sighting->quality.speed = speed_find(speed);
}

static bool read_discovered_link(struct reader *reader, const char *const *field)
{
	struct end near = reader->stream->node;
	enum node_kind kind = kind_of(field[2]);

	if (!near.description)
		return false;
	near.port = text_number(field[0]);
	if (near.kind != NODE_SWITCH) {
		near.guid = text_guid(field[1]);
		near.lid = text_lid(field[6]);
	}
	add_discovered(reader, near,
		       make_end(reader, kind, kind == NODE_SWITCH ? field[3] : field[5], field[7],
				field[8], field[4]),
		       field[9], field[10]);
	return true;
}

static bool read_port_list(struct reader *reader, const char *const *field)
{
	struct end near =
		make_end(reader, kind_of(field[0]), field[3], field[10], field[1], field[2]);

	continue_listing(reader, near);
	add_discovered(reader, near,
		       make_end(reader, kind_of(field[6]), field[9], field[11], field[7], field[8]),
		       field[4], field[5]);
	return true;
}

static bool read_scan_trouble(struct reader *reader, const char *const *field)
{
	void **noted = table_cell(reader->index, "trouble %p", (void *)reader->input);

	if (!*noted)
		note(reader->fabric, "A query failed at %s, so the scan may be incomplete.",
		     reader_place(reader));
	*noted = reader;
	return true;
}

static bool read_not_scanned(struct reader *reader, const char *const *field)
{
	note(reader->fabric, "%s", field[0]);
	return true;
}

#define LINK_PORT PORT " ?\\[[\\d ]*\\]"
#define LINK_STATUS                                                                                \
	" ?==\\( ?(?:(\\d+)X )?([\\d.]++|\\wDR\\d*+)?[^/]*?\\b(\\w++) ?/ ?(\\w++)[^=]*\\) ?==> ?"
#define LINK_FAR_END                                                                               \
	"(?:([^\\s\\[]{6,}) )?(?:(\\w+) )?" PORT "? ?\\[[\\d ]*\\] ?\"(.*)\" ?(\\([^\"]*\\))?$"
#define NODE_PORT "\\[" PORT "\\](?:\\[ext \\d+\\])? ?(?:\\((\\S+)\\))?"
#define LIST_END  "(SW|CA|RT) (\\d+) " PORT " (\\S+)"

struct rule cabling_rules[] = {
	RULE("iblinkinfo", "==(", read_listed_link,
	     "^(?:([^\\s\"]{6,}) )?(?:(\\w+) )?" LINK_PORT LINK_STATUS LINK_FAR_END),
	RULE("iblinkinfo", "==(", read_whole_link,
	     "^([^\\s\"]+) \"(.*?)\" (?:(\\w+) )?" LINK_PORT LINK_STATUS LINK_FAR_END),
	RULE(NULL, "Switch", read_heading, "^(Switch)(?|: (\\S+)| (0x\\S+)) ?(.*):$"),
	RULE(NULL, ": ", read_heading, "^(CA|Router): ()(.*):$"),
	RULE(NULL, "\"", read_heading,
	     "^(Switch|Ca|Rt) \\d+ \"\\w-(\\S+)\" # \"(.*)\"(?: \\w+ port 0 lid (\\d+))?"),
	RULE("ibnetdiscover", "\"[", read_discovered_link,
	     "^" NODE_PORT " ?\"([SHR])-(\\S+)\"" NODE_PORT " # (?:lid (\\w+) lmc \\d+ )?\"(.*)\" "
	     "lid (\\w+)(?: (\\d+)x(\\w*))?"),
	RULE("ibnetdiscover", "' - '", read_port_list,
	     "^" LIST_END " (\\d+)x (\\S+) - " LIST_END " \\( '(.*)' - '(.*)' \\)$"),
	RULE(NULL, "bad status", read_scan_trouble, "DR path"),
	RULE(NULL, "ibpanic: ", read_scan_trouble, "^ibpanic: "),
	RULE(NULL, "# Could not scan ", read_not_scanned, "^# (Could not scan .*)"),
	{ 0 },
};
