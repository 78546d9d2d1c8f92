/* SPDX-License-Identifier: BSD-3-Clause */

/* Output means the same however it is carried: filtered, as JSON, from a container, or repeated. */
#include "harness.h"

#define DOWN                "link mlx5_0/1 state DOWN physical_state POLLING\n"
#define ACTIVE              "link mlx5_0/1 state ACTIVE physical_state LINK_UP\n"
#define IBSTAT(guid, state) "CA 'mlx5_0'\nNode GUID: " guid "\nPort 1:\nState: " state "\n"

static void ports_that_grep_left_without_headings(void)
{
	EXPECT_FINDINGS("me@a:~$ ibstat | grep -E \"CA '|State|Rate\"\n"
			"CA 'qedr0'\nState: Active\nRate: 100\nState: Active\nRate: 100\n"
			"CA 'qedr1'\nState: Initializing\nRate: 100\n",
			"no-subnet-manager(a)");
	EXPECT(inventory(), "a:qedr0/1/2,qedr1/1");
	EXPECT_FINDINGS("me@a:~$ ibv_devinfo | egrep -n 'hca_id|state'\n"
			"1:hca_id: erdma_0\n12:  state: PORT_DOWN (1)\n",
			"link-down(a)");
	EXPECT(inventory(), "a:erdma_0/1");
	EXPECT_FINDINGS("me@a:~$ ibstat | grep -i state\nState: Down\nPhysical state: Polling\n"
			"State: Down\nPhysical state: Disabled\n",
			"link-down(a) link-down(a)");
	EXPECT_IN(messages(), "a (adapter 2) port 1 is down (Disabled)");
	EXPECT_FINDINGS("me@a:~$ ibstat mlx4_0 2 | grep State\nState: Down\n", "link-down(a)");
	EXPECT(inventory(), "a:mlx4_0/2");
	EXPECT_FINDINGS(
		"me@h:~$ pdsh -w a,b 'ibstat | grep State'\nb: State: Down\na: State: Active\n",
		"link-down(b)");
	EXPECT_FINDINGS("All I have is this:\nState: Down\nPhysical state: Polling\n",
			"link-down((unnamed host 1))");
	EXPECT_FINDINGS(
		"me@h:~$ grep -e CA -e State *.txt\na.txt:CA 'mlx5_0'\na.txt:\tState: Down\n",
		"link-down(a)");
}

static void names_that_only_the_command_gives(void)
{
	EXPECT_FINDINGS("me@a:~$ for d in m_0 m_1; do echo $d; ibstat $d | grep State; done\n"
			"m_0\nState: Active\nm_1\nState: Initializing\n",
			"no-subnet-manager(a)");
	EXPECT(inventory(), "a:m_0/1,m_1/1");
	EXPECT_FINDINGS("me@a:~$ kubectl exec \\\n> -n x db -- rdma link\n" DOWN, "link-down(db)");
	EXPECT_FINDINGS(
		"me@a:/sys/class/infiniband/m_3/ports/1/counters# grep . *\nsymbol_error:70\n",
		"link-errors(a)");
	EXPECT_IN(messages(), "a m_3 port 1 has");
	EXPECT_FINDINGS("me@a:~$ ibv_devinfo -v | grep -E 'hca_id|state|GID'\nhca_id: m_0\n"
			"state: PORT_ACTIVE (4)\nGID[ 0]: fe80::1, RoCE v2\n",
			"no-address(a)");
}

