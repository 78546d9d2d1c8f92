/* SPDX-License-Identifier: BSD-3-Clause */

/* Faults of a host's own set-up, where every cable is in order. */
#include "harness.h"

#define ROCE "me@a:~$ rdma link\nlink qedr0/1 state ACTIVE physical_state LINK_UP\n"
#define INIT "me@a:~$ ibstat\nCA 'mlx4_0'\nPort 1:\nState: Initializing\nSM lid: 3\n"
#define SMINFO(host, lid)                                                                          \
	"me@" host ":~$ sminfo\nsminfo: sm lid " #lid " sm guid 0x1, activity "                    \
	"count 5 priority 0 state 3 SMINFO_MASTER\n"
#define DEVINFO                                                                                    \
	"me@a:~$ ibv_devinfo -v\nhca_id: rxe0\nport: 1\nstate: PORT_ACTIVE (4)\n"                  \
	"link_layer: Ethernet\nGID[ 0]: fe80::ff:fe00:1, RoCE v2\n"
#define DEVICES "me@a:~$ ibv_devices\ndevice node GUID\n------ ----------------\n"

static void no_verbs(void)
{
	EXPECT_FINDINGS(ROCE DEVICES, "no-verbs(a)");
	EXPECT_FINDINGS(ROCE DEVICES "qedr0 0200c0ffee000001\n", "");
	EXPECT_FINDINGS(
		"me@a:~$ ibv_devinfo\nFailed to get IB devices list: Function not implemented\n",
		"no-verbs(a)");
	EXPECT_FINDINGS("me@a:~$ ibv_devinfo -l\n0 HCAs found:\n", "no-verbs(a)");
	EXPECT_FINDINGS(ROCE "me@a:~$ ls /dev/infiniband\n"
			     "ls: /dev/infiniband: No such file or directory\n",
			"no-verbs(a)");
	EXPECT_FINDINGS(
		"me@a:~$ ls -l /sys/class/infiniband\n"
		"lrwxrwxrwx 1 root root 0 May 1 m_3 -> ../../devices/x/infiniband/m_3\n" DEVICES,
		"no-verbs(a)");
	EXPECT_IN(messages(), "the kernel has m_3");
	EXPECT_FINDINGS(ROCE "me@a:~$ ibv_devinfo\nFailed to open device\n", "no-verbs(a)");
	EXPECT_FINDINGS(
		"me@a:~$ ibv_devinfo\nFailed to open device\nhca_id: m_2\nFailed to open device\n",
		"");
	EXPECT_FINDINGS("me@a:~$ ibv_devinfo\nNo IB devices found\nme@a:~$ modprobe x\n" DEVINFO
			"GID[ 1]: ::ffff:10.0.0.1, RoCE v2\n",
			"");
}

static void unsupported_device(void)
{
	EXPECT_FINDINGS("a: hca_id: rdmap0s6\na: transport: unspecified (4)\n",
			"unsupported-device(a)");
	EXPECT_FINDINGS("a: link efa_0/1 state ACTIVE physical_state LINK_UP\n",
			"unsupported-device(a)");
	EXPECT_FINDINGS("a: hca_id: efa_0\n" ROCE, "");
}

static void no_gid(void)
{
	EXPECT_FINDINGS(ROCE "me@a:~$ show_gids\nn_gids_found=0\n", "no-address(a)");
	EXPECT_FINDINGS(ROCE "me@a:~$ show_gids qedr7\nn_gids_found=0\n", "");
	EXPECT_FINDINGS(ROCE "me@a:~$ show_gids\nDEV PORT INDEX GID IPv4\n--- ----\n",
			"no-address(a)");
	EXPECT_FINDINGS(ROCE "me@a:~$ show_gids\nDEV PORT INDEX GID IPv4\n--- ----\nqedr0 1 0 ?\n",
			"");
	EXPECT_FINDINGS(DEVINFO, "no-address(a)");
	EXPECT_FINDINGS(DEVINFO "GID[ 1]: ::ffff:xx.xx.0.1, RoCE v2\n", "");
	EXPECT_FINDINGS(DEVINFO "GID[ 2]: 0000:0000:0000:0000:0000:ffff:0a00:0001, RoCE v2\n"
				"me@b:~$ ip -br a\np1 UP 10.0.0.1/24\n",
			"duplicate-address(b a)");
}

static void a_masked_link_local_address_is_none(void)
{
	static const char *const lines[] = {
		"inet6 fe80::xxxx:xxxx/64 scope link",
		"inet6 <redacted>/64 scope link",
		"inet6 XXXX::XXXX:XXXX:XXXX:XXXX/64",
		"inet6 xxxx:xxxx:xxxx prefixlen 64 scopeid 0x20<link>",
		"inet6 addr: ****/64 Scope:Link",
		"ib0 UP xxxx:xxxx:xxxx:xxxx/64",
	};

	for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
		g_autofree char *text =
			g_strconcat("a: 2: ib0: <UP,LOWER_UP> mtu 2044\na: ", lines[i], NULL);

		EXPECT_FINDINGS(text, "no-address(a)");
	}
	EXPECT_FINDINGS("a: 2: ib0: <UP,LOWER_UP> mtu 2044\na: inet6 <redacted>/64 scope global\n",
			"");
	EXPECT_FINDINGS("a: m_0 1 0 xxxx:xxxx:xxxx:xxxx:xxxx:xxxx:xxxx:xxxx v2 p0\n",
			"no-address(a)");
}

