/* SPDX-License-Identifier: BSD-3-Clause */

/* Follows the commands in a paste: where each runs, and whether its output was read. */
#include <string.h>

#include "reader.h"

static bool has_reader(const char *program)
{
	static struct pattern known = {
		.source = "^(?:" TOOLS "$|(?:ip|rdma) (?:addr|link|route|rule|dev|statistic)$|"
			  "\\w?grep$|cat |tail$|head$|jq$|ethtool -S$|gyre-doctor$)"
	};

	return text_match(&known, program, NULL);
}

/* These print a line or more for each RDMA device, and nothing on a host that has none. */
static bool lists_all_ports(const struct command *command)
{
	static struct pattern lister = {
		.source = "^(?:ibstat|ibdev2netdev|rdma (?:link|dev)|ls .*/sys/class/infiniband/?)$"
	};

	return command->programs->len == 1 && !command->filtered && !command->device &&
	       command->reach != REACH_MANY &&
	       text_match(&lister, command->programs->pdata[0], NULL);
}

static void name_passed_over(struct reader *reader)
{
	const struct transcript *now = &reader->now;
	const char *program;

	list_for_each(program, now->command->programs) {
		void **named = table_cell(reader->index, "passed over %s", program);

		if (*named || (now->read && has_reader(program)))
			continue;
		*named = arena_format(&reader->fabric->arena, "%s (line %u of %s)", program,
				      now->line + 1, reader->input->name);
		g_ptr_array_add(reader->passed_over, *named);
	}
}

void transcript_end(struct reader *reader, bool by_prompt)
{
	struct transcript *now = &reader->now;
	const struct command *command = now->command;

	if (now->prompted && now->unread)
		name_passed_over(reader);
	else if (now->prompted && by_prompt && !now->read && lists_all_ports(command))
		stream_host(reader)->portless = true;
	if (by_prompt && command->reach != REACH_LOCAL && !command->interactive)
		*reader->stream = now->caller;
	*now = (struct transcript){ .command = command_parse(&reader->fabric->arena, "") };
	reader->path = NULL;
}

void transcript_begin(struct reader *reader, const struct command *command, bool prompted)
{
	const char *target = command->target, *program;

	reader->now = (struct transcript){ .command = command,
					   .prompted = prompted,
					   .line = reader->line,
					   .caller = *reader->stream };
	reader->run++;
	reader->path = command->path;
	list_for_each(program, command->programs)
		if (prompted)
			tool_set_given(reader->fabric, program);
	if (command->reach == REACH_LOCAL)
		return;
	stream_restart(reader, target && !attribute_is_placeholder(target) ? target : NULL, false);
	if (target && command->reach == REACH_CONTAINER)
		*table_cell(reader->index, "container %s", target) = reader;
}