static void gids_that_grep_left_without_headings(void)
{
#define GREP_GID "me@a:~$ ibv_devinfo -v | grep GID\n"
#define LOCAL    "GID[ 0]: fe80::7, RoCE v1\nGID[ 1]: fe80::7, RoCE v2\n"
#define GLOBAL   "GID[ 3]: ::ffff:10.0.0.7, RoCE v2\n"
	EXPECT_FINDINGS(GREP_GID LOCAL, "no-address(a)");
	EXPECT_FINDINGS("me@a:~$ ibv_devinfo -v | grep 'GID.*fe80'\n" LOCAL, "");
	EXPECT_FINDINGS(GREP_GID LOCAL GLOBAL LOCAL, "");
	EXPECT_IN(notes(), "unless they are spares: a (adapter 2) port 1.");
	EXPECT_FINDINGS(GREP_GID "GID[ 0]: fe80:0000:0000:0000:0002:c903:0000:0001\n", "");
	EXPECT_FINDINGS("me@a:~$ rdma link\n" ACTIVE "me@a:~$ ibv_devinfo -v | egrep 'hca|GID'\n"
			"hca_id: mlx5_0\n" LOCAL "hca_id: mlx5_1\n" LOCAL GLOBAL,
			"no-address(a)");
	EXPECT_FINDINGS("a: m_0 1 2 ::ffff:a00:7 10.0.0.7 v2 p0\na: m_1 1 0 fe80::8 v2 p1\n", "");
}

static void a_netdev_that_was_down_with_its_port(void)
{
#define PORT_IS(state, netdev) "me@a:~$ rdma link\nlink m_0/1 state " state " netdev " netdev "\n"
#define NETDEV_IS(netdev, flags)                                                                   \
	"me@a:~$ ip a\n3: " netdev ": <" flags "> mtu 1500\ninet 10.0.0.1/24\n"
	EXPECT_FINDINGS(PORT_IS("DOWN", "p0") NETDEV_IS("p0", "MULTICAST") PORT_IS("ACTIVE", "p0"),
			"");
	EXPECT_FINDINGS(PORT_IS("INIT", "ib0") NETDEV_IS("ib0", "NO-CARRIER,UP")
				PORT_IS("ACTIVE", "ib0"),
			"");
	EXPECT_FINDINGS(PORT_IS("INIT", "ib0") NETDEV_IS("ib0", "MULTICAST")
				PORT_IS("ACTIVE", "ib0"),
			"link-down(a)");
	EXPECT_FINDINGS(PORT_IS("INIT", "ib0") PORT_IS("ACTIVE", "ib0")
				NETDEV_IS("ib0", "NO-CARRIER,UP") PORT_IS("ACTIVE", "ib0"),
			"link-down(a)");
}

static void another_programs_state_is_no_port(void)
{
	EXPECT_FINDINGS("me@a:~$ ibstat\n" IBSTAT("0x1", "Active") "me@a:~$ nmcli x\nState: down\n",
			"");
	EXPECT(inventory(), "a:mlx5_0/1");
}

static void addresses_that_grep_may_have_cut(void)
{
#define HEAD "3: ib0: <BROADCAST,UP,LOWER_UP> mtu 2044 state UP\nlink/infiniband\n"
	EXPECT_FINDINGS("me@a:~$ ip a | grep -A1 ib0\n" HEAD, "");
	EXPECT_FINDINGS("me@a:~$ ip a | head -2\n" HEAD, "");
	EXPECT_FINDINGS("me@a:~$ ip a | grep -A2 ib0\n" HEAD "inet6 fe80::1/64 scope link\n",
			"no-address(a)");
	EXPECT_FINDINGS("me@a:~$ ibdev2netdev; ip -o a | grep ib0\nm_0 port 1 ==> ib0 (Up)\n"
			"4: ib0 inet6 fe80::1/64 scope link\n",
			"no-address(a)");
	EXPECT_FINDINGS("me@a:~$ ip -br a | grep ib\nib0 UP\n", "no-address(a)");
}

