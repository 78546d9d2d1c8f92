/* SPDX-License-Identifier: BSD-3-Clause */

/* Each fault is found, and what only resembles it is not. */
#include "harness.h"

#define UP "==( 4X 25.78125 Gbps Active/ LinkUp)==>"

static void crossed_cables_get_one_swap(void)
{
	diagnose_file("crossed.txt");
	EXPECT(findings(), "subnet-split(mds1 oss1 oss2) subnet-split(mds1 oss1 oss2)");
	EXPECT_IN(messages(),
		  "blue port 3). On oss2, swap the cables of oss2 mlx5_0 port 1 (ib0) on "
		  "blue port 3 and oss2 mlx5_1 port 1 (ib1) on red port 3. Subnet");
	EXPECT_IN(rendered(fabric_write_text), "\n! oss2  mlx5_0/1  active  4X EDR  ib0     "
					       "172.22.8.3/24  4092  blue port 3\n");
	EXPECT_IN(rendered(fabric_write_dot), "ib0 172.22.8.3\", color=red");
	EXPECT_IN(rendered(fabric_write_dot), "ib0 172.22.8.2\"]");
}

static void a_tie_spares_the_host_with_more_cables(void)
{
	diagnose("a: m_0 port 1 ==> ib0 (Up)\na: m_1 port 1 ==> ib1 (Up)\n"
		 "a: ib0 UP 10.0.0.1/24\na: ib1 UP 10.0.1.1/24\n"
		 "b: m_0 port 1 ==> ib0 (Up)\nb: m_1 port 1 ==> ib1 (Up)\n"
		 "b: ib0 UP 10.0.0.2/24\nb: ib1 UP 10.0.1.2/24\n"
		 "Switch: 0x1 red:\n1 1[ ] " UP " 2 1[ ] \"a m_0\" ( )\n"
		 "1 2[ ] " UP " 3 1[ ] \"b m_1\" ( )\n1 3[ ] " UP " 4 1[ ] \"b m_2\" ( )\n"
		 "Switch: 0x2 blue:\n1 1[ ] " UP " 2 1[ ] \"a m_1\" ( )\n"
		 "1 2[ ] " UP " 3 1[ ] \"b m_0\" ( )\n");
	EXPECT_IN(messages(), "On a, swap the cables");
	CU_ASSERT_PTR_NULL(strstr(messages(), "On b,"));
}

static void splits_that_no_swap_mends(void)
{
	diagnose_edited("crossed.txt", "inet 172.22.9.3", "inet 172.22.7.3");
	EXPECT_IN(messages(),
		  "Move the cable of oss2 mlx5_0 port 1 (ib0) on blue port 3 over to red.");
	diagnose_edited("crossed.txt", "255.255.255.0", "255.255.0.0");
	EXPECT(findings(), "subnet-split(mds1 oss1 oss2)");
	EXPECT_IN(messages(), "Give each fabric a subnet of its own");
}

static void a_cable_between_the_switches_joins_them(void)
{
	diagnose_edited("crossed.txt", "^Switch:.*red.*\n",
			"\\g<0>1 9[ ] " UP " 1 9[ ] \"MF0;blue:MSB7700/U1\" ( )\n");
	EXPECT(findings(), "");
}

static void masked_addresses(void)
{
	diagnose_edited("crossed.txt", "172\\.22\\.", "XXX.**.");
	EXPECT_IN(messages(), "Subnet xx.xx.8.0/24 lies on 2 fabrics");
	diagnose_edited("crossed.txt", "(?<= )\\d+\\.\\d+\\.", "x.x.");
	EXPECT_IN(messages(), "Subnet xx.xx.9.0/24 lies on 2 fabrics");
	diagnose_edited("crossed.txt", "172\\.22\\.\\d", "172.x.x");
	EXPECT(findings(), "");
	EXPECT_IN(notes(), "subnets (no legible prefix)");
	diagnose_edited("crossed.txt", "172[\\d.]+", "<hidden>");
	EXPECT(findings(), "");
}

static void link_down(void)
{
	diagnose_file("ibstat.txt");
	EXPECT(findings(), "link-degraded(db3)");
	EXPECT_IN(notes(), "down, but nothing shows that they should be up: db1 mlx5_0 port 2,");
	diagnose_edited("ibstat.txt", "(?s)\\A(.*?)65535", "\\g<1>17");
	EXPECT(findings(), "link-down(db1) link-degraded(db3)");
	diagnose_edited("ibstat.txt", "(?s)\\A(.*?)Down", "\\g<1>Active");
	EXPECT_IN(messages(),
		  "db2 mlx5_0 port 2 is down (Polling), and the same port is up on db1.");
	diagnose_edited("bond.txt", "(?s)\\A(.*?f1/1 state )ACTIVE", "\\g<1>DOWN");
	EXPECT(findings(), "link-down(tgt1)");
	diagnose("a: mlx5_0 port 1 ==> eth2 (Down)\n");
	EXPECT_IN(messages(), "no other port of that host that is up");
	diagnose("a: link mlx5_0/1 state ACTIVE physical_state LINK_UP netdev ib0\n"
		 "a: ib0: flags=4098<BROADCAST,MULTICAST> mtu 2044\n"
		 "a: inet 10.0.0.1 netmask 255.0.0.0\n");
	EXPECT_IN(messages(), "is switched off. On a, run: ip link set ib0 up");
}

