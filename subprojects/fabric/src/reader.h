/* SPDX-License-Identifier: BSD-3-Clause */

/* What the readers share: the rules that recognise a line, and whose line it is. */
#ifndef FABRIC_READER_H
#define FABRIC_READER_H

#include "cabling.h"
#include "command.h"
#include "text.h"

/* Pieces of patterns. */
#define NAME     "[A-Za-z][\\w.-]*"
#define HOSTNAME "[A-Za-z0-9][\\w.-]*"
#define PORT     "(\\d{1,3})"

/* What the last heading of each kind opened. A new run closes all of it. */
struct context {
	unsigned run;
	struct node *adapter;
	struct port *port;
	unsigned port_number; /* from a heading whose adapter is not known */
	unsigned attributes;  /* a bit for each attribute that `port` has had */
	unsigned next_gid;    /* the lowest index that a further GID of `port` can have */
	unsigned nameless;    /* counts the adapters that grep has left without a name */
	struct netdev *netdev;
	struct counted *counted;
	const char *counter; /* the name of a counter whose value is still to come */
	bool in_statistics;  /* within the pairs of words that rdma statistic prints */
	bool in_devices;     /* within the table that ibv_devices prints */
	bool in_mlxlink;
	GString *json; /* an object that is not yet complete */
	unsigned json_depth;
};

/* One stream of output. An input is one, unless its lines have "host:" in front, as from pdsh. */
struct stream {
	const char *name; /* of its host */
	bool inferred;    /* that name comes from prose */
	const char *hint; /* a host that a sentence has just named */
	bool prefixed;
	struct host *host;
	unsigned serial;
	struct context open;
	struct end node; /* whose cables are being listed */
	unsigned listing;
};

/* A command, and what has become of its output. */
struct transcript {
	const struct command *command;
	bool prompted; /* a prompt shows that it is a command, and not prose about one */
	unsigned line;
	unsigned read, unread; /* lines */
	struct stream caller;  /* the stream to go back to after a remote command */
};

struct reader {
	struct fabric *fabric;
	const struct input *input;
	unsigned line;        /* from 0 */
	unsigned moment;      /* the line's number in all inputs together; later lines are newer */
	const char *previous; /* the last line before it that is not blank; "" if a rule took it */
	const char *tool;     /* of the rule that is running */
	const char *path;     /* the kernel's file whose value the next line is */
	struct stream *stream;
	struct transcript now;
	unsigned run;     /* rises at each command, and at prose which says that time has passed */
	unsigned breaks;  /* rises at other prose, after which the output may be another host's */
	unsigned remarks; /* the breaks since the last output that a word like "again" takes back */
	bool resumed;     /* a word like "again" has come since the last output */
	unsigned serials;
	struct table *index;
	GPtrArray *sightings;
	GPtrArray *buffers;     /* GStrings to free */
	GPtrArray *inferred;    /* names of hosts */
	GPtrArray *skipped;     /* places of lines */
	GPtrArray *passed_over; /* names of commands and inputs */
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
extern struct rule cabling_rules[], port_rules[], gid_rules[], host_rules[], netdev_rules[],
	routing_rules[], sysfs_rules[], link_rules[], counter_rules[];

/* reader.c */

/* Fills the model from the inputs. Returns false, with an error, if no rule knows any of them. */
bool read_inputs(struct fabric *fabric);
/* Reads a line of a host's output, or one that stands for it. Returns whether a rule took it. */
bool reader_take(struct reader *reader, const char *line);
/* The line that is `distance` lines further on, not counting blank ones; or "". */
const char *reader_peek(const struct reader *reader, unsigned distance);
/* "line 7 of FILE" */
const char *reader_place(struct reader *reader);
/* Counts a line as read, and the running tool as one whose output the input has. */
void reader_count_line(struct reader *reader);
/* Adds `text` to `list`, unless it is there. */
void reader_add_once(struct reader *reader, GPtrArray *list, const char *text);

/* stream.c */

/* Starts a stream for the host `name`, or for an unknown one. */
void stream_restart(struct reader *reader, const char *name, bool inferred);
struct host *stream_host(struct reader *reader);
/*
 * The host for which the running tool now describes `item`. If the tool has done so before in this
 * stream, either time has passed or another host's output has begun without a word.
 */
struct host *reader_host(struct reader *reader, const char *item);
/* Takes note of a line of prose, for reader_host() to tell those two cases apart. */
void stream_interrupt(struct reader *reader, const char *prose);

/* transcript.c */

/* Ends the output of the last command. `by_prompt` shows that none of that output is cut off. */
void transcript_end(struct reader *reader, bool by_prompt);
/* Starts the output of a command, and moves the stream to where that command runs. */
void transcript_begin(struct reader *reader, const struct command *command, bool prompted);

/* attribute.c */

/* Remembers a name that is certainly a host's, so that prose can refer to it. */
void attribute_learn(struct reader *reader, const char *name);
void attribute_learn_prompt(struct reader *reader, const char *line);
void attribute_input(struct reader *reader);
/* Whether many machines go by `name`, so that it tells none apart. */
bool attribute_is_placeholder(const char *name);
/* Looks in a prompt, a command or a heading for the host whose output follows. */
void attribute_line(struct reader *reader, const char *line);

/* Readers of what is not made of lines. Each returns whether it has taken the line. */
bool read_json(struct reader *reader, const char *line);
bool read_statistics(struct reader *reader, const char *line);

/* `item` tells this line from the tool's other lines about the same port. */
struct port *reader_port(struct reader *reader, const char *device, const char *number,
			 const char *item);
/* Opens the port that follows the open one, where grep has left out its heading. */
struct port *reader_next_port(struct reader *reader);
/* Ties the netdev `name` of the port's host to the port. */
struct netdev *reader_attach(struct reader *reader, struct port *port, const char *name);
/* Sets an attribute that has any tool's spelling. Returns false if there is no such attribute. */
bool port_set_attribute(struct reader *reader, struct port *port, const char *spelling,
			const char *value);
/* Records an entry of the port's GID table, if it holds an IP address. */
void port_add_gid(struct fabric *fabric, struct port *port, const char *gid);

/* Makes `counted` the owner of the counters that follow. */
void counters_open(struct reader *reader, struct counted counted);
/* Records a reading of the open owner. Returns false if no check looks at that counter. */
bool counters_add(struct reader *reader, const char *name, const char *value);

/* `prefix` is a length or a netmask, or "". Takes masked addresses; ignores link-local ones. */
bool address_add(struct fabric *fabric, struct netdev *netdev, const char *text,
		 const char *prefix);
/* The IP address in a GID, in its usual form; NULL if that is link-local, empty or masked. */
const char *address_of_gid(struct fabric *fabric, const char *gid);
/* Forgets the addresses that a later listing of their netdev no longer shows. */
void addresses_drop_stale(struct fabric *fabric);

#endif
