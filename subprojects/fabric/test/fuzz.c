/* SPDX-License-Identifier: BSD-3-Clause */

/* Whatever is pasted, the reports are valid UTF-8, safe on a terminal, and the JSON parses. */
#include <fabric.h>
#include <glib.h>
#include <jansson.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static char *render(struct fabric *fabric, void (*write)(struct fabric *, FILE *))
{
	char *text;
	size_t length;
	FILE *out = open_memstream(&text, &length);

	write(fabric, out);
	fclose(out);
	g_assert(g_utf8_validate(text, (gssize)length, NULL));
	for (const char *at = text; *at; at = g_utf8_next_char(at))
		g_assert(*at == '\n' || *at == '\t' || !g_unichar_iscntrl(g_utf8_get_char(at)));
	return text;
}

static void check_reports(struct fabric *fabric, size_t faults)
{
	char *text = render(fabric, fabric_write_json);
	json_t *report = json_loads(text, 0, NULL);

	g_assert(report && json_array_size(json_object_get(report, "findings")) == faults);
	json_decref(report);
	free(text);
	free(render(fabric, fabric_write_text));
	free(render(fabric, fabric_write_dot));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct fabric *fabric = fabric_new();

	if (fabric_add(fabric, "paste", data, size) == 0) {
		int faults = fabric_diagnose(fabric);

		if (faults >= 0)
			check_reports(fabric, (size_t)faults);
	}
	fabric_free(fabric);
	return 0;
}
