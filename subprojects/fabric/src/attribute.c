/* SPDX-License-Identifier: BSD-3-Clause */

/* Works out whose output follows, from prompts, commands, comments, headings and file names. */
#include <string.h>

#include "reader.h"

/* Gives the host and the command. */
static bool match_prompt(const char *line, struct fields *fields)
{
	static struct pattern prompt = {
		.source = "^(?:\\(\\S+\\) ?|\\[[\\d: -]+\\] ?)*+(?|"
			  "\\[[\\w.\\\\-]+@(" HOSTNAME ")[^\\]]*\\] ?[$#%>]|" /* [ann@a ~]$ */
			  "[\\w.\\\\-]+@(" HOSTNAME ")(?:[: ] ?[~/][^$#%>]*|:\\S*| \\S+ | )?[$#%>]|"
			  "I have no name!@(" HOSTNAME "):\\S*\\$|"
			  "(" HOSTNAME "):[~/]\\S*?(?: \\w*)?[$#]|"             /* a:~ # */
			  "\\[?(" NAME ")\\]?[$#>](?= ?(?:sudo )?" TOOLS "\\b)" /* a# ibstat */
			  ") ?(.*)"
	};

	return strpbrk(line, "$#%>") && text_match(&prompt, line, fields);
}

bool attribute_is_placeholder(const char *name)
{
	static struct pattern names = {
		.source = "^(?:localhost\\b|\\(none|bash-\\d|sh-\\d|[xX]{3,}$)"
	};

	return text_match(&names, name, NULL);
}

static void **known_cell(struct reader *reader, const char *name)
{
	g_autofree char *key = g_ascii_strdown(name, -1);

	if (!g_hostname_is_ip_address(key))
		key[strcspn(key, ".")] = '\0';
	return table_cell(reader->index, "known %s", key);
}

void attribute_learn(struct reader *reader, const char *name)
{
	if (!attribute_is_placeholder(name))
		*known_cell(reader, name) = reader;
}

void attribute_learn_prompt(struct reader *reader, const char *line)
{
	struct fields fields;

	if (match_prompt(line, &fields))
		attribute_learn(reader, fields.at[0]);
}

void attribute_input(struct reader *reader)
{
	g_autofree char *stem = g_path_get_basename(reader->input->name);

	stem[strcspn(stem, ".")] = '\0';
	stream_restart(reader, *known_cell(reader, stem) ? stem : NULL, false);
	reader->stream->inferred = reader->stream->name != NULL;
}

static bool is_jargon(const char *word)
{
	static struct pattern jargon = {
		.source = "(?i)^(?:" TOOLS
			  "$|(?:mlx|ib[ps]?|eth|en[opsx]|em|bond|rxe|siw|hfi|irdma|qib|"
			  "uverbs|umad|issm|ucm|port|vlan|ipv|inet|cx|mt|hca-?|connectx-?|rocev|"
			  "rocep|rhel|ubuntu|"
			  "centos)\\d|"
			  "bnxt_|iproute2|x86)"
	};

	return text_match(&jargon, word, NULL);
}

/* The words of a text in any language that could be host names, by how likely they are. */
struct mentions {
	const char *known;    /* certainly a host */
	const char *numbered; /* like "node7" */
	const char *any;
	unsigned words;
};

static void mention(const char **slot, const char *word)
{
	*slot = !*slot || (*slot != AMBIGUOUS && !strcmp(*slot, word)) ? word : AMBIGUOUS;
}

