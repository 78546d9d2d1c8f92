gyre-doctor(1)

# NAME

gyre-doctor - find out why RDMA does not work, on a host, in a container or across a cluster

# SYNOPSIS

*gyre-doctor* [*--json*]

*gyre-doctor fabric* [*--json* | *--dot*] [_file_...]

*gyre-doctor collect*

*gyre-doctor ping* [*--timeout* _seconds_] [*--method* _number_] [*--size* _bytes_]
\[*--greeting* _text_ | *--greeting-file* _file_] [_key options_] _address_

# DESCRIPTION

When RDMA is misconfigured, a program usually sees no more than a timeout or "No such device".
*gyre-doctor* looks for the cause, and says how to mend it. Without a command it checks the host or the
container in which it runs. *fabric* compares many hosts, from what *collect* or the usual tools print
on each. *ping* connects to a Gyre server step by step. No command changes a setting.

A _port_ is a physical port of an RDMA adapter, and its _netdev_ is the network interface that holds
its IP address. A _finding_ is a fault, with a code such as *link-down* that scripts can rely on.

## gyre-doctor

Checks whether a Gyre program that was started in its place could use RDMA at full speed. Limits,
cgroups and namespaces belong to a process, so run it as the service's user, in the service's
container. For a moment it takes what such a program takes: a queue pair on each device, and a _pool_,
which is Gyre's 64 MiB of buffer memory.

The report shows each port with its netdevs, addresses, GIDs, MTU, NUMA node and counters, and the
process's locked memory, hugepages, cores and CPU quota. Notes follow, then a line "not checked" for
each check that could not be made, then the findings with their fixes.

These findings *stop* Gyre on RDMA:

*no-rdma*
	The host, or this network namespace, has no RDMA device.

*unsupported-device*
	The device has no reliable connections (RC), like AWS's EFA and Cisco's usNIC. Or the device is
	Soft-RoCE, and the kernel does not serve it in this network namespace.

*no-verbs*
	libibverbs cannot open the device, or cannot make a queue pair on it. A module, a file in
	/dev/infiniband or a provider library is missing, or a limit forbids it.

*no-rdma-cm*
	The RDMA connection manager, /dev/infiniband/rdma_cm, cannot be opened.

*link-down*, *no-subnet-manager*
	A port or its netdev is down, or no subnet manager has activated an InfiniBand port.

*no-address*
	A port has no netdev in this network namespace, no IP address, or no GID for its address.

*shared-subnet*
	Two ports are in one IP subnet, and answer ARP for each other or are not routed apart. If
	connections still work through both, this finding only slows Gyre.

*memlock*
	The limit on locked memory is too low for the default pool on every device in use.

*no-runtime*
	The library cannot start at all. The finding quotes its error.

Beside a port that is active and has an address, a port without an address or without reliable
connections is taken for a spare. A spare gets a note and no finding.

These findings *slow* Gyre:

*cpu-quota*
	A cgroup's CPU quota is less than the process's cores, so the kernel may pause threads that poll.

*hugepages*
	The default pool gets ordinary pages, because too few hugepages are free or a cgroup withholds them.

*no-io-uring*
	Seccomp or a sysctl forbids io_uring, so *gyre-block*(1) serves through worker threads.

*far-cores*
	None of the process's cores is on the adapter's NUMA node.

*small-mtu*
	A netdev's MTU keeps RoCE's packets below 4096 bytes.

*no-pfc*, *no-ecn*
	Priority flow control or congestion notification is off on a RoCE port.

*packet-loss*, *link-errors*
	A counter of the port rose while it was watched for one second. Older counts are only shown.

## fabric

Finds faults across hosts, such as crossed cables, in what *collect* or the usual tools print on each.
It prints its findings, then a table of the ports with *!* before each faulty one, then notes. The
notes say what it assumed, which commands' output it passed over, which hosts reported no port, and
which checks the input was too thin for.

It reads each _file_, or else a pipe or a file on standard input; *-* also names standard input. With
no input at all it checks what *collect* finds on this host. While a pipe on standard input stays open and
silent, it waits, and says so on standard error; to scan instead, add *</dev/null* or use *ssh -n*.

The input is the output of these, in any mix, amid prompts and prose: *collect*, *ibstat*, *ibstatus*,
*ibv_devinfo*, *ibv_devices*, *ibdev2netdev*, *show_gids*, *rdma* (link, dev, statistic), *ip* (addr,
link, route, rule), *ifconfig*, *sysctl*, *ethtool*, *mlxlink*, *sminfo*, *perfquery*, *ibqueryerrors*,
*iblinkinfo*, *ibnetdiscover*, and *grep* or *cat* of a port's files in /sys. That output may be JSON,
filtered by grep, wrapped or quoted by mail, marked up as HTML or Markdown, or masked. Where a port
appears several times, its last state holds. The input is UTF-8, or UTF-16 with a byte order mark,
of at most 32 MiB in all.

Output belongs to the host named by the prompt, *ssh* command, comment or heading before it, or by a
"_host_:" before each line. Under *kubectl exec* or *docker exec*, the pod or container is the host.
Where nothing names the host, add a line "=== _host_ ===".

*no-rdma*, *no-verbs*, *unsupported-device*
	No host has an RDMA port; libibverbs finds no device; or a host's devices all lack reliable
	connections.

*link-down*
	A port is down and seems to be in use, or a netdev that has an address is down.

*netdev-down*
	A netdev is down, and its host shows no other RDMA netdev that is up.

