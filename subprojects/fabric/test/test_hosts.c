/* SPDX-License-Identifier: BSD-3-Clause */

/* Output goes to the right host, or is said to go to none. */
#include "harness.h"

#define PORT "mlx5_0 port 1 ==> ib0 (Up)\n"

static void expect_host(const char *lead, const char *host)
{
	g_autofree char *text = g_strconcat(lead, "\n" PORT, NULL);
	g_autofree char *expected = g_strconcat(host, ":mlx5_0/1,ib0", NULL);

	diagnose(text);
	EXPECT(inventory(), expected);
}

static void prompts(void)
{
	static const char *const leads[] = {
		"[root@oak ~]# ibdev2netdev",
		"[root@oak my dir]$ sudo ibdev2netdev",
		"root@oak:/var/log# ibdev2netdev",
		"(venv) j.doe@oak:~$ ibdev2netdev",
		"[12:30:01] me@oak ~ % ibdev2netdev",
		"me@oak ~/src (main)> ibdev2netdev",
		"oak:~ # ibdev2netdev",
		"oak# ibdev2netdev",
		"me@login:~$ ssh -o BatchMode=yes root@oak ibdev2netdev",
		"oak | CHANGED | rc=0 >>",
		"# gyre-doctor collect on oak",
		"$ ssh oak gyre-doctor collect\n# gyre-doctor collect on localhost",
	};

	for (size_t i = 0; i < G_N_ELEMENTS(leads); i++) {
		expect_host(leads[i], "oak");
		CU_ASSERT_PTR_NULL(strstr(notes(), "Took these host names"));
	}
}

static void comments_and_headings(void)
{
	static const char *const leads[] = {
		"#ibdev2netdev # on oak-7",
		"$ ibdev2netdev # auf dem Rechner oak-7",
		"#ibdev2netdev #在oak-7上执行",
		"ibdev2netdev (oak-7)",
		"Вот вывод с oak-7:",
		"oak-7 的输出：",
		"This is what mlx5_0 looks like on oak-7:\n# ibdev2netdev",
		"## oak-7\n```",
		"Host: oak-7",
		"This is what we get on oak-7.",
		"me@login:~$ cat oak-7.log",
		"==> oak-7.txt <==",
		"----------------\noak-7\n----------------",
		"$ hostname\noak-7\n$ ibdev2netdev",
	};

	for (size_t i = 0; i < G_N_ELEMENTS(leads); i++) {
		expect_host(leads[i], "oak-7");
		EXPECT_IN(notes(), "from comments, headings or file names: oak-7.");
	}
	expect_host("# ibdev2netdev # on oak", "oak");
	expect_host("=== oak ===", "oak");
}

static void prose_that_names_no_owner(void)
{
	static const char *const leads[] = {
		"",
		"We cannot get this machine to reach oak7 at all.",
		"Between oak7 and oak8:",
		"Output:",
		"$ ls /dev/infiniband\nrdma_cm uverbs0\n$ ibdev2netdev",
		"=== ibdev2netdev ===",
		"[root@localhost ~]# ibdev2netdev",
		"me@login:~$ for h in $all; do ssh $h ibdev2netdev; done",
		"-------\noak[1-9]\n-------",
	};

	for (size_t i = 0; i < G_N_ELEMENTS(leads); i++) {
		expect_host(leads[i], "(unnamed host 1)");
		/* A lone host needs no name. */
		EXPECT_NO(notes(), "Could not attribute");
	}
}

static void other_commands_do_not_change_the_host(void)
{
	expect_host("root@oak:~# ofed_info -s; ibdev2netdev\nMLNX_OFED_LINUX-5.8-1.0.1.1:", "oak");
	expect_host("# on oak\n# ping elm2\n--- elm2 ping statistics ---\n# ibdev2netdev", "oak");
	expect_host("root@oak:~# id\nWe see the same on elm2.\n# ibdev2netdev", "oak");
}

static void a_later_listing_shows_a_word_to_be_a_host(void)
{
	diagnose("Und das meldet der Rechner eiche bei uns:\n" PORT "Switch: 0x1 top:\n"
		 "1 1[ ] ==( 4X 10.0 Gbps Active/ LinkUp)==> 2 1[ ] \"eiche.example.org HCA-1\" ( "
		 ")\n");
	EXPECT(inventory(), "eiche:mlx5_0/1,ib0");
}

static void a_repeat_without_a_name_is_another_host(void)
{
	diagnose("root@oak:~# ip -br a\nib0 UP 10.0.0.1/24\n"
		 "And the other one has this.\nib0 UP 10.0.0.1/24\n");
	EXPECT(inventory(), "oak:,ib0=10.0.0.1 (unnamed host 2):,ib0=10.0.0.1");
	EXPECT_IN(notes(), "(unnamed host 2) from line 4 of paste");
	EXPECT_IN(notes(), "may be no duplicates: 10.0.0.1.");
	EXPECT(findings(), "");
}

static void domains_tell_hosts_apart(void)
{
	diagnose("a.east: " PORT "A.East: " PORT "a.west: " PORT "b: " PORT "b.east: " PORT);
	EXPECT(inventory(), "a.east:mlx5_0/1,ib0 a.west:mlx5_0/1,ib0 b:mlx5_0/1,ib0");
}

static void a_guid_names_an_unnamed_host(void)
{
	diagnose("CA 'mlx5_0'\nPort 1:\nState: Active\nPort GUID: 0x00000000000000a1\n"
		 "CA: oak mlx5_0:\n"
		 "0x00000000000000a1 2 1[ ] ==( 4X 10.0 Gbps Active/ LinkUp)==> 1 7[ ] \"top\" ( "
		 ")\n");
	EXPECT(inventory(), "oak:mlx5_0/1");
}

CU_TestInfo host_tests[] = {
	TEST(prompts),
	TEST(comments_and_headings),
	TEST(prose_that_names_no_owner),
	TEST(other_commands_do_not_change_the_host),
	TEST(a_later_listing_shows_a_word_to_be_a_host),
	TEST(a_repeat_without_a_name_is_another_host),
	TEST(domains_tell_hosts_apart),
	TEST(a_guid_names_an_unnamed_host),
	CU_TEST_INFO_NULL,
};
