/* SPDX-License-Identifier: BSD-3-Clause */

/* Takes a command line apart: where it runs, which programs, and through which filters. */
#include "command.h"

#include <string.h>

#include "text.h"

#define VALUE "[^ '\"]+"

static void reach(struct arena *arena, struct command *command, enum reach where,
		  const char *target)
{
	if (command->reach == REACH_MANY)
		return;
	command->reach = command->repeats && *target == '$' ? REACH_MANY : where;
	command->target =
		*target && command->reach != REACH_MANY ? arena_copy(arena, target) : NULL;
}

/* Returns what is left of `text` behind sudo, ssh, kubectl exec and the like. */
static const char *unwrap_program(struct arena *arena, struct command *command, const char *text)
{
	/* The last group of each pattern is the rest of the line. */
	static struct pattern neutral = {
		.source = "^(?:['\"({ ]+|sudo(?: -u \\S+| -\\S+)*+ |(?:time|env|do|then|exec) |"
			  "\\w+=\\S* |(?:timeout|chroot) \\S+ |nsenter(?: -\\S+| \\d+)*+ |"
			  "(?:/\\S*/)?(?:ba)?sh -l?c )(.*)"
	};
	static struct pattern loop = {
		.source = "^(?:watch(?: -n \\S+| -\\S+)*+ |(?:while|until|for) .*)(.*)"
	};
	static struct pattern many = {
		.source = "^(?:pdsh|clush|pssh|parallel-ssh|ansible|srun|mpirun|xdsh)\\b"
			  "(?:.*?[ '\"/](?=(?:" TOOLS "|gyre-doctor|grep|cat)\\b)|"
			  "(?: -[wgxNnH] \\S+| -\\S+)*+ ?)(.*)"
	};
	static struct pattern ssh = { .source = "^ssh (?:-[FiJlopLR] \\S+ |-\\S+ )*+['\"]?(?:" VALUE
						"@)?(" VALUE ")['\"]?(?: -t+| --)* ?(.*)" };
#define OPTIONS                                                                                    \
	"(?: (?:-[ncuwe]|--(?:namespace|container|context|kubeconfig|user|workdir|env)) \\S+|"     \
	" --?\\w\\S*)*+"
	static struct pattern container = {
		.source = "^(?:(?:microk8s|k3s|tsh|minikube)[ .])?"
			  "(?:kubectl|k|oc|docker|podman|nerdctl|crictl|lxc|incus|ip netns)" OPTIONS
			  "(?: compose| container)? (?:exec|rsh|debug)" OPTIONS
			  " ['\"]?(?:\\w+/)?(\\$\\(.*?\\)|" VALUE ")['\"]?" OPTIONS "(?: --)? ?(.*)"
	};
	struct fields fields;

	for (;;) {
		const char *rest;

		if (text_match(&neutral, text, &fields)) {
			rest = fields.at[0];
		} else if (text_match(&loop, text, &fields)) {
			command->repeats = true;
			rest = fields.at[0];
		} else if (text_match(&many, text, &fields)) {
			reach(arena, command, REACH_MANY, "");
			rest = fields.at[0];
		} else if (text_match(&ssh, text, &fields)) {
			reach(arena, command, REACH_HOST, fields.at[0]);
			rest = fields.at[1];
		} else if (text_match(&container, text, &fields)) {
			reach(arena, command, REACH_CONTAINER, fields.at[0]);
			rest = fields.at[1];
		} else {
			return text;
		}
		text += strlen(text) - strlen(rest);
	}
}

/* ip and rdma take any abbreviation of an object's name. */
static const char *object_name(const char *word)
{
	static const char *const objects[] = {
		"addr", "link", "route", "rule", "dev", "statistic"
	};

	for (size_t i = 0; i < G_N_ELEMENTS(objects); i++)
		if (g_str_has_prefix(objects[i], word) || g_str_has_prefix(word, objects[i]))
			return objects[i];
	return word;
}

static const char *program_name(struct arena *arena, const char *text)
{
	static struct pattern with_object = { .source =
						      "^(ip|rdma)(?: -f \\w+| -\\S+)*+ ([a-z]+)" };
	static struct pattern name = {
		.source = "^(ethtool -[a-zA-Z]\\b|(?:cat|ls)(?: -\\w+)* [^ |'\"]+|\\w[\\w.+-]*)"
	};
	struct fields fields;

	if (text_match(&with_object, text, &fields))
		return arena_format(arena, "%s %s", fields.at[0], object_name(fields.at[1]));
	return text_match(&name, text, &fields) ? arena_copy(arena, fields.at[0]) : NULL;
}

