/* SPDX-License-Identifier: BSD-3-Clause */

/* What the readers share: the rules that recognise a line, and whose line it is. */
#ifndef FABRIC_READER_H
#define FABRIC_READER_H

#include "cabling.h"
#include "text.h"

/* Pieces of patterns. */
#define NAME     "[A-Za-z][\\w.-]*"
#define HOSTNAME "[A-Za-z0-9][\\w.-]*"
#define PORT     "(\\d{1,3})"

/* One stream of output. An input is one, unless its lines have "host:" in front, as from pdsh. */
struct stream {
	const char *name; /* of its host */
	bool inferred;    /* that name comes from prose */
	const char *hint; /* a host that a sentence has just named */
	bool prefixed;
	struct host *host;
	unsigned serial;
	bool filtered; /* the command may have dropped the lines with addresses */
	/* What the last heading of each kind opened. */
	struct node *adapter;
	struct port *port;
	struct netdev *netdev;
	struct end node;
	unsigned listing;
};

struct reader {
	struct fabric *fabric;
	const struct input *input;
	unsigned line;        /* from 0 */
	const char *previous; /* the last line before it that is not blank; "" if a rule took it */
	const char *tool;     /* of the rule that is running */
	struct stream *stream;
	unsigned serials;
	struct table *index;
	GPtrArray *sightings;
	GPtrArray *tools;    /* whose output has been read */
	GPtrArray *inferred; /* names of hosts */
	GPtrArray *skipped;  /* places of lines */
};

struct rule {
	const char *tool;   /* NULL for a line that only continues another */
	const char *needle; /* in every line that matches: it saves trying the pattern */
	/* Gets the pattern's groups. Returns false if the line makes no sense where it stands. */
	bool (*read)(struct reader *reader, const char *const *field);
	struct pattern pattern;
};

/* clang-format off */
#define RULE(tool, needle, read, regex) { tool, needle, read, { .source = (regex) } }
/* clang-format on */

/* Each ends with an empty rule. */
extern struct rule cabling_rules[], port_rules[], netdev_rules[];

/* Fills the model from the inputs. Returns false if they hold nothing that a rule knows. */
bool read_inputs(struct fabric *fabric);

/* "line 7 of FILE" */
const char *reader_place(struct reader *reader);

/* Starts a stream for the host `name`, or for an unknown one. */
void stream_restart(struct reader *reader, const char *name, bool inferred);

/*
 * The host for which the running tool now describes `item`. If it has done so before in this
 * stream, another host's output has begun without a word, and the stream restarts.
 */
struct host *reader_host(struct reader *reader, const char *item);

/* Remembers a name that is certainly a host's, so that prose can refer to it. */
void attribute_learn(struct reader *reader, const char *name);
void attribute_learn_prompt(struct reader *reader, const char *line);
void attribute_input(struct reader *reader);

/* Looks in a prompt, a command or a heading for the host whose output follows. */
void attribute_line(struct reader *reader, const char *line);

/* `prefix` is a length or a netmask, or "". Takes masked addresses; ignores link-local ones. */
bool address_add(struct fabric *fabric, struct netdev *netdev, const char *text,
		 const char *prefix);

#endif
