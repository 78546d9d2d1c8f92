/* SPDX-License-Identifier: BSD-3-Clause */

/* The way a paste was saved changes nothing, and its text stays text in every report. */
#include <errno.h>

#include "harness.h"

static const char *const pastes[] = { "bond.txt",          "crossed.txt", "iblinkinfo-line.txt",
				      "ibnetdiscover.txt", "ibstat.txt",  "old-tools.txt",
				      "pdsh.txt" };

static void expect_same_after(const char *regex, const char *replacement)
{
	for (size_t i = 0; i < G_N_ELEMENTS(pastes); i++) {
		diagnose_file(pastes[i]);

		g_autofree char *before = g_strdup(rendered(fabric_write_json));

		diagnose_edited(pastes[i], regex, replacement);
		EXPECT(rendered(fabric_write_json), before);
	}
}

static void spaces_and_line_ends(void)
{
	expect_same_after("[ \t]+", " ");
	expect_same_after(" ", "\u00a0");
	expect_same_after("\n", "\r\n");
	expect_same_after("\n", "\r");
	expect_same_after("\n", " \n\n");
	expect_same_after("\n\\z", "");
}

static void marks_of_terminals_and_mail(void)
{
	expect_same_after("\\A", "\ufeff");
	expect_same_after("\\w+", "\033[1;32m\\0\033(B\033[m");
	expect_same_after("^", "\033]0;a title\a");
	expect_same_after("^", "> > ");
}

static void marks_of_logs_and_web_pages(void)
{
	expect_same_after("^", "[2025-03-01 10:00:59] ");
	expect_same_after("^", "2025-03-01T10:00:59.1234567Z ");
	expect_same_after("^", "10:00:59 ");
	expect_same_after("$", "<br />");
	expect_same_after("\\A|\\z", "<pre><code>");
	expect_same_after("[][_#]", "\\\\\\0");

	g_autofree char *html = g_markup_escape_text(paste_text("crossed.txt"), -1);

	diagnose_file("crossed.txt");

	g_autofree char *before = g_strdup(rendered(fabric_write_json));

	diagnose(html);
	EXPECT(rendered(fabric_write_json), before);
}

static void flags_that_a_web_page_took_for_tags(void)
{
	static const char *const flagged[] = { "crossed.txt", "bond.txt" };

	for (size_t i = 0; i < G_N_ELEMENTS(flagged); i++) {
		diagnose_file(flagged[i]);

		g_autofree char *before = g_strdup(findings());

		diagnose_edited(flagged[i], "<[A-Z_,-]+>", "");
		EXPECT(findings(), before);
	}
}

/* The crossed cables, with each host named in some other way than by its prompt. */
static void other_ways_to_name_hosts_and_mask_addresses(void)
{
	static const char *const ways[] = {
		"Das ist die Ausgabe, die wir auf dem Rechner \\1 bekommen haben.\n$ ",
		"On \\1 we ran it twice, and it gave this both times.\n$ ",
		"# uname -a\nLinux \\1 5.14.0-284.el9.x86_64 #1 SMP x86_64 GNU/Linux\n# ",
		"[ann@laptop ~]$ kubectl exec \\1 -- ",
		"</pre></details><details><summary>\\1</summary>\n",
	};

	diagnose_file("crossed.txt");

	g_autofree char *before = g_strdup(findings());

	for (size_t i = 0; i < G_N_ELEMENTS(ways); i++) {
		diagnose_edited("crossed.txt", "^\\[root@(\\w+) ~\\]# ", ways[i]);
		EXPECT(findings(), before);
	}
	diagnose_edited("crossed.txt", "172\\.22", "<redacted>");
	EXPECT(findings(), before);
}

static void curled_quotes(void)
{
	diagnose_edited("ibstat.txt", "'(.*)'", "‘\\1’");
	EXPECT(findings(), "link-degraded(db3)");
	diagnose_edited("ibnetdiscover.txt", "\"(.*?)\"", "“\\1”");
	EXPECT(findings(), "link-degraded(gpu3)");
}

static void encodings(void)
{
	static const char *const charsets[] = { "UTF-16LE", "UTF-16BE", "GB18030" };
	g_autofree char *text = g_strconcat("\ufeff请看：\n", paste_text("ibstat.txt"), NULL);

	for (size_t i = 0; i < 2 * G_N_ELEMENTS(charsets); i++) {
		const char *start =
			i % 2 ? text : g_utf8_next_char(text); /* with the mark or not */
		gsize length;
		g_autofree char *bytes =
			g_convert(start, -1, charsets[i / 2], "UTF-8", NULL, &length, NULL);

		diagnose_bytes(bytes, length);
		EXPECT(findings(), "link-degraded(db3)");
	}
}

static void text_stays_text(void)
{
	diagnose_edited("crossed.txt", "red", "\"];&lt;\\\\N %s\a\342\200\213\302\233é");
	EXPECT_IN(messages(), "on \"];&lt;\\N %sé port 1");
	EXPECT_IN(rendered(fabric_write_text), "  \"];&lt;\\N %sé port 1\n");
	EXPECT_IN(rendered(fabric_write_dot), "[label=\"\\\"];&amp;lt;\\\\N %sé\", shape");
}

/* The last byte of this letter is a line end in Latin-1. */
static void letters_stay_whole(void)
{
	diagnose_edited("crossed.txt", "red", "Åland");
	EXPECT_IN(notes(), "2 switches and 6 links.");
	EXPECT_IN(messages(), "Åland has mds1");
}

static void expect_refusal(const void *bytes, size_t length, int error, const char *cause)
{
	struct fabric *fabric = fabric_new();
	int result = fabric_add(fabric, "bad\033[2Jname", bytes, length);

	CU_ASSERT_EQUAL(result ? result : fabric_diagnose(fabric), error);
	EXPECT_IN(fabric_error(fabric), cause);
	fabric_free(fabric);
}

static void unusable_input(void)
{
	static const char prose[] = "root@a:~# ibstat\nState: broken\nPort 1:\nlink DOWN\n";
	char *huge = g_malloc0(FABRIC_INPUT_MAX + 1);

	expect_refusal("", 0, -ENODATA, "nothing recognisable");
	expect_refusal(prose, strlen(prose), -ENODATA, "nothing recognisable");
	expect_refusal("\xff\xfe\x41", 3, -EILSEQ, "badname: it starts as UTF-16");
	expect_refusal(huge, FABRIC_INPUT_MAX + 1, -EFBIG, "limit of 32 MiB");
	g_free(huge);
}

CU_TestInfo text_tests[] = {
	TEST(spaces_and_line_ends),
	TEST(marks_of_terminals_and_mail),
	TEST(marks_of_logs_and_web_pages),
	TEST(flags_that_a_web_page_took_for_tags),
	TEST(other_ways_to_name_hosts_and_mask_addresses),
	TEST(curled_quotes),
	TEST(encodings),
	TEST(text_stays_text),
	TEST(letters_stay_whole),
	TEST(unusable_input),
	CU_TEST_INFO_NULL,
};
