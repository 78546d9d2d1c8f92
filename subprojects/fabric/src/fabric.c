/* SPDX-License-Identifier: BSD-3-Clause */

/* Takes the inputs, and runs the stages: read, join, check. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "findings.h"
#include "join.h"
#include "reader.h"

struct fabric *fabric_new(void)
{
	struct fabric *fabric = g_new0(struct fabric, 1);
	GPtrArray **lists[] = { &fabric->inputs,    &fabric->hosts,   &fabric->nodes,
				&fabric->ports,     &fabric->links,   &fabric->netdevs,
				&fabric->addresses, &fabric->islands, &fabric->findings,
				&fabric->notes,     &fabric->tools,   &fabric->readings };

	arena_init(&fabric->arena);
	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
		*lists[i] = arena_list(&fabric->arena);
	fabric->index = arena_table(&fabric->arena);
	fabric->error = "";
	return fabric;
}

void fabric_free(struct fabric *fabric)
{
	arena_release(&fabric->arena);
	g_free(fabric);
}

const char *fabric_error(const struct fabric *fabric)
{
	return fabric->error;
}

static const char *printable(struct fabric *fabric, const char *name)
{
	g_autofree char *text = g_filename_display_name(name);

	return text_clean(&fabric->arena, text, strlen(text));
}

static int refuse(struct fabric *fabric, const char *name, int error)
{
	const char *cause = g_strerror(-error);

	if (error == -EFBIG)
		cause = arena_format(&fabric->arena, "the input is over the limit of %zu MiB",
				     FABRIC_INPUT_MAX >> 20);
	else if (error == -EILSEQ)
		cause = "it has NUL bytes, so it is not UTF-8 text; if it is UTF-16 without a byte "
			"order mark, convert it with iconv -f UTF-16LE -t UTF-8";
	else if (error == -EBADMSG)
		cause = "its byte order mark says UTF-16, but it is cut short or is not such text";
	fabric->error = arena_format(&fabric->arena, "%s: %s", printable(fabric, name), cause);
	return error;
}

int fabric_add(struct fabric *fabric, const char *name, const void *bytes, size_t length)
{
	if (length > FABRIC_INPUT_MAX - fabric->input_bytes)
		return refuse(fabric, name, -EFBIG);

	/* A byte order mark declares UTF-16, as PowerShell writes it. All else is UTF-8. */
	bool marked =
		length >= 2 && (!memcmp(bytes, "\xff\xfe", 2) || !memcmp(bytes, "\xfe\xff", 2));
	gsize converted = 0;

	if (!marked && memchr(bytes, '\0', length))
		return refuse(fabric, name, -EILSEQ);

	g_autofree char *text =
		marked ? g_convert(bytes, (gssize)length, "UTF-8", "UTF-16", NULL, &converted, NULL)
		       : g_utf8_make_valid(bytes, (gssize)length);

	if (!text || strlen(text) < converted)
		return refuse(fabric, name, -EBADMSG);

	struct input *input = arena_alloc(&fabric->arena, sizeof(*input));

	input->name = printable(fabric, name);
	input->lines = text_lines(&fabric->arena, text);
	fabric->input_bytes += length;
	g_ptr_array_add(fabric->inputs, input);
	return 0;
}

static int add_stream(struct fabric *fabric, const char *name, FILE *file)
{
	size_t bytes_left = FABRIC_INPUT_MAX - fabric->input_bytes;
	struct stat status;

	if (fstat(fileno(file), &status) == 0 && (size_t)status.st_size > bytes_left)
		return refuse(fabric, name, -EFBIG);

	/* One byte more shows that a pipe is too long. Pages that stay untouched cost nothing. */
	char *bytes = g_malloc(bytes_left + 1);
	size_t length = fread(bytes, 1, bytes_left + 1, file);
	int error = ferror(file) ? refuse(fabric, name, -errno)
				 : fabric_add(fabric, name, bytes, length);

	g_free(bytes);
	return error;
}

int fabric_add_file(struct fabric *fabric, const char *path)
{
	if (!strcmp(path, "-"))
		return add_stream(fabric, "standard input", stdin);

	FILE *file = fopen(path, "re");

	if (!file)
		return refuse(fabric, path, -errno);

	int error = add_stream(fabric, path, file);

	fclose(file);
	return error;
}

int fabric_diagnose(struct fabric *fabric)
{
	if (!read_inputs(fabric))
		return -ENODATA;
	join_netdevs(fabric);
	join_islands(fabric);
	check_hosts(fabric);
	check_splits(fabric);
	check_ports(fabric);
	check_managers(fabric);
	check_speeds(fabric);
	check_readings(fabric);
	check_addresses(fabric);
	check_sharing(fabric);
	note_changes(fabric);
	note_coverage(fabric);
	return (int)fabric->findings->len;
}
