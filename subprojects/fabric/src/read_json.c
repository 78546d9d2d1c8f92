/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Reads what ip -j, rdma -j and mlxlink --json print. Each object becomes the lines that its tool
 * prints without that option, so the other readers' rules hold for both forms.
 */
#include <jansson.h>
#include <string.h>

#include "reader.h"

static bool take(struct reader *reader, const char *format, ...) G_GNUC_PRINTF(2, 3);

static bool take(struct reader *reader, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_autofree char *line = g_strdup_vprintf(format, args);
	va_end(args);
	/* An escape in a JSON string can stand for any character. */
	return reader_take(reader, text_clean(&reader->fabric->arena, line, strlen(line)));
}

static const char *scalar(struct reader *reader, const json_t *value)
{
	if (json_is_integer(value))
		return arena_format(&reader->fabric->arena, "%" JSON_INTEGER_FORMAT,
				    json_integer_value(value));
	return json_is_string(value) ? json_string_value(value) : "";
}

/* A member's value with `lead` before it, or "" if the object has no such member. */
static const char *member(struct reader *reader, const json_t *object, const char *lead,
			  const char *key)
{
	const char *value = scalar(reader, json_object_get(object, key));

	return *value ? arena_format(&reader->fabric->arena, "%s%s", lead, value) : "";
}

#define MEMBER(lead, key) member(reader, object, lead, key)

static bool read_rdma_port(struct reader *reader, json_t *object)
{
	g_autoptr(GString) pairs = g_string_new(NULL);
	const char *key;
	json_t *value;

	if (json_object_get(object, "state"))
		return take(
			reader, "link %s%s%s%s%s%s%s%s", MEMBER("", "ifname"), MEMBER("/", "port"),
			MEMBER(" subnet_prefix ", "subnet_prefix"), MEMBER(" lid ", "lid"),
			MEMBER(" sm_lid ", "sm_lid"), MEMBER(" state ", "state"),
			MEMBER(" physical_state ", "physical_state"), MEMBER(" netdev ", "netdev"));
	json_object_foreach(object, key, value)
		if (fabric_judges_counter(key))
			g_string_append_printf(pairs, " %s %s", key, scalar(reader, value));
	return take(reader, "link %s%s%s", MEMBER("", "ifname"), MEMBER("/", "port"), pairs->str);
}

static void read_address(struct reader *reader, const json_t *object)
{
	const char *local = MEMBER("", "local");

	if (*local)
		take(reader, "%s %s%s%s",
		     strchr(local, ':') || !strcmp(MEMBER("", "family"), "inet6") ? "inet6"
										  : "inet",
		     local, MEMBER("/", "prefixlen"), MEMBER(" scope ", "scope"));
}

static bool read_netdev(struct reader *reader, const json_t *object)
{
	const json_t *addresses = json_object_get(object, "addr_info"), *item;
	const json_t *received = json_object_get(json_object_get(object, "stats64"), "rx");
	g_autoptr(GString) flags = g_string_new(NULL);
	bool known;
	size_t i;

	json_array_foreach(json_object_get(object, "flags"), i, item)
		g_string_append_printf(flags, "%s%s", i ? "," : "", scalar(reader, item));
	if (json_object_get(object, "mtu"))
		known = take(reader, "0: %s%s: <%s>%s%s%s", MEMBER("", "ifname"),
			     MEMBER("@", "link"), flags->str, MEMBER(" mtu ", "mtu"),
			     MEMBER(" master ", "master"), addresses ? "" : " mode DEFAULT");
	else if (addresses)
		known = take(reader, "%s%s%s", MEMBER("", "ifname"), MEMBER("@", "link"),
			     MEMBER(" ", "operstate"));
	else
		known = take(reader, "%s%s%s%s <%s>", MEMBER("", "ifname"), MEMBER("@", "link"),
			     MEMBER(" ", "operstate"), MEMBER(" ", "address"), flags->str);
	if (!known)
		return false;
	if (!strcmp(MEMBER("", "link_type"), "infiniband"))
		take(reader, "link/infiniband %s", MEMBER("", "address"));
	json_array_foreach(addresses, i, item)
		read_address(reader, item);
	if (received)
		take(reader, "RX errors %s dropped", member(reader, received, "", "errors"));
	return true;
}

static bool read_mlxlink(struct reader *reader, json_t *sections)
{
	const char *title, *key;
	json_t *section, *value;
	bool known = take(reader, "Operational Info");

	json_object_foreach(sections, title, section)
		json_object_foreach(section, key, value)
			take(reader, "%s : %s", key, scalar(reader, value));
	return known;
}

static bool read_object(struct reader *reader, json_t *object)
{
	json_t *mlxlink = json_object_get(json_object_get(object, "result"), "output");
	const char *name = MEMBER("", "ifname");

	if (json_object_get(mlxlink, "Operational Info"))
		return read_mlxlink(reader, mlxlink);
	if (json_object_get(object, "node_type"))
		return take(reader, "0: %s: node_type %s", name, MEMBER("", "node_type"));
	if (*name && (json_object_get(object, "port") || strchr(name, '/')))
		return read_rdma_port(reader, object);
	if (*name)
		return read_netdev(reader, object);
	if (json_object_get(object, "priority"))
		return take(reader, "%s:%s%s%s%s", MEMBER("", "priority"), MEMBER(" from ", "src"),
			    MEMBER("/", "srclen"), MEMBER(" oif ", "oif"),
			    MEMBER(" lookup ", "table"));
	return take(reader, "%s%s%s%s%s", MEMBER("", "dst"), MEMBER(" via ", "gateway"),
		    MEMBER(" dev ", "dev"), MEMBER(" proto ", "protocol"),
		    MEMBER(" scope link src ", "prefsrc"));
}

/* Reading an object may restart the stream, which clears its context. */
static bool finish_object(struct reader *reader, GString *text)
{
	json_t *object = json_loadb(text->str, text->len, 0, NULL);
	bool known = object && read_object(reader, object);

	if (!object || (!known && !reader->now.prompted))
		g_ptr_array_add(reader->skipped, (void *)reader_place(reader));
	json_decref(object);
	g_string_truncate(text, 0);
	reader->stream->open.json = text;
	return known;
}

/* Whether the line can start an object, or go on with one that is open. */
static bool is_json(const struct context *open, const char *line)
{
	const char *first = line + strspn(line, "[], ");

	if (open->json_depth)
		return strchr("\"{}", *first) || strstr(line, "\":") || !strpbrk(line, " $#");
	return *first == '{' && strchr("\"}", first[1 + (first[1] == ' ')]);
}

/*
 * Objects are cut out one by one, whatever lines they lie on, so a list that is wrapped, cut short
 * or passed through jq still gives those that are whole. No string of these tools has a brace.
 */
bool read_json(struct reader *reader, const char *line)
{
	struct context *open = &reader->stream->open;
	bool known = false;

	if (!is_json(open, line)) {
		if (open->json_depth) {
			open->json_depth = 0;
			finish_object(reader, open->json);
		}
		return false;
	}
	if (!open->json)
		g_ptr_array_add(reader->buffers, open->json = g_string_new(NULL));
	for (; *line; line++) {
		open->json_depth += *line == '{';
		if (!open->json_depth)
			continue;
		g_string_append_c(open->json, *line);
		if (*line == '}' && --open->json_depth == 0)
			known |= finish_object(reader, open->json);
	}
	reader->now.unread += !known;
	return true;
}