static void a_spare_port_is_no_fault(void)
{
	diagnose("a: m_0 port 1 ==> p0 (Up)\na: m_0 port 2 ==> p1 (Down)\n"
		 "a: p0 UP 10.0.0.1/24\na: p1 DOWN\nb: m_0 port 2 ==> p1 (Up)\n");
	EXPECT(findings(), "");
	EXPECT_IN(notes(), "for spares: a m_0 port 2 (p1).");
}

static void link_degraded(void)
{
	diagnose_file("iblinkinfo-line.txt");
	EXPECT(findings(), "link-degraded()");
	EXPECT_IN(messages(), "port 9 runs at 4X DDR, but could be QDR.");
	diagnose_file("ibnetdiscover.txt");
	EXPECT(findings(), "link-degraded(gpu3)");
	EXPECT_IN(messages(), "port 1 runs at 4X EDR, but 3 of its peers run at 4X HDR.");
	diagnose_edited("ibnetdiscover.txt", "4xEDR", "2xHDR");
	EXPECT(findings(), "");
	EXPECT_IN(notes(), "may be by design: gpu3");
	diagnose("Switch: 0x1 top:\n1 1[ ] " UP " 2 1[ ] \"a m_0\" ( )\n"
		 "1 2[ ] " UP " 3 1[ ] \"b m_0\" ( )\n"
		 "1 3[ ] ==( 4X 14.0625 Gbps Active/ LinkUp)==> 4 1[ ] \"old m_0\" ( )\n");
	EXPECT(findings(), "");
}

static void no_subnet_manager(void)
{
	diagnose_edited("iblinkinfo-line.txt", "Active/(.*)\\(.*\\)$", "Initialize/\\1( )");
	EXPECT(findings(), "no-subnet-manager(io1)");
	diagnose("CA: a m_0:\n0x00000001 0 1[ ] ==( 4X 10.0 Gbps Initialize/ LinkUp)==> 0 1[ ] "
		 "\"b m_0\" ( )\n");
	EXPECT(findings(), "no-subnet-manager(a b)");
}

static void no_address(void)
{
	diagnose_file("bond.txt");
	EXPECT(findings(), "");
	diagnose_edited("bond.txt", ".*44::2.*\n", "");
	EXPECT(findings(), "no-address(tgt2) no-address(tgt2)");
	EXPECT_IN(messages(), "dev data");
	/* Neither of these shows that the port lacks an address. */
	diagnose("a: m_0 port 1 ==> p1 (Up)\na: p1 UP\na: bond0 UP 10.0.0.1/24\n");
	EXPECT(findings(), "");
	diagnose("me@a:~$ ibdev2netdev; ifconfig | grep mtu\nm_0 port 1 ==> ib0 (Up)\n"
		 "ib0: flags=4163<UP,BROADCAST,RUNNING,MULTICAST> mtu 2044\n");
	EXPECT(findings(), "");
	EXPECT_IN(notes(), "addresses (none listed)");
}

static void mtu_mismatch(void)
{
	diagnose_edited("bond.txt", "(?s)\\A(.*?nvme@data.*?mtu )4200", "\\g<1>1500");
	EXPECT(findings(), "mtu-mismatch(tgt1 tgt2)");
	EXPECT_IN(messages(), "In subnet 2001:db8:44::/64 the MTU is 1500 on tgt1 nvme");
	EXPECT_IN(messages(), "On tgt1, run: ip link set nvme mtu 4200");
	diagnose_edited("pdsh.txt", "\\z",
			"w1: hca_id: mlx5_2\nw1: port: 1\nw1: active_mtu: 4096 (5)\n"
			"w2: hca_id: mlx5_2\nw2: port: 1\nw2: active_mtu: 1024 (3)\n");
	EXPECT(findings(), "mtu-mismatch(w2 w1)");
}

static void duplicate_address(void)
{
	diagnose_edited("pdsh.txt", "100\\.8", "100.7");
	EXPECT(findings(), "duplicate-address(w1 w2)");
	diagnose_edited("bond.txt", "44::2", "0044:0::1");
	EXPECT(findings(), "duplicate-address(tgt1 tgt2)");
	/* Without the ports, docker0 must still be known for what it is. */
	diagnose_edited("bond.txt", "^link .*\n", "");
	EXPECT(findings(), "");
}

CU_TestInfo check_tests[] = {
	TEST(crossed_cables_get_one_swap),
	TEST(a_tie_spares_the_host_with_more_cables),
	TEST(splits_that_no_swap_mends),
	TEST(a_cable_between_the_switches_joins_them),
	TEST(masked_addresses),
	TEST(link_down),
	TEST(a_spare_port_is_no_fault),
	TEST(link_degraded),
	TEST(no_subnet_manager),
	TEST(no_address),
	TEST(mtu_mismatch),
	TEST(duplicate_address),
	CU_TEST_INFO_NULL,
};
