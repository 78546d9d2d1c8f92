/* SPDX-License-Identifier: BSD-3-Clause */

/* Selects tests by name, runs them under CUnit, and reports on them. */
#include "fixture.h"

#include <CUnit/CUnit.h>
#include <stdarg.h>
#include <sys/prctl.h>

#define EXIT_USAGE   2
#define EXIT_SKIPPED 77

const char *test_address;
bool failures_abort;

static struct entry *entries;
static const char *skip_reason;
static unsigned skipped;

void entry_add(struct entry *entry)
{
	static struct entry **tail = &entries;

	*tail = entry;
	tail = &entry->next;
}

unsigned slowdown(void)
{
	const char *value = getenv("GYRE_TEST_SLOWDOWN");
	unsigned long factor = value ? strtoul(value, NULL, 10) : 1;

	return factor >= 1 && factor <= 1000 ? (unsigned)factor : 1;
}

unsigned rounds(unsigned usual)
{
	return MAX(usual / slowdown(), 2);
}

void check_passed(void)
{
	if (CU_is_test_running())
		CU_assertImplementation(CU_TRUE, 0, "", "", "", CU_FALSE);
}

void check_failed(const char *file, unsigned line, const char *format, ...)
{
	char message[1024];
	va_list values;

	va_start(values, format);
	vsnprintf(message, sizeof(message), format, values);
	va_end(values);
	fprintf(stderr, "FAILED\n%s:%u: %s\n  latest error: %s\n", file, line, message,
		gyre_last_error());
	log_print();
	if (CU_is_test_running()) {
		world_abandon();
		CU_assertImplementation(CU_FALSE, line, message, file, "", CU_TRUE);
	}
	if (failures_abort)
		abort();
	_exit(EXIT_FAILURE);
}

void check_order(const char *file, unsigned line, const char *what, int64_t value,
		 const char *relation, int64_t bound)
{
	if ((value < bound && relation[0] != '<') || (value > bound && relation[0] != '>'))
		check_failed(file, line, "%s is %" PRId64 ", expected %s %" PRId64, what, value,
			     relation, bound);
	check_passed();
}

void check_says(const char *file, unsigned line, const char *text, const char *words)
{
	if (!strcasestr(text, words))
		check_failed(file, line, "\"%s\" does not say \"%s\"", text, words);
	check_passed();
}

void note_skipped(const char *reason)
{
	skip_reason = reason;
	skipped++;
}

static const struct entry *entry_named(const char *name)
{
	const struct entry *entry = entries;

	while (entry && strcmp(entry->name, name) != 0)
		entry = entry->next;
	return entry;
}

/* The result is good until the next call. */
static const char *suite_of(const struct entry *entry)
{
	static char suite[64];

	snprintf(suite, sizeof(suite), "%s", basename(entry->file));
	suite[strcspn(suite, ".")] = '\0';
	return suite;
}

static bool answers_to(const struct entry *entry, const char *name)
{
	return entry->test && (!strcmp(entry->name, name) || !strcmp(suite_of(entry), name));
}

static bool is_known(const char *name)
{
	for (const struct entry *entry = entries; entry; entry = entry->next)
		if (answers_to(entry, name))
			return true;
	return false;
}

static bool is_selected(const struct entry *entry, char **names)
{
	bool any_wanted = false;
	bool wanted = false;

	for (; *names; names++) {
		if (**names != '-') {
			any_wanted = true;
			wanted |= answers_to(entry, *names);
		} else if (answers_to(entry, *names + 1)) {
			return false;
		}
	}
	return entry->test && (wanted || !any_wanted);
}

/* A test that hangs inside a blocking function is ended by the alarm, with its name on show. */
static void run_current_test(void)
{
	const struct entry *entry = entry_named(CU_get_current_test()->pName);
	uint64_t start = clock_ns();

	printf("%s: %s ... ", suite_of(entry), entry->name);
	skip_reason = NULL;
	log_clear();
	alarm((unsigned)(4 * patience() / GYRE_SEC));
	entry->test();
	world_clean_up();
	alarm(0);
	if (skip_reason)
		printf("skipped: %s\n", skip_reason);
	else
		printf("ok (%" PRIu64 " ms)\n", (clock_ns() - start) / GYRE_MSEC);
}

static bool register_tests(char **names)
{
	for (const struct entry *entry = entries; entry; entry = entry->next) {
		if (!is_selected(entry, names))
			continue;

		CU_pSuite suite = CU_get_suite(suite_of(entry));

		if (!suite)
			suite = CU_add_suite(suite_of(entry), NULL, NULL);
		if (entry_named(entry->name) != entry ||
		    !CU_add_test(suite, entry->name, run_current_test)) {
			fprintf(stderr, "cannot add %s: is its name unique?\n", entry->name);
			return false;
		}
	}
	return true;
}

static int run_selection(char **names)
{
	for (char **name = names; *name; name++) {
		if (!is_known(*name + (**name == '-'))) {
			fprintf(stderr, "no suite or test is named %s\n", *name);
			return EXIT_USAGE;
		}
	}
	if (CU_initialize_registry() != CUE_SUCCESS || !register_tests(names))
		return EXIT_FAILURE;
	CU_run_all_tests();

	unsigned run = CU_get_number_of_tests_run();
	unsigned failed = CU_get_number_of_tests_failed();

	printf("%u passed, %u failed, %u skipped; %u checks\n", run - failed - skipped, failed,
	       skipped, CU_get_number_of_asserts());
	CU_cleanup_registry();
	if (failed)
		_exit(EXIT_FAILURE); /* the runtimes of failed tests still run */
	world_end();
	return skipped == run ? EXIT_SKIPPED : EXIT_SUCCESS;
}

/* `args` holds the role's name, the address under test, and the role's own arguments. */
static int play_role(char **args)
{
	const struct entry *entry = entry_named(args[0]);

	CHECK(entry && entry->role);
	CHECK_OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
	alarm((unsigned)(4 * patience() / GYRE_SEC));
	test_address = args[1];
	entry->role(args + 2);
	world_clean_up();
	world_end();
	return EXIT_SUCCESS;
}

int run_tests(const char *address, int argc, char **argv)
{
	setvbuf(stdout, NULL, _IONBF, 0);
	/* An ignored SIGPIPE would be inherited, and hide a write that raises it. */
	signal(SIGPIPE, SIG_DFL);
	log_capture();
	if (argc >= 4 && !strcmp(argv[1], "--role"))
		return play_role(argv + 2);
	if (address) {
		test_address = address;
		return run_selection(argv + 1);
	}
	if (argc < 2 || !strstr(argv[1], "://")) {
		fprintf(stderr, "usage: %s LISTEN-ADDRESS [[-]SUITE | [-]TEST]...\n", argv[0]);
		return EXIT_USAGE;
	}
	test_address = argv[1];
	return run_selection(argv + 2);
}
