gyre-perf(1)

# NAME

gyre-perf - measure and verify Gyre's calls between two processes

# SYNOPSIS

*gyre-perf* [_address_] [_options_]

*gyre-perf serve* _address_... [*--mode* _mode_] [*--cores* _list_]

# DESCRIPTION

Gyre is an RPC library for storage systems. *gyre-perf* makes Gyre calls to a server, and prints their
round trips, their throughput and the CPU use of both ends. With *--verify* it tests a network instead.
Without an _address_ it starts a server process of its own, which ends when the client does.

Each end runs on _reactors_, which are event loops that are pinned to cores. A reactor's _mode_ says what
it does when it has no work: *poll* spins, *event* sleeps, and *adaptive* spins briefly and then sleeps.

*gyre-perf* makes one _run_, and prints one row, for each combination of mode and size. The modes of one
size take turns in short _rounds_, so that a machine whose speed changes treats them alike.
_doc/gyre-perf.md_ in Gyre's sources explains the rounds and the columns.

*gyre-perf serve* listens on every _address_, prints one line for each, and serves until SIGTERM or
SIGINT. It then gives the calls that have started 5 seconds to finish. The server follows its clients'
modes: each reactor takes the mode of its newest client, and sleeps while it has no client. When a client
turns to its next mode, every reactor that has a client follows.

# ADDRESSES

An _address_ is *rdma://*_host_*:*_port_, *tcp://*_host_*:*_port_ or *shm://*_name_. For a server, port
0 picks a free port, and the host \* stands for every address of this host.

A client may give several addresses of one server, best first and with commas between. Those are its
_rails_, and it moves between them as they fail and recover. To leave through one port of its own host,
the client adds *@*_source_ to an address. The _source_ is an IP address, an interface or an RDMA
device.

# OPTIONS

A _size_ is in bytes, or has the suffix *k*, *m* or *g*, in powers of 1024. A _list_ has commas between
its items.

## What to measure

*--transport* rdma|shm|tcp
	The transport to the server that *gyre-perf* starts itself. The default is rdma if an RDMA port is
	active, and shm otherwise.

*--mode* _list_
	The modes to measure, out of poll, event and adaptive. The default is all three. *serve* takes one
	mode, and then keeps that mode whatever its clients use.

*--size* _list_
	The sizes of the payload, up to the server's *--max-size*. The default is 64,4k.

*--op* echo|read|write|mix
	With *echo*, the default, the payload goes to the server and back. With *read* it comes from the
	server, and with *write* it goes there. *mix* imitates a disk: it makes reads and writes in a random
	order, and the server answers each after a delay. The reads of a mix are declared idempotent, unless
	they are verified.

*--reads* _percent_
	The share of reads in a mix. The default is 70.

*--delay-us* _microseconds_
	How long the server holds each call of a mix, up to 1000000. The default is 100. Even with 0, the
	server answers after the handler has returned, by the reactor's next pass through its loop.

*--depth* _n_
	The calls in flight on each connection. The default is 1.

*--connections* _n_
	The connections that make calls. They are spread over the client's cores. The default is 1.

*--spread*
	Use the rails of _address_ all at once: those that have the same transport as the first rail.
	*--depth* then counts the calls on all of those rails together. A line for each rail gives its share
	of the calls.

*--idle* _n_
	Open _n_ further connections, which make no calls.

*--segments* _n_
	Scatter each payload over _n_ pieces of memory, which alternate between two registered regions.

*--rate* _calls_
	Start this many calls a second in all, evenly spaced, in place of calling back to back. Each call is
	timed from when it was due, and waits if the depth is used up. At the end of a round, the calls that
	still wait get as long again as the round took, but at most the timeout. Any that remain are reported
	as unsent.

*--duration* _seconds_
	The length of each run: the sum of its rounds, without their warm-ups. The default is 1.5.

*--timeout* _seconds_
	The timeout of each call, and so the longest outage that fails no call. The default is 10. The first
	connection waits this long only if you give the option and the network is at fault.

*--verify*
	Check every byte in both directions, and have the server count the handlers that run twice for one
	call.

*--checksum*
	Check all traffic with CRC32C on RDMA and shared memory too. On TCP that is the default.

*--unchecked-tcp*
	Turn the CRC32C off on TCP, to compare with a program that has none. This excludes *--checksum*.

*--no-windows*
	On RDMA, move large payloads as Gyre does with an adapter that has no memory windows: still without a
	copy, but through a second connection.

