/* SPDX-License-Identifier: BSD-3-Clause */

/* Error counters go to the right port, and only those that show a fault are one. */
#include "harness.h"

#define PERFQUERY(symbols)                                                                         \
	"me@a:~$ perfquery\n# Port counters: Lid 4 port 1 (CapMask: 0x1400)\n"                     \
	"SymbolErrorCounter:......" #symbols "\n"
#define LOSSES(count) "me@a:~$ rdma stat\nlink bnxt_re0/1 tx_pkts 9 to_retransmits " #count "\n"

static void infiniband_tools(void)
{
	diagnose_file("counters.txt");
	EXPECT(findings(), "link-errors() link-errors(oss4)");
	EXPECT_IN(
		messages(),
		"top:MSB7800/U1 port 7 has seen errors on the wire: LinkErrorRecoveryCounter 77.");
	EXPECT_IN(notes(), "unless they rise: mds1 hfi1_0 port 1 has LinkDownedCounter 2.");
	EXPECT_NO(notes(), "no counters");
	EXPECT_FINDINGS("me@a:~$ perfquery | grep -i err\nSymbolErrors:....900\n",
			"link-errors(a)");
}

static void the_sum_of_a_switch(void)
{
#define SUM "Errors for 0x10 \"top\"\nGUID 0x10 port ALL: [SymbolErrorCounter == 80 (80.000)]\n"
	EXPECT_FINDINGS(SUM, "link-errors()");
	EXPECT_IN(messages(), "top (all ports) has seen errors");
	EXPECT_FINDINGS(SUM "GUID 0x10 port 3: [SymbolErrorCounter == 80]\n", "link-errors()");
	EXPECT_IN(messages(), "top port 3 has seen errors");
}

static void a_query_about_another_port(void)
{
	EXPECT_FINDINGS(
		"me@b:~$ ibstat\nCA 'm_0'\nPort 1:\nState: Active\nBase lid: 7\n"
		"me@a:~$ perfquery 7 1\n# Port counters: Lid 7 port 1\nPortRcvErrors:...55\n",
		"link-errors(b)");
	EXPECT_FINDINGS("Switch: 0x10 top:\n1 5[ ] ==( 4X 10.0 Gbps Active/ LinkUp)==> 2 1[ ] \"b "
			"m_0\" ( )\n"
			"Errors for 0x10 \"top\"\nGUID 0x10 port 5: [SymbolErrorCounter == 80]\n",
			"link-errors(b)");
}

static void ethernet_tools(void)
{
	EXPECT_FINDINGS("me@a:~$ ethtool -S p4p1 | grep -v ': 0'\nNIC statistics:\nrx_packets: 7\n"
			"rx_crc_errors_phy: 1200\n",
			"link-errors(a)");
	EXPECT_IN(messages(), "a p4p1 has seen errors on the wire: rx_crc_errors_phy 1200.");
	EXPECT_FINDINGS("me@a:~$ mlxlink -d 41:00.0 -c\nOperational Info\n-----\nState : Active\n"
			"Supported Info\n-----\nEnabled Link Speed : 0x3f (EDR,FDR10)\n"
			"Physical Counters and BER Info\n-----\nLink Down Counter : 331\n",
			"link-errors(a)");
	EXPECT_FINDINGS("me@a:~$ ip -s link\n4: ib0: <UP,LOWER_UP> mtu 2044 mode DEFAULT\n"
			"RX: bytes packets errors dropped missed mcast\n900 80 70 0 0 0\n",
			"link-errors(a)");
	/* A netdev that carries no RDMA is somebody else's business. */
	EXPECT_FINDINGS(
		"me@a:~$ ifconfig\neno1: flags=4163<UP,RUNNING> mtu 1500\nRX errors 70 dropped 0\n",
		"");
}

static void sysfs_and_rdma_statistic(void)
{
	g_autoptr(GString) text = g_string_new("a: link irdma0/1");

	EXPECT_FINDINGS("a: /sys/class/infiniband/m_1/ports/2/counters/link_downed:40\n",
			"link-errors(a)");
	EXPECT_IN(messages(), "a m_1 port 2 has");
	EXPECT_FINDINGS(
		"me@a:~$ cat /sys/class/infiniband/m_1/ports/1/counters/symbol_error\n600\n",
		"link-errors(a)");
	for (int i = 0; i < 200; i++)
		g_string_append_printf(text, " counter%d 0", i);
	EXPECT_FINDINGS(g_string_append(text, " rx_icrc_encapsulated 99\n")->str, "link-errors(a)");
	EXPECT_FINDINGS("a: [{\"ifname\":\"m_0\",\"port\":1,\"rx_icrc_encapsulated\":99}]\n",
			"link-errors(a)");
}

static void two_readings_outrank_one(void)
{
	EXPECT_FINDINGS(PERFQUERY(9), "");
	EXPECT_FINDINGS(PERFQUERY(10), "link-errors(a)");
	EXPECT_FINDINGS(PERFQUERY(500) PERFQUERY(500), "");
	EXPECT_IN(notes(), "SymbolErrorCounter 500 (not rising)");
	EXPECT_FINDINGS(PERFQUERY(2) PERFQUERY(4), "link-errors(a)");
	EXPECT_IN(messages(), "SymbolErrorCounter 4 (up from 2)");
	EXPECT_FINDINGS(PERFQUERY(65535) PERFQUERY(65535), "link-errors(a)");
	EXPECT_FINDINGS(PERFQUERY(65535) PERFQUERY(0), "");
	EXPECT_FINDINGS(LOSSES(7000), "");
	EXPECT_FINDINGS(LOSSES(7000) LOSSES(7100), "packet-loss(a)");
}

CU_TestInfo counter_tests[] = {
	TEST(infiniband_tools),
	TEST(a_query_about_another_port),
	TEST(ethernet_tools),
	TEST(sysfs_and_rdma_statistic),
	TEST(two_readings_outrank_one),
	TEST(the_sum_of_a_switch),
	CU_TEST_INFO_NULL,
};