static void sysfs(void)
{
	EXPECT_FINDINGS("me@a:~$ grep . /sys/class/infiniband/*/ports/*/{phys_state,rate,state}\n"
			"/sys/class/infiniband/qib0/ports/1/phys_state:2: Polling\n"
			"/sys/class/infiniband/qib0/ports/1/rate:10 Gb/sec (4X SDR)\n"
			"/sys/class/infiniband/qib0/ports/1/state:1: DOWN\n",
			"link-down(a)");
	EXPECT_IN(messages(), "a qib0 port 1 is down (Polling)");
	EXPECT_FINDINGS("me@a:~$ cat /sys/class/infiniband/mlx4_0/ports/2/state\n2: INIT\n",
			"no-subnet-manager(a)");
	EXPECT(inventory(), "a:mlx4_0/2");
	EXPECT_FINDINGS("me@a:~$ cat /sys/class/infiniband/*/ports/*/state\n4: ACTIVE\n2: INIT\n",
			"no-subnet-manager(a)");
	EXPECT_FINDINGS("me@a:~$ head /sys/class/infiniband/*/ports/1/state\n"
			"==> /sys/class/infiniband/m_0/ports/1/state <==\n4: ACTIVE\n\n"
			"==> /sys/class/infiniband/m_1/ports/1/state <==\n2: INIT\n",
			"no-subnet-manager(a)");
	EXPECT(inventory(), "a:m_0/1,m_1/1");
}

static void json(void)
{
#define LINK(n) "{\"ifname\":\"rxe" #n "\",\"port\":1,\"state\":\"ACTIVE\",\"netdev\":\"p" #n "\"}"
#define ADDR(n, mtu)                                                                               \
	"{\"ifname\":\"p" #n "\",\"flags\":[\"UP\",\"LOWER_UP\"],\"mtu\":" #mtu                    \
	",\"addr_info\":[{\"family\":\"inet\",\"local\":\"10.0.0.1" #n "\",\"prefixlen\":24}]}"
	EXPECT_FINDINGS("a: [" LINK(0) "]\nb: [" LINK(1) "]\na: [" ADDR(0, 9000) "]\nb: [" ADDR(
				1, 1500) "]\n",
			"mtu-mismatch(b a)");
	EXPECT(inventory(), "a:rxe0/1,p0=10.0.0.10 b:rxe1/1,p1=10.0.0.11");
	EXPECT_FINDINGS(
		"me@a:~$ rdma -j link; ip -j a; ip -j rule\n[" LINK(0) "," LINK(
			1) "]\n"
			   "[" ADDR(0, 9000) "," ADDR(1, 9000) "]\n"
							       "[{\"priority\":32766,\"src\":"
							       "\"all\",\"table\":\"main\"}]\n",
		"shared-subnet(a)");
	EXPECT_FINDINGS("me@a:~$ rdma -jp link\n[ {\n\"ifname\": \"mlx4_0\",\n\"port\": 2,\n"
			"\"lid\": 65535,\n\"state\": \"INIT\"\n},{\n\"ifname\": \"mlx4_1\",\n",
			"no-subnet-manager(a)");
	EXPECT_IN(notes(), "out of place: the end of paste.");
	EXPECT_FINDINGS(
		"me@a:~$ rdma -j link\n[{\"ifname\":\"siw0\",\"po\nrt\":1,\"state\":\"DO\nWN\"}]\n",
		"link-down(a)");
	EXPECT_FINDINGS("me@a:~$ ip -j -br "
			"addr\n[{\"ifname\":\"ib0\",\"operstate\":\"UP\",\"addr_info\":[]}]\n",
			"no-address(a)");
	EXPECT_FINDINGS(
		"me@a:~$ ip -j "
		"link\n[{\"ifname\":\"ib0\",\"flags\":[\"UP\",\"LOWER_UP\"],\"mtu\":2044}]\n",
		"");
	EXPECT_FINDINGS(
		"me@a:~$ mlxlink -d mlx5_2 --json\n{\n\"result\" :\n{\n\"output\" : {\n"
		"\"Operational Info\" : { \"State\" : \"Polling\" } } },\n\"status\" : {}\n}\n",
		"link-down(a)");
}