static struct mentions find_mentions(struct reader *reader, const char *text)
{
	char *words = g_strcanon(arena_copy(&reader->fabric->arena, text),
				 G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-", ' ');
	struct mentions found = { 0 };
	char *rest;

	for (char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
		word += strspn(word, "._-");
		for (size_t n = strlen(word); n > 0 && !g_ascii_isalnum(word[n - 1]);)
			word[--n] = '\0';
		if (g_str_has_suffix(word, ".txt") || g_str_has_suffix(word, ".log"))
			*strrchr(word, '.') = '\0';
		if (!*word)
			continue;
		found.words++;
		if (*known_cell(reader, word))
			mention(&found.known, word);
		if (!g_ascii_isalpha(*word) || is_jargon(word))
			continue;
		mention(&found.any, word);
		if (strpbrk(word, G_CSET_DIGITS) && !strchr(word, '_'))
			mention(&found.numbered, word);
	}
	return found;
}

/* `label` says that the text is there to name something, so that any lone word will do. */
static void infer_host(struct reader *reader, const char *text, bool label)
{
	static struct pattern introduced = {
		.source = "(?:^|[ (#])(?:[Oo]n|[Hh]ost(?:name)?:?|[Nn]ode:?) (" NAME ")[ :)=*#-]*$"
	};
	struct mentions found = find_mentions(reader, text);
	const char *name = found.known ? found.known : found.numbered;
	struct fields fields;

	if (!name && text_match(&introduced, text, &fields) && !is_jargon(fields.at[0]))
		name = fields.at[0];
	if (!name && label && found.words == 1)
		name = found.any;
	if (name && name != AMBIGUOUS && !attribute_is_placeholder(name))
		stream_restart(reader, name, true);
}

/* The groups of the patterns for a command that has no host in its prompt. */
enum {
	COMMAND,
	COMMENT,
};

/* Only "$" and its like prove a command. Behind "#", or alone, it takes a well-known program. */
static bool match_bare_command(const char *line, struct fields *fields, bool *prompted)
{
#define ARGUMENTS      "(?:[^#(]|\\S\\()*(?:[#(](.*))?)"
#define PROGRAM(names) "((?:sudo )?(?:\\S*/)?(?:" names ")(?![\\w-]|: \\S)" ARGUMENTS
#define CARRIERS       "ssh|pdsh|clush|(?:kubectl|oc|docker|podman)(?= .*\\b(?:exec|rsh) )"
	static struct pattern certain = {
		.source = "^(?:[$%❯] ?|[a-z]*sh-[\\d.]+[$#] ?|[~/]\\S*? ?[$#] |➜ \\S+ |"
			  "PS [^>]+> ?|[A-Z]:\\\\[^>]*> ?)"
			  "((?=[a-z./]|$)" ARGUMENTS
	};
	static struct pattern hashed = {
		.source = "^[#+] ?" PROGRAM(
			TOOLS
			"|" CARRIERS "|dmesg|lspci|lsmod|modinfo|journalctl|systemctl|ulimit|"
			"cat|ls|grep|watch|hostname|\\w*ping6?|ib[a-z_]+|mlx[a-z]+|mlnx_\\w+|mst|"
			"ofed_info|nvidia-smi|devlink|dcb|opensm|s[am]p?query|ucx_\\w+|"
			"(?:for|while)(?= .*; ?do )")
	};
	static struct pattern label = {
		.source = "^(?!.*\\.$)(?:[-*] |(?i:(?:the )?output of ))?" PROGRAM(
			"dmesg|lspci|lsmod|ofed_info|nvidia-smi|mlxconfig|ibdiagnet|ibportstate|"
			"ibping|"
			"ibhosts|ibswitches|ib_(?:read|write|send)_\\w+")
	};
	static struct pattern alone = { .source = "^" PROGRAM(TOOLS "|" CARRIERS) };

	*prompted = text_match(&certain, line, fields) || text_match(&hashed, line, fields) ||
		    text_match(&label, line, fields);
	return *prompted || text_match(&alone, line, fields);
}

/* The output of "cat FILE" belongs to whichever host the file is named after. */
static bool read_saved_output(struct reader *reader, const char *command)
{
	static struct pattern cat = { .source = "^cat (?!/(?:sys|proc|etc)/)([^;&]+)$" };
	struct fields fields;

	if (!text_match(&cat, command, &fields))
		return false;
	stream_restart(reader, NULL, false);
	infer_host(reader, fields.at[0], false);
	return true;
}

/* These name the host at the other end. */
static bool is_probe(const char *text)
{
	static struct pattern probe = {
		.source = "^(?:sudo )?(?:\\w*ping6?|ib_\\w+) |ping statistics"
	};

	return text_match(&probe, text, NULL);
}

static void read_bare_command(struct reader *reader, const struct fields *fields, bool prompted)
{
	static struct pattern tool = { .source = "^(?:sudo )?(?:\\S*/)?" TOOLS "\\b" };
	const char *text = fields->at[COMMAND], *comment = fields->at[COMMENT];
	const struct command *command = command_parse(&reader->fabric->arena, text);
	bool is_tool = text_match(&tool, text, NULL);

	if (command->reach == REACH_LOCAL && !is_probe(text) && !read_saved_output(reader, text)) {
		if (*comment)
			infer_host(reader, comment, is_tool);
		else if (!prompted || (is_tool && !command->device && !strpbrk(text, "|=/")))
			infer_host(reader, text, false);
	}
	transcript_begin(reader, command, prompted);
}

static bool read_command(struct reader *reader, const char *line)
{
	static struct pattern watch = { .source = "^Every [\\d.,]+s: (.*?)(?: (" HOSTNAME
						  "):)?(?: [A-Z]\\w\\w \\w+ \\d+ [\\d:]+ \\d+)?$" };
	struct arena *arena = &reader->fabric->arena;
	struct fields fields;
	bool prompted;

	if (match_prompt(line, &fields)) {
		const char *host = fields.at[0], *text = fields.at[1];

		transcript_end(reader, true);
		if (!attribute_is_placeholder(host))
			stream_restart(reader, host, false);
		else if (strchr(text, '#'))
			infer_host(reader, strchr(text, '#'), true);
		read_saved_output(reader, text);
		transcript_begin(reader, command_parse(arena, text), true);
	} else if (text_match(&watch, line, &fields)) {
		transcript_end(reader, false);
		if (*fields.at[1] && !attribute_is_placeholder(fields.at[1]))
			stream_restart(reader, fields.at[1], false);
		transcript_begin(reader, command_parse(arena, fields.at[0]), true);
	} else if (match_bare_command(line, &fields, &prompted)) {
		transcript_end(reader, prompted);
		read_bare_command(reader, &fields, prompted);
	} else {
		return false;
	}
	return true;
}

static bool is_ruler(const char *line)
{
	return strlen(line) >= 3 && !line[strspn(line, "-=")];
}

/* "This is what we get on node7." counts only if the output after it has no better owner. */
static void read_sentence(struct reader *reader, const char *line)
{
	static struct pattern source = { .source = "\\b(?:on|from|of) (" NAME ")[.!]?$" };
	/* Further in, and in other languages, it takes a known host that is the only one named. */
	static struct pattern place = {
		.source =
			"(?i)(?:^| )(?:on|auf|vo[nm]|sur|depuis|en|desde|su|em|na|op|på|на|с)((?: "
			"\\S+){1,3})"
	};
	struct fields fields;

	if (text_match(&source, line, &fields)) {
		struct mentions found = find_mentions(reader, fields.at[0]);

		reader->stream->hint = found.known ? found.known : found.numbered;
	} else if (text_match(&place, line, &fields) && find_mentions(reader, fields.at[0]).known) {
		const char *name = find_mentions(reader, line).known;

		reader->stream->hint = name == AMBIGUOUS ? NULL : name;
	}
}

/* The most words that a heading has. The rows of an unknown program's table are short too. */
static unsigned heading_words(const struct reader *reader)
{
	const struct transcript *now = &reader->now;

	return now->prompted && now->command->programs->len && !now->read ? 2 : 4;
}

/* Prose counts only where it leads up to something: a sentence may name any host. */
static void read_heading(struct reader *reader, const char *line)
{
	static struct pattern framed = { .source = "^(?:[=-]{2}|\\[).*(?:[=-]{2}|\\])$" };
	static struct pattern setting = { .source = "^[\\w ]+[:=] ?\\S" };
	static struct pattern host_setting = { .source =
						       "(?i)^(?:host(?:name)?|node|server) ?[:=]" };

	if (is_ruler(reader->previous) && strchr(line, '[') && !strchr(line, ' '))
		stream_restart(reader, NULL, false); /* dshbak, for a range of hosts */
	else if ((is_ruler(reader->previous) && !strstr(line, " : ")) ||
		 text_match(&framed, line, NULL))
		infer_host(reader, line, true);
	else if (g_str_has_suffix(line, ":") || g_str_has_suffix(line, "：") ||
		 text_match(&host_setting, line, NULL) ||
		 (!text_match(&setting, line, NULL) && !g_str_has_suffix(line, ".") &&
		  find_mentions(reader, line).words <= heading_words(reader)))
		infer_host(reader, line, false);
	else
		read_sentence(reader, line);
}

void attribute_line(struct reader *reader, const char *line)
{
	static struct pattern stated = {
		.source = "^(?|Linux (" HOSTNAME ") \\d+\\.\\d+\\.\\d|(" HOSTNAME
			  ") \\| (?:CHANGED|SUCCESS) |\\[\\d+\\] [\\d:]+ \\[SUCCESS\\] (" HOSTNAME "))"
	};
	static struct pattern asks_name = { .source = "(?:^|[$#%] ?)hostname(?: -[sf])?$" };
	const struct command *command = reader->now.command;
	unsigned serial = reader->stream->serial;
	struct fields fields;

	if (read_command(reader, line))
		return;
	if (text_match(&stated, line, &fields)) {
		stream_restart(reader, attribute_is_placeholder(fields.at[0]) ? NULL : fields.at[0],
			       false);
	} else if (!strchr(line, ' ') && text_match(&asks_name, reader->previous, NULL)) {
		infer_host(reader, line, true);
	} else if (!is_probe(line)) {
		stream_interrupt(reader, line);
		read_heading(reader, line);
	}
	if (serial == reader->stream->serial)
		reader->now.unread++;
	else if (command->reach != REACH_MANY && (reader->now.read || reader->now.unread))
		transcript_end(reader, false);
}
