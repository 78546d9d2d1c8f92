gyre-doctor(1)

# NAME

gyre-doctor - find out why RDMA does not work, on one host or across many

# SYNOPSIS

*gyre-doctor* [*--json*]

*gyre-doctor fabric* [*--json* | *--dot*] [_file_...]

*gyre-doctor collect*

*gyre-doctor ping* [*--timeout* _seconds_] [*--method* _number_] [*--size* _bytes_] [_key options_] _address_

# DESCRIPTION

No command changes anything on a host or in a fabric.

## gyre-doctor

Shows this host's RDMA ports with their netdevs, addresses, GIDs and MTUs; the limit on locked
memory, the hugepages, the allowed cores and each device's NUMA node; the counters of loss and
congestion; and on RoCE whether PFC and ECN are on. Each finding says whether it *stops* or *slows*
Gyre, and how to fix it. Limits and cores are those of the calling process, so run it as the
service runs.

## fabric

Joins host, adapter, port, netdev and IP subnet with switch and switch port. It prints the cabling,
with *!* before each faulty port, then notes, then findings. The notes say what it read, what it
inferred, what it could not attribute to a host, and which checks the input was too thin for.

Without a _file_ it reads this host, and scans the InfiniBand fabric behind each local port. The
scan takes root and the ib_umad module, and does not see other hosts' IP addresses.

A _file_, or *-* for standard input, holds the output of *collect*, *ibdev2netdev*, *ifconfig*,
*ip addr*, *ibstat*, *ibstatus*, *ibv_devinfo*, *rdma link*, *show_gids*, *iblinkinfo* or
*ibnetdiscover*, in any mix, amid prompts and prose. It is UTF-8 or UTF-16.
Addresses and GUIDs may be masked. Mail's quoting, a log's times, and the escapes of HTML and Markdown
do no harm. All files together may have 32 MiB, and a line 1024 bytes.

Output belongs to the host named by the prompt, *ssh* command, comment or heading before it, or by
a "_host_:" before each line. Where there is none, add a line "=== _host_ ===".

*subnet-split*
	An IP subnet lies on switches that no cable joins. The repair moves the fewest cables.

*link-down*
	A port is down, and there is a sign that it should not be.

*link-degraded*
	A link is slower or narrower than both ends support, or than most of its peers.

*no-subnet-manager*
	An InfiniBand link is up, but has not been activated.

*no-address*
	A port is up, and neither its netdev nor anything stacked on that has an address.

*mtu-mismatch*
	The netdevs or ports of one subnet differ in MTU.

*duplicate-address*
	Two hosts or ports have one address.

## collect

Prints this host's RDMA ports, their netdevs and the result of the scan, for *fabric* to read. It
needs none of the tools above.

## ping

Goes through the steps *resolve*, *route*, *connect*, *handshake*, *small call*, *large call* and
*burst*, and stops at the first that fails, with its likely causes. _address_ is *rdma://*_host_*:*_port_,
*tcp://*_host_*:*_port_ or *shm://*_name_; several, with commas between, are tried in turn. With
*@*_source_ after the port, it leaves through that IP address, interface or RDMA device.

The calls go to method 1023, which no server can have, so no handler runs. The large call fills a
frame, and the burst is 256 such calls, 64 at a time, which shows loss under load. A server moves a
bulk payload only for a handler: to try that, give *--method* and *--size*.

# OPTIONS

*--json*
	Print *{"findings": [{"code", "message", "hosts"}], "notes": []}*. For *fabric* a finding also
	has *repairs*, and the model follows: see *THE MODEL*. For the host check a finding also has
	*effect* and *fix*, and *facts* follow. Those are prose for people: their keys and values may
	change in any release.

*--dot*
	Print the cabling for *dot*(1), with the faults in red.

*--timeout* _seconds_
	How long *ping* waits for the link, and for each call. The default is 3.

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
	No fault. For the host check: nothing that would stop Gyre on RDMA.

*1*
	Faults, or a step that failed.

*2*
	Unusable input or arguments.

# EXAMPLES

Check a cluster, and draw it:

```
pdsh -w node[01-16] sudo gyre-doctor collect >cluster.txt
gyre-doctor fabric cluster.txt
gyre-doctor fabric --dot cluster.txt | dot -Tsvg >cluster.svg
```

# SEE ALSO

*gyre-perf*(1), *gyre-top*(1), *iblinkinfo*(8), *rdma*(8)