static void containers(void)
{
	diagnose_file("pods.txt");
	EXPECT(findings(), "no-verbs(client) no-address(cache)");
	EXPECT(inventory(),
	       "target-0:ionic_0/1,net1=198.51.100.20,lo,eth0=10.244.1.7 client:irdma1/1 cache:");
	EXPECT_FINDINGS("me@a:~$ oc rsh -n x web\nsh-5.1# rdma link\n" DOWN, "link-down(web)");
	EXPECT_FINDINGS("me@a:~$ ssh b sudo podman exec db rdma link\n" DOWN, "link-down(db)");
	EXPECT_FINDINGS("[pod/db-1/main] " DOWN, "link-down(db-1)");
	EXPECT_FINDINGS("PS C:\\Users\\ann> kubectl exec db -- rdma link\n" DOWN, "link-down(db)");
	EXPECT_FINDINGS("$ kubectl exec db -- rdma link\n" ACTIVE, "");
	EXPECT_IN(notes(), "gives them a GID there: db mlx5_0 port 1.");
	/* The command after a remote one runs here again. */
	EXPECT_FINDINGS("=== a ===\n$ k exec db -- rdma link\n" ACTIVE "$ rdma link\n" DOWN,
			"link-down(a)");
	/* A pod on the host's network is no rival of its host, but one pod is of another. */
	EXPECT_FINDINGS("me@a:~$ ip -br a\nib0 UP 10.0.0.1/24\n"
			"me@a:~$ kubectl exec db -- ip -br a\nib0 UP 10.0.0.1/24\n",
			"");
	EXPECT_FINDINGS("$ kubectl exec web -- ip -br a\nnet1 UP 10.0.0.1/24\n"
			"$ kubectl exec db -- ip -br a\nnet1 UP 10.0.0.1/24\n",
			"duplicate-address(web db)");
}

static void the_last_state_holds(void)
{
	EXPECT_FINDINGS("me@a:~$ rdma link\n" DOWN "me@a:~$ rdma link\n" ACTIVE, "");
	EXPECT_IN(notes(), "a mlx5_0 port 1 was down, then active.");
	EXPECT_FINDINGS("$ rdma link\n" ACTIVE "$ rdma link\n" DOWN "A bit later:\n" ACTIVE, "");
	EXPECT_IN(notes(), "flapped: active, then down, then active.");
	EXPECT_FINDINGS("me@a:~$ while sleep 1; do rdma link; done\n" DOWN ACTIVE DOWN,
			"link-down(a)");
	EXPECT_FINDINGS(IBSTAT("0x1", "Initializing") "I started opensm.\n" IBSTAT("0x1", "Active"),
			"");
	EXPECT_FINDINGS(
		"me@a:~$ ibstat\n" IBSTAT(
			"0x1", "Initializing") "me@a:~$ ibstat | grep State\nState: Active\n",
		"");
	EXPECT_FINDINGS(
		"me@a:~$ ibstat\n" IBSTAT(
			"0x1", "Initializing") "me@a:~$ iblinkinfo\n"
					       "Switch: 0x9 top:\n1 1[ ] ==( 4X 10.0 Gbps Active/ "
					       "LinkUp)==> 2 1[ ] \"a mlx5_0\" ( )\n",
		"");
	EXPECT_FINDINGS("a: m_0 port 1 ==> p0 (Up)\na: m_0 port 1 ==> p0 (Down)\na: m_0 port 1 ==> "
			"p0 (Up)\n",
			"");
	EXPECT_IN(notes(), "flapped, and ended up.");
	EXPECT_FINDINGS(DOWN "Could it be the cable?\nI have tried again, and\nit gives:\n" ACTIVE,
			"");
	EXPECT_FINDINGS(IBSTAT("0x1", "Active <-- it was down before"), "");
	/* An address that a later listing lacks is gone. */
	EXPECT_FINDINGS(
		"me@b:~$ ip -br a\nib0 UP 10.0.0.1/24\nme@a:~$ ip -br a\nib0 UP 10.0.0.1/24\n"
		"me@a:~$ ip -br a\nib0 UP 10.0.0.2/24\n",
		"");
}

