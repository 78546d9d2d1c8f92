/* SPDX-License-Identifier: BSD-3-Clause */

/* Runs the library on a text, and asks questions of its JSON report. */
#include "harness.h"

#include <CUnit/Basic.h>
#include <jansson.h>

static struct fabric *fabric;
static json_t *report;
static GStringChunk *strings;

static void forget(void)
{
	if (fabric)
		fabric_free(fabric);
	json_decref(report);
	report = NULL;
	g_string_chunk_clear(strings);
}

static const char *keep(char *text)
{
	const char *kept = g_string_chunk_insert(strings, text);

	g_free(text);
	return kept;
}

void diagnose_bytes(const void *bytes, size_t length)
{
	struct fabric *next = fabric_new();
	int error = fabric_add(next, "paste", bytes, length);

	forget();
	fabric = next;
	CU_ASSERT_FATAL(error == 0 && fabric_diagnose(fabric) >= 0);
	report = json_loads(rendered(fabric_write_json), 0, NULL);
	CU_ASSERT_PTR_NOT_NULL_FATAL(report);
}

void diagnose(const char *text)
{
	diagnose_bytes(text, strlen(text));
}

const char *paste_text(const char *paste)
{
	char *text;

	if (!g_file_get_contents(paste, &text, NULL, NULL))
		g_error("cannot read %s: run this in test/pastes", paste);
	return keep(text);
}

void diagnose_file(const char *paste)
{
	diagnose(paste_text(paste));
}

void diagnose_edited(const char *paste, const char *regex, const char *replacement)
{
	g_autoptr(GRegex) pattern = g_regex_new(regex, G_REGEX_MULTILINE, 0, NULL);
	const char *text = paste_text(paste);

	CU_ASSERT(g_regex_match(pattern, text, 0, NULL));
	diagnose(keep(g_regex_replace(pattern, text, -1, 0, replacement, 0, NULL)));
}

const char *rendered(void (*write)(struct fabric *, FILE *))
{
	char *text;
	size_t length;
	FILE *out = open_memstream(&text, &length);

	write(fabric, out);
	fclose(out);
	return keep(text);
}

static const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

/* Puts `between` between the items of the array `key`. */
static void append_all(GString *text, const json_t *object, const char *key, const char *between,
		       void (*append)(GString *, const json_t *))
{
	const json_t *item;
	size_t i;

	json_array_foreach(json_object_get(object, key), i, item) {
		g_string_append(text, i ? between : "");
		append(text, item);
	}
}

static const char *gather(const char *key, void (*append)(GString *, const json_t *))
{
	GString *text = g_string_new(NULL);

	append_all(text, report, key, " ", append);
	return keep(g_string_free(text, FALSE));
}

static void append_text(GString *text, const json_t *string)
{
	g_string_append(text, json_string_value(string));
}

static void append_finding(GString *text, const json_t *finding)
{
	g_string_append_printf(text, "%s(", text_at(finding, "code"));
	append_all(text, finding, "hosts", " ", append_text);
	g_string_append_c(text, ')');
}

static void append_message(GString *text, const json_t *finding)
{
	g_string_append(text, text_at(finding, "message"));
}

static void append_port(GString *text, const json_t *port)
{
	g_string_append_printf(text, "/%d",
			       (int)json_integer_value(json_object_get(port, "number")));
}

static void append_adapter(GString *text, const json_t *adapter)
{
	g_string_append(text, text_at(adapter, "name"));
	append_all(text, adapter, "ports", "", append_port);
}

static void append_address(GString *text, const json_t *address)
{
	g_string_append_printf(text, "=%s", text_at(address, "address"));
}

static void append_netdev(GString *text, const json_t *netdev)
{
	g_string_append_printf(text, ",%s", text_at(netdev, "name"));
	append_all(text, netdev, "addresses", "", append_address);
}

static void append_host(GString *text, const json_t *host)
{
	g_string_append_printf(text, "%s:", text_at(host, "name"));
	append_all(text, host, "adapters", ",", append_adapter);
	append_all(text, host, "netdevs", "", append_netdev);
}

const char *findings(void)
{
	return gather("findings", append_finding);
}

const char *messages(void)
{
	return gather("findings", append_message);
}

const char *notes(void)
{
	return gather("notes", append_text);
}

const char *inventory(void)
{
	return gather("hosts", append_host);
}

void expect(const char *actual, const char *expected, bool whole, const char *file, unsigned line)
{
	bool met = whole ? !strcmp(actual, expected) : strstr(actual, expected) != NULL;
	g_autofree char *text = g_strdup_printf("\n  expected: %s\n  got: %s", expected, actual);

	CU_assertImplementation(met, line, text, file, "", CU_FALSE);
}

int main(void)
{
	CU_SuiteInfo suites[] = {
		{ .pName = "text", .pTests = text_tests },
		{ .pName = "readers", .pTests = reader_tests },
		{ .pName = "hosts", .pTests = host_tests },
		{ .pName = "checks", .pTests = check_tests },
		{ .pName = "carriers", .pTests = carrier_tests },
		{ .pName = "counters", .pTests = counter_tests },
		{ .pName = "faults", .pTests = fault_tests },
		CU_SUITE_INFO_NULL,
	};

	g_log_set_always_fatal(G_LOG_LEVEL_WARNING | G_LOG_LEVEL_CRITICAL);
	strings = g_string_chunk_new(4096);
	if (CU_initialize_registry() || CU_register_suites(suites) || CU_basic_run_tests())
		return 1;

	unsigned failures = CU_get_number_of_failures();

	CU_cleanup_registry();
	forget();
	g_string_chunk_free(strings);
	return failures != 0;
}