*no-subnet-manager*, *not-activated*
	An InfiniBand link is up, but not active. The second code means that a subnet manager answers.

*link-degraded*
	A link is slower or narrower than both ends support, or than most of its peers.

*link-errors*
	An error counter rose between two readings, is full, or shows 10 or more in its only reading.

*packet-loss*
	A count of dropped or resent packets rose between two readings.

*no-address*
	A port is up, and has no IP address on its netdev, on anything stacked on that, or in its GIDs.

*duplicate-address*
	Two hosts or ports have one address.

*mtu-mismatch*
	The netdevs or ports of one subnet differ in MTU.

*shared-subnet*
	Two ports of one host are in one IP subnet, without arp_ignore or without source rules.

*subnet-split*
	An IP subnet lies on switches that no cable joins. The repair moves the fewest cables.

## collect

Prints this host's RDMA ports, their netdevs, the settings for ARP and routing, and the error counters,
for *fabric* to read. If a counter is above zero, it reads the counters again after a second. As root,
with the ib_umad module, it also scans the InfiniBand fabric behind each port for its cables and its
subnet manager. It needs none of the tools above.

## ping

Connects to a Gyre server in the steps *resolve*, *route*, *connect*, *handshake*, *small call*,
*large call* and *burst*. It stops at the first step that fails, and lists the likely causes.

_address_ is *rdma://*_host_*:*_port_, *tcp://*_host_*:*_port_ or *shm://*_name_. Several addresses, with
commas between, are tried in turn. With *@*_source_ after the port number, the connection leaves
through that local IP address, interface or RDMA device.

If _host_ is a name with several IP addresses, *ping* tries each. The name passes if every step works at
one of them, and none fails after accepting the connection: a client passes over an address where nobody
answers, but may stay with a faulty server. The host \* is refused, since only a server can listen on it.

The calls go to method 1023, which no server can have, so none of the application's code runs for them.
The large call fills a _frame_, the most that Gyre sends as one message. The burst is 256 such calls, 64
at a time, which shows loss under load. A longer payload is _bulk_ and moves in another way, but a
server accepts one only for a real method. To try that, give *--method* and *--size*.

# OPTIONS

*--json*
	Print *{"findings": [{"code", "message", "hosts"}], "notes": []}*. For *fabric* a finding also
	has *repairs*, and the model follows: see *THE MODEL*. For the host check a finding also has
	*effect* (stops or slows) and *fix*, and the objects *unchecked* and *facts* follow. *unchecked*
	is empty if every check was made. The keys and values of both objects are prose for people, and
	may change in any release.

*--dot*
	Print the cabling for *dot*(1), with the faults in red.

*--timeout* _seconds_
	How long *ping* may wait in all, name lookups included. The default is 3 for each _address_
	given. The addresses, and a name's IP addresses, get equal shares of the time, and each passes
	on what it does not use. Gyre's own start counts too, but for at most half of the time. Looking
	at this host's ports, and ending a connection that has stalled, can add a little.

*--greeting* _text_, *--greeting-file* _file_
	Up to 256 bytes for *ping* to send in the handshake. The server's application sees them, and may
	refuse a client whose greeting it does not like. The default is none.

*--method* _number_
	The method of the small and the large call. Its handler runs, with no arguments and a payload of
	zeros, so name one to which that does no harm.

*--size* _bytes_
	The large call's payload, and the memory for its reply, as in 512, 64k or 1m. Beyond one frame it
	is a bulk payload, which on RDMA the server reads from registered memory. The default is one frame.

*--key-file*, *--identity*, *--certificate*, *--private-key*, *--authority*, *--server-name*, *--unsealed*
	How *ping* proves itself: see *gyre-keygen*(1).

*--help*, *--version*
	Print the usage or the version.

# THE MODEL

*fabric --json* has these lists, with null for what the input did not say. A *fabric* is a number
that all ports and switches share which cables join.

*hosts*
	*name*; *named*, false if the input gave none; *adapters*; *netdevs*.

	An adapter has *name*, *description* and *ports*. A port has *number*, *state* (down, init or
	active), *layer* (infiniband or ethernet), *guid*, *lid*, *sm_lid*, *mtu*, *gbps*, *fabric* and
	*faulty*.

	A netdev has *name*, *mtu*, the *adapter* and *port* under it, and *addresses*, each with
	*address*, *subnet* and *masked*.

*switches*
	*name*, *description*, *guid*, *fabric*, and the numbers of its *empty_ports*.

*links*
	*ends*; *width* in lanes; *speed*, such as EDR; *could_be*, if both ends support more; *fabric*.

	Each of the two ends has *kind* (adapter, switch, router, aggregator or unknown), *host*, *node*
	and *port*.

# EXIT STATUS

*0*
	No fault was found. The host check also exits with 0 if its findings only slow Gyre, or if some
	checks could not be made.

*1*
	A fault was found, or a step of *ping* failed.

*2*
	The input or the arguments cannot be used.

# EXAMPLES

Check a pod from the inside:

```
kubectl exec storage-0 -- gyre-doctor
```

Check a cluster, and draw it:

```
pdsh -w node[01-16] sudo gyre-doctor collect >cluster.txt
gyre-doctor fabric cluster.txt
gyre-doctor fabric --dot cluster.txt | dot -Tsvg >cluster.svg
```

# SEE ALSO

*gyre-perf*(1), *gyre-top*(1), *iblinkinfo*(8), *rdma*(8), and doc/troubleshooting.md and
doc/fabric.md in Gyre's source
