/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Joins the lines that mail has wrapped. The first part of such a line often reads as a whole line
 * that says less, so the longest run of parts is taken that a tool could have printed as one.
 */
#include <string.h>

#include "markup.h"
#include "text.h"

#define PARTS_MAX 6
#define GAP_MAX   2 /* blank lines between two parts */

/* clang-format off */
#define PREFIX    "^(?:[\\w.-]+: )??"
#define QUOTED    "\"[^\"]*\""
#define ATTRIBUTE "(?:hca_id|state|phys[ _]state|active_mtu|link_layer|default gid|GID\\[ ?\\d+\\]):"
#define RDMA_KEY  "(?:subnet_prefix|lid|sm_lid|lmc|state|physical_state|netdev|netdev_index)"
#define IP_KEY    "(?:mtu|qdisc|master|state|mode|group|qlen)"
#define HARDWARE  "link/\\w+ \\S+:\\S+(?: (?:brd|permaddr) \\S+)*"
#define INET      "(?:\\d+: \\S+ )?inet6? "
#define INET_KEY  "(?:netmask|broadcast|destination|prefixlen|scopeid|brd|peer|metric|scope)"
#define INET_FLAG "(?:dynamic|secondary|noprefixroute|mngtmpaddr|tentative|temporary)"
#define LIFETIME  "(?: ?\\\\ valid_lft \\w+ preferred_lft \\w+)?"
#define GID_ROW   "[a-z]\\S* \\d+ \\d+"
#define BRIEF     "[a-z]\\S* (?:UP|DOWN|UNKNOWN)"
#define PCI       "\\S+:\\w\\w\\.\\d "
#define SYSFS     "/sys/\\S+:"
#define ROUTE     "[\\w.:]+/\\d+ dev"

/* How the long lines of the tools begin. */
static struct pattern start = { .source = PREFIX "(?:"
	ATTRIBUTE "$|"                               /* ibv_devinfo, ibstatus */
	"link \\S+/\\d|"                             /* rdma link */
	"\\d+: \\S+:(?: <\\S*>| mtu|$)|"             /* ip link */
	INET "|link/infiniband|" BRIEF "\\b|"        /* ip addr */
	ROUTE "|"                                    /* ip route */
	"\\S+: flags=|"                              /* ifconfig */
	GID_ROW "(?: \\S+:|$)|"                      /* show_gids */
	PCI "|"                                      /* ibdev2netdev -v */
	SYSFS "|"
	"(?:\\w+ )?\\w+ \\d+ ?\\[[\\d ]*\\] ==|0x\\S+ \"|Switch: |" /* iblinkinfo */
	"\\[\\d+\\]\\S* ?\"[SHR]-|(?:Switch|Ca) \\d+ \"|"           /* ibnetdiscover */
	"GUID 0x|sminfo: sm |libibverbs: )"
};

