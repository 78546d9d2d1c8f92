/* SPDX-License-Identifier: BSD-3-Clause */

/* The way a paste was saved changes nothing, and its text stays text in every report. */
#include <errno.h>

#include "harness.h"

static const char *const pastes[] = { "bond.txt",          "crossed.txt",  "iblinkinfo-line.txt",
				      "ibnetdiscover.txt", "ibstat.txt",   "old-tools.txt",
				      "pdsh.txt",          "counters.txt", "pods.txt",
				      "roce.txt" };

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
	expect_same_after("\n", "<br>");
	expect_same_after("\\A|\\z", "<pre><code>");
	expect_same_after("[][_#*]", "\\\\\\0");
	expect_same_after("mlx5_\\d|Active|ACTIVE|\\d+\\.\\d+\\.\\d+\\.\\d+", "<b>\\0</b>");
	expect_same_after("mlx5_\\d|Active|ACTIVE|\\d+\\.\\d+\\.\\d+\\.\\d+", "**\\0**");
	expect_same_after("mlx5_\\d|Active|ACTIVE|\\d+\\.\\d+\\.\\d+\\.\\d+", "`\\0`");
	expect_same_after("^.+$", "<span class=\"line\">\\0</span>");
	expect_same_after(" ", "&nbsp;");

	g_autofree char *html = g_markup_escape_text(paste_text("crossed.txt"), -1);

	diagnose_file("crossed.txt");

	g_autofree char *before = g_strdup(rendered(fabric_write_json));

	diagnose(html);
	EXPECT(rendered(fabric_write_json), before);
}

/* Breaks every line but the commands at the last space before `width`, and quotes the result. */
static char *wrap(const char *text, size_t width)
{
	g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
	GString *mail = g_string_new(NULL);

	for (char **line = lines; *line; line++) {
		const char *rest = g_strdelimit(*line, "\t", ' ');
		bool is_command = g_regex_match_simple("^\\S*(?: ~\\])?[$#] ", rest, 0, 0);

		while (!is_command && strlen(rest) > width && memrchr(rest, ' ', width)) {
			const char *space = memrchr(rest, ' ', width);

			g_string_append_printf(mail, "> %.*s\n", (int)(space - rest), rest);
			rest = space + 1;
		}
		g_string_append_printf(mail, "> %s\n", rest);
	}
	return g_string_free(mail, FALSE);
}

static void wrapped_by_mail(void)
{
	for (size_t i = 0; i < G_N_ELEMENTS(pastes); i++) {
		diagnose_file(pastes[i]);

		g_autofree char *found = g_strdup(messages()), *model = g_strdup(inventory());

		for (size_t width = 56; width <= 80; width += 3) {
			g_autofree char *mail = wrap(paste_text(pastes[i]), width);

			diagnose(mail);
			EXPECT(messages(), found);
			EXPECT(inventory(), model);
		}
	}
}

static void emphasis_is_no_mask(void)
{
	diagnose("a: ib0 UP **10.0.0.1/24**\nb: ib0 UP *10.0.0.1*/24\nc: ib0 UP 10.0.0.**1**/24\n");
	EXPECT(findings(), "duplicate-address(a b c)");
	diagnose("a: ib0 UP **.**.0.1/24 10.*.*.2/8 10.0.**.**/16\n");
	EXPECT(inventory(), "a:,ib0=**.**.0.1=10.*.*.2=10.0.**.**");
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

/* The tools print ASCII, so prose in another encoding of it does no harm. */
static void prose_that_is_not_utf8(void)
{
	g_autofree char *text =
		g_strconcat("Gr\374\337e \307\353\277\264\n", paste_text("ibstat.txt"), NULL);

	diagnose(text);
	EXPECT(findings(), "link-degraded(db3)");
}

static void utf16_with_a_mark(void)
{
	static const char *const charsets[] = { "UTF-16BE", "UTF-16LE" };

	diagnose_file("crossed.txt");

	g_autofree char *before = g_strdup(rendered(fabric_write_json));
	g_autofree char *text = g_strconcat("\ufeff", paste_text("crossed.txt"), NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(charsets); i++) {
		gsize length;
		g_autofree char *bytes =
			g_convert(text, -1, charsets[i], "UTF-8", NULL, &length, NULL);

		diagnose_bytes(bytes, length);
		EXPECT(rendered(fabric_write_json), before);
	}
}

/* ip -j and rdma statistic print lines that are longer than any pattern takes. */
static void marks_on_long_lines(void)
{
	static const char *const leads[] = { "> > ", "2025-03-01T10:00:59Z ", "<p>`" };
	g_autoptr(GString) json = g_string_new("[");
	g_autoptr(GString) counts = g_string_new("link m_0/1");

	for (int i = 0; i < 200; i++) {
		g_string_append_printf(json, "{\"ifname\":\"m_%d\",\"port\":1,\"state\":\"%s\"},",
				       i, i < 199 ? "ACTIVE" : "INIT");
		g_string_append_printf(counts, " tx\\_%d 0", i);
	}
	g_string_replace(json, "\"", "&quot;", 0);
	for (size_t i = 0; i < G_N_ELEMENTS(leads); i++) {
		g_autofree char *text =
			g_strconcat("=== a ===\n", leads[i], json->str, "\n", leads[i], counts->str,
				    " symbol\\_error 99\n", NULL);

		EXPECT_FINDINGS(text, "no-subnet-manager(a) link-errors(a)");
	}
}

static void text_stays_text(void)
{
	diagnose_edited("crossed.txt", "red", "\"];&amp;lt;\\\\N %s\a\342\200\213\302\233é");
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
	expect_refusal("h\0i\0", 4, -EILSEQ, "badname: it has NUL bytes");
	expect_refusal("\xff\xfeh\0i", 5, -EBADMSG, "says UTF-16, but it is cut short");
	expect_refusal("\xff\xfe\0\0h\0\0\0", 8, -EBADMSG, "says UTF-16");
	expect_refusal("\xff\xfe", 2, -ENODATA, "nothing recognisable");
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
	TEST(prose_that_is_not_utf8),
	TEST(utf16_with_a_mark),
	TEST(marks_on_long_lines),
	TEST(wrapped_by_mail),
	TEST(emphasis_is_no_mask),
	TEST(text_stays_text),
	TEST(letters_stay_whole),
	TEST(unusable_input),
	CU_TEST_INFO_NULL,
};
