/* SPDX-License-Identifier: BSD-3-Clause */

/* Each tool's output gives the right model. */
#include "harness.h"

#define UP "==( 4X 25.78125 Gbps Active/ LinkUp)==>"

static void ibdev2netdev_and_ifconfig(void)
{
	diagnose_file("crossed.txt");
	EXPECT_IN(inventory(), "oss2:mlx5_0/1,mlx5_1/1,ib0=172.22.8.3,ib1=172.22.9.3");
	EXPECT_IN(notes(), "Found 3 hosts, 6 adapter ports, 6 addresses, 2 switches and 6 links.");
	EXPECT_IN(notes(), "oss2 HCA-2 as mlx5_1");
}

static void older_tools(void)
{
	diagnose_file("old-tools.txt");
	EXPECT(inventory(),
	       "vault:mthca0/1/2,ib0,ib1=172.31.0.9,ib0.8005=172.30.*.* tape:qib0/1,ib3");
	EXPECT(findings(), "no-address(tape) no-subnet-manager(vault)");
	/* Only the GUID in the hardware address ties ib3 to its port. */
	EXPECT_IN(messages(), "tape qib0 port 1 (ib3) is up");
}

static void show_gids_under_pdsh(void)
{
	diagnose_file("pdsh.txt");
	EXPECT(inventory(), "w1:mlx5_2/1,ens5=198.51.100.7,lo w2:mlx5_2/1,ens5=198.51.100.8");
	EXPECT_IN(rendered(fabric_write_json), "\"subnet\": \"198.51.100.0/25\"");
	EXPECT(findings(), "");
}

static void short_forms_of_ip(void)
{
	diagnose("a@h1:~$ ip -o addr\n"
		 "4: ib0    inet 10.1.0.1/16 brd 10.1.255.255 scope global ib0\\  valid_lft "
		 "forever\n"
		 "a@h2:~$ ip a | grep inet\n"
		 "    inet 10.1.0.2/16 brd 10.1.255.255 scope global noprefixroute ib0\n"
		 "    inet 10.2.0.2/16 brd 10.2.255.255 scope global ib1\n"
		 "a@h3:~$ ip link\n"
		 "4: ib0: <BROADCAST,UP,LOWER_UP> mtu 2044 qdisc mq state UP mode DEFAULT\n");
	EXPECT(inventory(), "h1:,ib0=10.1.0.1 h2:,ib0=10.1.0.2,ib1=10.2.0.2 h3:,ib0");
	EXPECT(findings(), "");
}

static void ibnetdiscover(void)
{
	const char *totals = "Found 4 hosts, 4 adapter ports, 0 addresses, 2 switches and 5 links.";

	diagnose_file("ibnetdiscover.txt");
	EXPECT_IN(notes(), totals);
	diagnose_edited("ibnetdiscover.txt", "ee0\\w{5}", "xxxxxxxx");
	EXPECT_IN(notes(), totals);
	diagnose("CA 7 2 0x11 4x EDR - SW 2 7 0x20 ( 'n1 mlx4_0' - 'top' )\n"
		 "SW 2 7 0x20 4x EDR - CA 7 2 0x11 ( 'top' - 'n1 mlx4_0' )\n");
	EXPECT(inventory(), "n1:mlx4_0/2");
	EXPECT_IN(notes(), "1 switch and 1 link.");
}

static void iblinkinfo_by_line(void)
{
	const char *totals = "Found 1 host, 2 adapter ports, 0 addresses, 2 switches and 4 links.";

	diagnose_file("iblinkinfo-line.txt");
	EXPECT_IN(notes(), totals);
	EXPECT_IN(notes(), "adapters to a host: MT4099 ConnectX3 Mellanox Technologies.");
	diagnose_edited("iblinkinfo-line.txt", "0x\\w+", "0x****");
	EXPECT_IN(notes(), totals);
}

static void repeated_views_count_once(void)
{
	diagnose_edited("crossed.txt", "(?s).+", "\\0\\0\\0");
	EXPECT_IN(notes(), "Found 3 hosts, 6 adapter ports, 6 addresses, 2 switches and 6 links.");
}

static void switches_alike_in_all_but_their_cables(void)
{
	diagnose_edited("crossed.txt", "c0ffee\\w+|red|blue", "xxxxxx");
	EXPECT_IN(notes(), "2 switches and 6 links.");
	EXPECT(findings(), "subnet-split(mds1 oss1 oss2) subnet-split(mds1 oss1 oss2)");
}

static void switches_alike_before_they_have_lids(void)
{
	diagnose("Switch: 0x10 SwitchX:\n0 5[ ] " UP " 0 6[ ] \"SwitchX\" ( )\n"
		 "Switch: 0x20 SwitchX:\n0 6[ ] " UP " 0 5[ ] \"SwitchX\" ( )\n");
	EXPECT_IN(notes(), "2 switches and 1 link.");
}

static void headings_lost_to_grep(void)
{
	diagnose_edited("crossed.txt", "^Switch:.*\n", "");
	EXPECT_IN(notes(), "2 switches and 6 links.");
	EXPECT_IN(notes(), "These subnets may be split");
	EXPECT(findings(), "");
}

static void a_guid_outranks_the_order_of_adapters(void)
{
	diagnose_edited("ibstat.txt", "\\z",
			"Switch: 0x99 top:\n4 1[ ] " UP " 11 1[ ] \"db1 HCA-3\" ( )\n"
			"CA: db1 HCA-3:\n0x0200c0ffee001b01 11 1[ ] " UP " 4 1[ ] \"top\" ( )\n");
	EXPECT_IN(inventory(), "db1:mlx5_0/1/2 db2");
	EXPECT_IN(notes(), "1 switch and 1 link.");
}

static void disagreeing_views_are_reported(void)
{
	diagnose("Switch: 0x10 top:\n1 5[ ] " UP " 2 1[ ] \"n1 mlx5_0\" ( )\n"
		 "Switch: 0x10 top:\n1 6[ ] " UP " 2 1[ ] \"n1 mlx5_0\" ( )\n");
	EXPECT_IN(notes(), "The views disagree, and the first was kept, for: n1 mlx5_0 port 1.");
}

static void cut_lines_are_reported(void)
{
	diagnose_edited("crossed.txt", "\"oss2 HCA-2\" \\( \\)", "\"oss");
	EXPECT_IN(notes(), "out of place: line 31 of paste.");
	/* The address under a broken heading must not go to the netdev before it. */
	diagnose_edited("crossed.txt", "^(ib1: flags=4163).*", "\\1");
	EXPECT_IN(inventory(), "mds1:mlx5_0/1,mlx5_1/1,ib0=172.22.8.1,ib1 ");
}

CU_TestInfo reader_tests[] = {
	TEST(ibdev2netdev_and_ifconfig),
	TEST(older_tools),
	TEST(show_gids_under_pdsh),
	TEST(short_forms_of_ip),
	TEST(ibnetdiscover),
	TEST(iblinkinfo_by_line),
	TEST(repeated_views_count_once),
	TEST(switches_alike_in_all_but_their_cables),
	TEST(switches_alike_before_they_have_lids),
	TEST(headings_lost_to_grep),
	TEST(a_guid_outranks_the_order_of_adapters),
	TEST(disagreeing_views_are_reported),
	TEST(cut_lines_are_reported),
	CU_TEST_INFO_NULL,
};