/* Each of those lines in full, in the same order. */
static struct pattern whole = { .source = PREFIX "(?:"
	ATTRIBUTE " (?:\\d: )?[\\w:.]+(?: \\(\\d\\)|, RoCE v\\d)?|"
	"link \\S+(?: " RDMA_KEY " \\S+)+|"
	"\\d+: \\S+:(?: <\\S*>)?(?: " IP_KEY " [^ \\\\]+)+(?: ?\\\\ " HARDWARE ")?|"
	INET "\\S+(?: " INET_KEY " [^ \\\\]+| " INET_FLAG ")++" LIFETIME "|"
	INET "[^ :]+ (?:\\w+ \\S+ )*?scope \\w+(?: " INET_FLAG ")*+ [a-z][\\w.:-]*(?<!:)"
		LIFETIME "|"
	"inet addr:\\S+(?: (?:Bcast|Mask):\\S+)+|"
	HARDWARE "|"
	BRIEF "(?: \\S+/\\d+| metric \\d+| \\S+:\\S+ <\\S+>)+|"
	ROUTE " \\S+(?: (?:proto|scope|src|metric|table) \\S+| linkdown)+|"
	"\\S+: flags=\\S+ mtu \\d+|"
	GID_ROW " \\S+:\\S+(?: \\S+\\.\\S+)? v[12](?: [a-z][\\w.-]*)?|"
	PCI ".* port \\d+ \\(\\w+ ?\\) ==> \\S+ \\(\\w+\\)|"
	SYSFS "\\d(?:: \\w+|[\\d.]* Gb/sec \\([\\w ]+\\))|"
	"(?:0x\\S+ " QUOTED ")?[^\"=]*+==\\([^\"=]*\\) ?==> [^\"=]*+" QUOTED "(?: ?\\([^()]*\\))?|"
	"Switch: \\S+ [^\\[\"]*:|"
	"\\[\\d+\\]\\S* ?" QUOTED "[^\"]*" QUOTED " lid \\w+ \\d+x\\w+|"
	"(?:Switch|Ca) \\d+ " QUOTED " # " QUOTED "(?: \\w+ port 0 lid \\d+ lmc \\d+)?|"
	"GUID \\S+ port \\w+:(?: \\[\\w+ == [^\\]]+\\])+|"
	"sminfo: sm lid \\d+ sm guid \\S+ activity count \\d+ priority \\d+ state \\d \\w+|"
	"libibverbs: Warning: [^/]* for (?:device )?/sys/\\S+)$"
};
/* clang-format on */

/* Finds the parts that may continue line `first`. Returns how many there are. */
static unsigned find_parts(const GPtrArray *lines, guint first, guint *parts)
{
	/* What follows a node's name in iblinkinfo --line looks like a line of its own. */
	static struct pattern named = { .source = "^0x\\S+ " QUOTED "$" };
	bool ends_after_name = text_match(&named, lines->pdata[first], NULL);
	unsigned count = 0;

	for (guint at = first + 1, last = first;
	     at < lines->len && at - last <= GAP_MAX + 1 && count < PARTS_MAX; at++) {
		const char *line = lines->pdata[at];

		if (!*line)
			continue;
		if (text_match(&start, line, NULL) && (count || !ends_after_name))
			break;
		parts[count++] = last = at;
	}
	return count;
}

/* Returns whether some of the parts, with `glue` before each, make a whole line of `first`. */
static bool join(struct arena *arena, GPtrArray *lines, guint first, const guint *parts,
		 unsigned count, const char *glue)
{
	g_autoptr(GString) text = g_string_new(lines->pdata[first]);
	unsigned taken = 0;
	gsize length = 0;

	for (unsigned i = 0; i < count; i++) {
		g_string_append(g_string_append(text, glue), lines->pdata[parts[i]]);
		if (text_match(&whole, text->str, NULL)) {
			taken = i + 1;
			length = text->len;
		}
	}
	if (taken)
		lines->pdata[first] = arena_copy(arena, g_string_truncate(text, length)->str);
	for (unsigned i = 0; i < taken; i++)
		*(char *)lines->pdata[parts[i]] = '\0';
	return taken > 0;
}

/* A shell takes a backslash at the end of a line to continue the command. */
static void continue_command(struct arena *arena, GPtrArray *lines, guint first)
{
	for (guint at = first + 1; at < lines->len && at <= first + PARTS_MAX; at++) {
		const char *line = lines->pdata[first];

		if (!g_str_has_suffix(line, " \\"))
			break;
		lines->pdata[first] = arena_format(arena, "%.*s%s", (int)strlen(line) - 1, line,
						   (char *)lines->pdata[at]);
		*(char *)lines->pdata[at] = '\0';
	}
}

void unwrap_lines(struct arena *arena, GPtrArray *lines)
{
	guint parts[PARTS_MAX];

	for (guint at = 0; at < lines->len; at++) {
		continue_command(arena, lines, at);

		const char *line = lines->pdata[at];
		unsigned count =
			*line && text_match(&start, line, NULL) ? find_parts(lines, at, parts) : 0;

		/* Mail breaks a line at a space. A terminal breaks it anywhere. */
		if (count && !join(arena, lines, at, parts, count, " ") &&
		    !text_match(&whole, line, NULL))
			join(arena, lines, at, parts, 1, "");
	}
}