static void find_subject(struct arena *arena, struct command *command, const char *text)
{
#define DEVICE "([\\w./:-]*\\d[\\w.]*)"
	static struct pattern device = {
		.source = "^(?|(?:ibstat|show_gids|ifconfig)(?: -\\w+)* " DEVICE "(?: (\\d+)\\b)?|"
			  "ibstatus ([\\w.-]*\\d\\w*)(?::(\\d+))?|"
			  "ethtool(?: --?\\w+)* ([a-z][\\w.-]*)|"
			  "(?:ip|rdma) [^|]*? (?:show|sh|s|list|ls|dev)(?: dev| link)? "
			  "([a-z][\\w.-]*\\d\\w*)|"
			  "(?:ibv_devinfo|mlxlink|perfquery|sminfo)[^|]*? "
			  "(?:-[dC] ?|--(?:ib-dev|device)[= ])" DEVICE "(?:[^|]*? -[ipP] ?(\\d+))?)"
	};
	static struct pattern path = {
		.source = "^(?|cat (/(?:sys|proc)/[^ *?{$|]+)|sysctl -n (\\S+)) ?$"
	};
	struct fields fields;

	if (text_match(&device, text, &fields)) {
		command->device = arena_copy(arena, fields.at[0]);
		command->port = MIN(text_number(fields.at[1]), 999);
	} else if (text_match(&path, text, &fields)) {
		command->path = arena_copy(arena, fields.at[0]);
	}
}

static void add_program(struct arena *arena, struct command *command, const char *part)
{
	static struct pattern folder = { .source = "^(\\S*/)[\\w.-]+(?:[ '\"]|$)" };
	static struct pattern silent = {
		.source =
			"^(?:(?:cd|export|echo|printf|hostname|uname|date|exit|logout|clear|sleep|"
			"done|fi|su|sudo|bash|sh|zsh|modprobe|rmmod|reboot|ifup|ifdown|true)\\b|"
			"systemctl (?:re)?(?:start|stop|enable)|"
			"(?:ip|rdma) \\w+ (?:set|add|del\\w*|flush|replace) )"
	};
	const char *text = unwrap_program(arena, command, part);
	struct fields fields;

	if (text_match(&folder, text, &fields))
		text += strlen(fields.at[0]);

	const char *name = text_match(&silent, text, NULL) ? NULL : program_name(arena, text);

	if (name) {
		g_ptr_array_add(command->programs, (void *)name);
		find_subject(arena, command, text);
	}
}

static void find_filters(struct command *command)
{
	static struct pattern filter = {
		.source = "\\| ?(?:\\w?grep|rg|head|tail|awk|sed|cut|wc)\\b|(?<!2)> ?[\\w/]"
	};
	static struct pattern keeps_addresses = {
		.source = "grep (?!-\\w*v).*inet(?!6)|grep -\\w*v|grep.* -A ?(?:[4-9]|\\d\\d)|"
			  "ifconfig.*grep.* -A|ip .*-(?:br|o)\\w* .*grep|show_gids ?\\| ?grep "
			  "(?:-i )?v2"
	};
	static struct pattern numbered = { .source = "\\| ?\\w?grep(?: -\\w+)* -[a-zA-Z]*n" };

	command->filtered = text_match(&filter, command->text, NULL);
	command->hides_addresses =
		(command->filtered && !text_match(&keeps_addresses, command->text, NULL)) ||
		strstr(command->text, "ip -6") || strstr(command->text, "-v inet");
	command->numbered = text_match(&numbered, command->text, NULL);
}

struct command *command_parse(struct arena *arena, const char *text)
{
	struct command *command = arena_alloc(arena, sizeof(*command));
	const char *comment = strstr(text, " #");

	command->text = arena_format(
		arena, "%.*s", (int)(comment ? (size_t)(comment - text) : strlen(text)), text);
	command->programs = arena_list(arena);

	g_autoptr(GString) sequence = g_string_new(command->text);

	g_string_replace(sequence, "&&", ";", 0);

	g_auto(GStrv) parts = g_strsplit(sequence->str, ";", -1);

	for (char **part = parts; *part; part++)
		add_program(arena, command, *part);
	/* With several programs, nothing says which of them a line comes from. */
	if (command->programs->len > 1)
		command->path = NULL;
	command->interactive = command->reach != REACH_LOCAL && command->reach != REACH_MANY &&
			       !command->programs->len;
	find_filters(command);
	return command;
}

bool command_runs(const struct command *command, const char *prefix)
{
	const char *program;

	list_for_each(program, command->programs)
		if (g_str_has_prefix(program, prefix))
			return true;
	return false;
}
