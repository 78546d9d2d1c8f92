/* SPDX-License-Identifier: BSD-3-Clause */

/* Runs the library on a text, and asks questions of its JSON report. */
#ifndef FABRIC_HARNESS_H
#define FABRIC_HARNESS_H

#include <CUnit/CUnit.h>
#include <fabric.h>
#include <glib.h>
#include <stdbool.h>

/* clang-format off */
#define TEST(function) { #function, function }
/* clang-format on */

extern CU_TestInfo carrier_tests[], check_tests[], counter_tests[], fault_tests[], host_tests[],
	reader_tests[], text_tests[];

/* Each replaces the diagnosis that the functions below look at. */
void diagnose(const char *text);
void diagnose_bytes(const void *bytes, size_t length);
void diagnose_file(const char *paste);
/* With every match of `regex` replaced. There must be one. */
void diagnose_edited(const char *paste, const char *regex, const char *replacement);

/* Strings that these return last until the next diagnosis. */
const char *paste_text(const char *paste);
const char *rendered(void (*write)(struct fabric *, FILE *));

/* "code(host host) code(host)" */
const char *findings(void);
const char *messages(void);
const char *notes(void);
/* "host:adapter/port,netdev=address" for each host */
const char *inventory(void);

#define EXPECT(actual, expected)        expect(actual, expected, true, __FILE__, __LINE__)
#define EXPECT_IN(actual, part)         expect(actual, part, false, __FILE__, __LINE__)
#define EXPECT_NO(actual, part)         CU_ASSERT_PTR_NULL(strstr(actual, part))
#define EXPECT_FINDINGS(text, expected) (diagnose(text), EXPECT(findings(), expected))

void expect(const char *actual, const char *expected, bool whole, const char *file, unsigned line);

#endif