static void a_host_without_a_port(void)
{
	EXPECT_FINDINGS("b: # gyre-doctor collect on b\n" ROCE, "");
	EXPECT_IN(notes(), "These hosts reported no RDMA port: b.");
	EXPECT_FINDINGS("me@b:~$ ibstat\nme@b:~$ ibv_devinfo\nNo IB devices found\n", "no-rdma(b)");
	EXPECT_FINDINGS("me@b:~$ ls /sys/class/infiniband\n"
			"ls: cannot access '/sys/class/infiniband': No such file or directory\n",
			"no-rdma(b)");
	EXPECT_FINDINGS("me@b:~$ ibstat | grep Down\n" ROCE
			"c: ssh: connect to host c port 22: refused\n",
			"");
	EXPECT_NO(notes(), "reported no");
	EXPECT_IN(notes(), "ports on c (none shown)");
	diagnose("b: eth0 UP 10.0.0.1/24\n");
	EXPECT_IN(rendered(fabric_write_text), "checked, but the input shows no RDMA port.");
}

static void down_with_the_link_up(void)
{
	EXPECT_FINDINGS(
		"a: link m_4/1 subnet_prefix fe80:: lid 0 state DOWN physical_state LINK_UP\n",
		"link-down(a)");
	EXPECT_IN(messages(), "port GUID");
	EXPECT_NO(messages(), "Check its cable");
	EXPECT_FINDINGS(
		"me@a:~$ mlxlink -d m_0\nState : Polling\nRecommendation : Cable is unplugged.\n",
		"link-down(a)");
	EXPECT_IN(messages(), "mlxlink says: Cable is unplugged.");
}

static void a_manager_that_answers(void)
{
	EXPECT_FINDINGS(INIT SMINFO("a", 3), "not-activated(a)");
	EXPECT_NO(messages(), "Start opensm");
	EXPECT_FINDINGS(INIT SMINFO("b", 3), "not-activated(a)");
	EXPECT_FINDINGS(INIT SMINFO("b", 8), "no-subnet-manager(a)");
	EXPECT_IN(messages(), "A manager answers b.");
	EXPECT_FINDINGS(INIT "Port 2:\nState: Down\n" SMINFO("a", 8), "not-activated(a)");
	EXPECT_FINDINGS(INIT "Port 2:\nState: Active\n" SMINFO("a", 8), "no-subnet-manager(a)");
	EXPECT_FINDINGS(INIT "me@a:~$ sminfo\nsminfo: iberror: failed: query\n",
			"no-subnet-manager(a)");
	EXPECT_NO(messages(), "sminfo");
}

static void ipoib_is_not_its_port(void)
{
	EXPECT_FINDINGS("a: hfi1_0 port 1 ==> ibs3 (Down)\na: hfi1_1 port 1 ==> ibs4 (Up)\n", "");
	EXPECT_IN(rendered(fabric_write_json), "\"number\": 1, \"state\": null");
	EXPECT_IN(notes(), "that their ports are: a ibs3");
	EXPECT_FINDINGS("a: hfi1_0 port 1 ==> ibs3 (Down)\n", "netdev-down(a)");
	EXPECT_FINDINGS("a: irdma0 port 1 ==> p3 (Up)\na: Settings for p3:\na: Link detected: no\n",
			"link-down(a)");
}

static void shared_subnet(void)
{
	diagnose_file("roce.txt");
	EXPECT(findings(), "link-errors(nas1) shared-subnet(nas1)");
	EXPECT_IN(messages(), "Without arp_ignore");
	EXPECT_NO(messages(), "ip rule add");
	diagnose_edited("roce.txt", "all/arp_ignore:0", "all/arp_ignore:2");
	EXPECT(findings(), "link-errors(nas1)");
	diagnose_edited("roce.txt", "^.*from 203.*\n", "");
	EXPECT_IN(messages(), "ip rule add from 203.0.113.102 table 102");
	diagnose_edited("roce.txt", "^.*from 203.0.113.101.*\n", "");
	EXPECT_NO(messages(), "ip rule add");
	diagnose_edited("roce.txt", "^.*arp_ignore.*\n", "");
	EXPECT(findings(), "link-errors(nas1)");
	EXPECT_IN(notes(), "(add sysctl -ar arp_ignore): nas1.");
	diagnose_edited("roce.txt", "^203.0.113(.*f1np1.*)113", "203.0.114\\g<1>114");
	EXPECT(findings(), "link-errors(nas1)");
}

static void findings_come_first(void)
{
	diagnose_file("roce.txt");
	CU_ASSERT(g_str_has_prefix(rendered(fabric_write_text), "link-errors: "));
}

CU_TestInfo fault_tests[] = {
	TEST(no_verbs),
	TEST(unsupported_device),
	TEST(no_gid),
	TEST(a_masked_link_local_address_is_none),
	TEST(a_host_without_a_port),
	TEST(down_with_the_link_up),
	TEST(a_manager_that_answers),
	TEST(ipoib_is_not_its_port),
	TEST(shared_subnet),
	TEST(findings_come_first),
	CU_TEST_INFO_NULL,
};