## Output

*--histogram*
	Draw the distribution of each run's round trips below the table.

*--json*
	Print JSON, and nothing else, on standard output. See *JSON*.

*--help*, *--version*
	Print a summary of the options, or the version.

## Resources

*--cores* _list_
	The cores that each get a reactor, as in 0,2-3. A server that *gyre-perf* starts itself takes the
	first half of them, or shares the core if there is only one. By default a server takes the first core
	that it may use, and a client the last.

*--pool* _size_
	The size of each end's buffer pool, all of which RDMA locks in memory. The default is 64m, or for a
	server four times *--max-size* if that is more.

*--max-size* _size_
	The largest payload that the server takes, up to 1g. The default is 16m, or less with a small pool.

*--strict-ordering*
	Register RDMA memory without PCIe's relaxed ordering, to measure what relaxed ordering gains. Between
	two hosts, give the option to both.

*--traffic-class* _n_
	The IP traffic class byte on RDMA and TCP, which is the DSCP times 4, plus the ECN bits.

*--ack-timeout* _n_
	Have RDMA send a packet again after 4.096 microseconds times 2 to the power of _n_.

*--key-file*, *--identity*, *--key-dir*, *--certificate*, *--private-key*, *--authority*, *--server-name*, *--unsealed*
	Authenticate and encrypt; see *gyre-keygen*(1). A server that *gyre-perf* starts itself uses the same
	credentials as the client.

# JSON

The output is *{"runs": [...]}*. A figure that could not be measured is null. Each run has these keys:

*transport*, *mode*, *server_mode*, *op*, *size*, *depth*, *connections*, *verify*
	What was measured. *transport* is that of the rail in use at the end of the run.

*checked*, *sealed*
	Whether the traffic had a CRC32C, and whether it was encrypted.

*calls*, *calls_per_s*, *bytes_per_s*
	The calls that succeeded after the warm-up. The bytes are the calls times the size, also for an echo.

*errors*, *wrong_bytes*, *repeats*, *reconnects*
	The faults, including those of the warm-up. Only *--verify* finds wrong bytes, and repeats of a
	handler.

*unsent*
	The calls that were due under *--rate*, and were never sent.

*latency_us*
	The round trip in microseconds, as *p50*, *p99*, *p999* and *max*.

*cpu_percent*
	The user and system time of the *client* and of the *server*. 100 is one core.

*rounds*, *rounds_disagree*
	The number of rounds, and whether they differ so much that the machine was not steady. The figures
	above cover all rounds.

*round_p50_us*, *vs_poll*
	The p50 of a round, and its ratio to poll mode's p50 in the same round. Each has the *median* over
	the rounds, and the *low* and the *high* that remain without the lowest and the highest tenth of
	them.

*mix*
	Null without *--op mix*. Otherwise it has *read_percent*, *delay_us*, *reads* and *writes*. The last
	two each have their own *calls*, *calls_per_s*, *bytes_per_s* and *latency_us*.

*rails*
	Null without *--spread*. Otherwise it has, for each rail, the *address*, the *calls* whose replies
	came over that rail after the warm-up, and the *bytes* of their payloads in both directions.

*bulk_bytes*
	For the *client* and the *server*, the bytes of large payloads by the way in which they moved:
	*windows* (by RDMA READ and WRITE), *conduit* (through a second RDMA connection) and *frames*
	(copied through the connection itself). *server* is null unless there was one connection, which
	lasted the run.

*doorbells_per_call*, *signalled_per_call*
	The posts to the RDMA send queues, and the signalled work requests, of both ends together. They are
	measured only for one connection on RDMA.

# EXIT STATUS

*0*
	All went well.

*1*
	A call failed, a byte was wrong, a handler ran twice, or the measurement could not run.

*2*
	Bad usage, a bad address, or a core that the process may not use.

On SIGINT or SIGTERM a client finishes the calls in flight, prints what it has measured, and then ends
by that signal. It waits for those calls for at most 3 seconds, or for a longer *--timeout* that you
have given.

# EXAMPLES

Compare the three modes on this host:

```
gyre-perf
```

Test the network between two hosts:

```
a$ gyre-perf serve rdma://192.0.2.1:7000
b$ gyre-perf rdma://192.0.2.1:7000 --verify --size 4k,1m --depth 32
```

# SEE ALSO

*gyre-doctor*(1), *gyre-keygen*(1), *gyre-top*(1)