static void a_second_host_is_no_later_state(void)
{
	const char *first_is_down = "link-down((unnamed host 1))";

	EXPECT_FINDINGS("$ ibstat\n" IBSTAT("0x1", "Down") "$ ibstat\n" IBSTAT("0x2", "Active"),
			first_is_down);
	EXPECT_FINDINGS("$ rdma link\n" DOWN "And then on the other side:\n$ rdma link\n" ACTIVE,
			first_is_down);
	EXPECT_FINDINGS(DOWN "The peer is fine.\nHere it is again:\n" ACTIVE, first_is_down);
	EXPECT_FINDINGS("$ for h in $all; do ssh $h rdma link; done\n" DOWN ACTIVE, first_is_down);
}

static void what_was_passed_over_is_named(void)
{
	diagnose("me@a:~$ cd /tmp\nme@a:~$ sudo lspci | grep Mell\n41:00.0 Ethernet controller\n"
		 "me@a:~$ rdma link; ip neigh\n" ACTIVE "10.0.0.2 dev ib0 FAILED\n"
		 "$ ibstat\nbash: ibstat: command not found\n# ethtool -i p0\ndriver: ice\n");
	EXPECT_IN(notes(),
		  "Passed over the output of: lspci (line 2 of paste), ip neigh (line 4 of paste), "
		  "ibstat (line 7 of paste) and ethtool -i (line 9 of paste).");
	EXPECT_FINDINGS("=== a ===\n- `nvidia-smi topo -m`:\nGPU0 X PXB 0-63\n$ rdma link\n" DOWN,
			"link-down(a)");
	EXPECT_IN(notes(), "output of: nvidia-smi (line 2");
	diagnose(IBSTAT("0x1", "Active") "ibpanic: [7] main: stat of IB device 'm_1' failed\n");
	EXPECT_IN(notes(), "A query failed at line 5");
	diagnose_file("ibstat.txt");
	EXPECT_NO(notes(), "Passed over");
}

static void what_was_given_is_not_advised(void)
{
	diagnose("me@a:~$ rdma link\n" ACTIVE);
	EXPECT_IN(notes(), "Add ibstat, ethtool -S and ibdev2netdev.");
	diagnose("me@a:~$ rdma link\n" ACTIVE
		 "me@a:~$ ibstat | grep -c Rate\n1\nme@a:~$ ibdev2netdev\n");
	EXPECT_IN(notes(), "link-degraded (no rate)");
	EXPECT_IN(notes(), "Add ethtool -S.");
	diagnose("hca_id: m_0\nport: 1\nstate: PORT_ACTIVE (4)\nactive_width: 4X (2)\n"
		 "active_speed: 25.0 Gbps (32)\n");
	EXPECT_IN(rendered(fabric_write_text), " 100 Gb/s ");
	EXPECT_NO(notes(), "ibstat");
	diagnose("a: m_0 port 1 ==> ens3 (Up)\n");
	EXPECT_NO(notes(), "perfquery");
}

CU_TestInfo carrier_tests[] = {
	TEST(ports_that_grep_left_without_headings),
	TEST(names_that_only_the_command_gives),
	TEST(gids_that_grep_left_without_headings),
	TEST(a_netdev_that_was_down_with_its_port),
	TEST(another_programs_state_is_no_port),
	TEST(addresses_that_grep_may_have_cut),
	TEST(sysfs),
	TEST(json),
	TEST(containers),
	TEST(the_last_state_holds),
	TEST(a_second_host_is_no_later_state),
	TEST(what_was_passed_over_is_named),
	TEST(what_was_given_is_not_advised),
	CU_TEST_INFO_NULL,
};
