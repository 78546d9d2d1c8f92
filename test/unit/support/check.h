/* SPDX-License-Identifier: BSD-3-Clause */

/* Declaring tests, and checking things in them, on top of CUnit. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define KIB             ((size_t)1024)
#define MIB             (KIB * KIB)

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SANITIZED 1
#endif
#endif
#ifndef SANITIZED
#define SANITIZED 0
#endif

struct entry {
	const char *file;
	const char *name;
	void (*test)(void);
	void (*role)(char **args);
	struct entry *next;
};

void entry_add(struct entry *entry);

#define ENTRY(kind, id)                                                                            \
	__attribute__((constructor)) static void add_##id(void)                                    \
	{                                                                                          \
		static struct entry entry = { .file = __FILE__, .name = #id, .kind = (id) };       \
		entry_add(&entry);                                                                 \
	}

/* A test. Its suite is named after its file. */
#define TEST(id)                                                                                   \
	static void id(void);                                                                      \
	ENTRY(test, id)                                                                            \
	static void id(void)

/* What a child process does: see child_start(). A check that fails in it makes it exit with 1. */
#define ROLE(id)                                                                                   \
	static void id(char **args);                                                               \
	ENTRY(role, id)                                                                            \
	static void id(char **args)

/*
 * A check that fails ends its test. Checks belong on the test's own thread and outside Gyre's
 * callbacks, which only take notes.
 */
#define CHECK(condition) ((condition) ? check_passed() : FAIL("%s", #condition))
#define FAIL(...)        check_failed(__FILE__, __LINE__, __VA_ARGS__)

#define CHECK_OK(result) check_order(__FILE__, __LINE__, #result, result, "==", 0)
#define CHECK_EQ(a, b)   check_order(__FILE__, __LINE__, #a, (int64_t)(a), "==", (int64_t)(b))
#define CHECK_LE(a, b)   check_order(__FILE__, __LINE__, #a, (int64_t)(a), "<=", (int64_t)(b))
#define CHECK_GE(a, b)   check_order(__FILE__, __LINE__, #a, (int64_t)(a), ">=", (int64_t)(b))

/* The text contains the words, in any case. */
#define CHECK_SAYS(text, words) check_says(__FILE__, __LINE__, text, words)

/* A Gyre function fails with `error`, and gyre_last_error() contains the words. */
#define CHECK_REFUSED(result, error, words)                                                        \
	(CHECK_EQ(result, error), CHECK_SAYS(gyre_last_error(), words))

#define SKIP(reason)                                                                               \
	do {                                                                                       \
		note_skipped(reason);                                                              \
		return;                                                                            \
	} while (0)

void check_passed(void);
__attribute__((format(printf, 3, 4), noreturn)) void check_failed(const char *file, unsigned line,
								  const char *format, ...);
void check_order(const char *file, unsigned line, const char *what, int64_t value,
		 const char *relation, int64_t bound);
void check_says(const char *file, unsigned line, const char *text, const char *words);
void note_skipped(const char *reason);

/* Outside a test a failed check exits with 1; or, if this is set, aborts, as a fuzzer needs. */
extern bool failures_abort;

/* GYRE_TEST_SLOWDOWN: how many times slower than usual this machine is. */
unsigned slowdown(void);

/* How many rounds to run here, where a usual machine runs `usual`. At least 2. */
unsigned rounds(unsigned usual);

/* The listen address that selects the transport under test. */
extern const char *test_address;

/*
 * A test program's main(). With no `address`, the first argument gives it. The others select
 * suites or tests by name, or leave them out if they start with '-'.
 */
int run_tests(const char *address, int argc, char **argv);
