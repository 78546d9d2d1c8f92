gyre-perf(1)

# NAME

gyre-perf - measure and verify Gyre's calls between two processes

# SYNOPSIS

*gyre-perf* [_address_] [_options_]

*gyre-perf serve* _address_... [*--mode* _mode_] [*--cores* _list_]

# DESCRIPTION

*gyre-perf* makes one run for every combination of mode and size, and prints the round trips, the
throughput and the CPU use of both ends. Without an _address_ it starts a server process of its own,
which ends with it.

A machine's speed can change by the second, so the modes of one size take turns on the same
connections, in rounds of 0.1 seconds for each. The column *vs poll* is the median of the rounds'
ratios. A line below a row says when its rounds disagree: when, without the lowest and the highest
tenth of them, the highest p50 or ratio is over 1.25 times the lowest. A single mode runs in one
round.

*gyre-perf serve* listens on every _address_, prints one line for each, and serves until SIGTERM or
SIGINT. It then gives the calls that have started 5 seconds to finish. Each of its reactors takes
the mode of its newest client, and sleeps while it has none. When a client turns to its next mode,
every reactor that has a client follows.

An _address_ is *rdma://*_host_*:*_port_, *tcp://*_host_*:*_port_ or *shm://*_name_. A server takes
port 0 for any free one. A client may give several addresses of one server with commas between, best
first, and moves between them as they fail and recover. To leave through one port of its host, it
adds *@*_source_ to an address: an IP address, an interface or an RDMA device.

# OPTIONS

A _size_ is in bytes, or with *k*, *m* or *g* in powers of 1024.

*--transport* rdma|shm|tcp
	For its own server. The default is rdma where a port is active, else shm.

*--mode* _list_
	Any of poll, event and adaptive; by default all three. For *serve*, one mode that it keeps
	whatever its clients use.

*--size* _list_
	Of the payload, up to the server's limit. The default is 64,4k.

*--op* echo|read|write|mix
	The payload goes to the server and back (the default), comes from it, or goes to it. A mix
	is reads and writes in a random order, which the server holds and answers later, as it would
	a disk's. Its reads are idempotent, unless they are verified.

*--reads* _percent_
	The mix's share of reads. The default is 70.

*--delay-us* _microseconds_
	How long the server holds each call of a mix, up to 1000000. The default is 100. Even with 0
	the answer comes after the handler has returned, by the reactor's next turn.

*--depth* _n_
	Calls in flight on each connection. The default is 1.

*--connections* _n_
	Connections that make calls, spread over the client's cores. The default is 1.

*--spread*
	Use the rails of _address_ all at once, as a group does: a connection has a channel on each
	rail of the first one's transport, and the depth counts for all of them together. A line for
	each rail gives its share of the calls.

*--idle* _n_
	Further connections that make no calls.

*--segments* _n_
	Scatter each payload over _n_ pieces, which alternate between two registered regions.

*--rate* _calls_
	Start this many calls a second in all, evenly spaced, and time each from when it was due.
	A call waits if the depth is used up. At the end of a round, the backlog gets as long again
	as that took, at most the timeout; what then remains is reported as unsent. Rounds are made
	long enough for 50 calls.

*--duration* _seconds_
	Of each run: all of its rounds, without their warm-ups. The default is 1.5.

*--timeout* _seconds_
	Of each call, and so the longest outage that is ridden out. The default is 10. The first
	connection waits this long only if the option is given and the network is at fault.

*--verify*
	Check every byte each way, and have the server count handlers that run twice for one call.

*--checksum*
	Check all traffic with CRC32C on RDMA and shared memory too. On TCP that is the default.

*--unchecked-tcp*
	Turn the CRC32C off on TCP, to compare with a program that has none. Not with *--checksum*.

*--no-windows*
	On RDMA, move bulk payloads as an adapter without memory windows does: in place, through a
	second connection.

*--key-file*, *--identity*, *--key-dir*, *--certificate*, *--private-key*, *--authority*, *--server-name*, *--unsealed*
	See *gyre-keygen*(1). Its own server has the same.

*--histogram*
	Draw each run's distribution below the table.

*--json*
	Print nothing but JSON on standard output.

*--cores* _list_
	As in 0,2-3. Its own server takes the first half, and shares a single core. By default a
	server uses the first core that it may, and a client the last.

*--pool* _size_
	Of each end's buffer pool, all of which RDMA locks. The default is 64m, or for a server
	four times *--max-size* if that is more.

*--strict-ordering*
	Register RDMA memory without PCIe's relaxed ordering, to measure what that gives. Between
	two hosts, give it to both.

*--max-size* _size_
	The largest payload that the server takes, up to 1g. The default is 16m, or less with a small
	pool.

*--traffic-class* _n_
	The IP traffic class byte on RDMA and TCP: DSCP times 4, plus ECN.

*--ack-timeout* _n_
	RDMA sends a packet again after 4.096 microseconds times 2 to this power.

*--help*, *--version*
	Print a summary of the options, or the version.

# JSON

The output is *{"runs": [...]}*. A figure that could not be measured is null. Each run has:

*transport*, *mode*, *server_mode*, *op*, *size*, *depth*, *connections*, *verify*, *checked*, *sealed*
	What ran. The transport is that of the rail in use at the end, *checked* says whether its
	frames had a CRC32C, and *sealed* whether they were encrypted.

*calls*, *calls_per_s*, *bytes_per_s*
	The calls that succeeded after the warm-up. Bytes are calls times size, also for echo.

*errors*, *wrong_bytes*, *repeats*, *reconnects*
	Counted during the warm-up too. Only *--verify* finds wrong bytes and repeats.

*unsent*
	See *--rate*.

*bulk_bytes*
	For *client* and *server*, the bytes of bulk payloads by their path: *windows*, *conduit* (in
	place, without windows) and *frames*. The server's are null unless there was one connection,
	and it lasted.

*doorbells_per_call*, *signalled_per_call*
	Posts to the send queues, and signalled work requests, of both ends together. Only for one
	connection on RDMA.

*latency_us*
	The round trip in microseconds: *p50*, *p99*, *p999* and *max*.

*mix*
	Null without *--op mix*. Else *read_percent*, *delay_us*, and for the *reads* and for the
	*writes* their own *calls*, *calls_per_s*, *bytes_per_s* and *latency_us*.

*rails*
	Null without *--spread*. Else for each rail its *address*, the *calls* whose replies came
	over it after the warm-up, and the *bytes* of their payloads in both directions.

*cpu_percent*
	User and system time of the *client* and the *server*; 100 is one core.

*rounds*, *rounds_disagree*
	The number of rounds, and whether they disagree. The figures above cover all of them.

*round_p50_us*, *vs_poll*
	Each round's p50, and that over poll mode's in the same round: the *median*, and the *low*
	and the *high* without the lowest and the highest tenth of the rounds.

# EXIT STATUS

0 if all went well. 1 if a call failed, a byte was wrong, a handler ran twice, or it could not run.
2 for bad usage, a bad address or a forbidden core.

On SIGINT or SIGTERM a client finishes the calls in flight, prints what it has measured, and then
ends by that signal. It waits for at most 3 seconds, or for a longer *--timeout* that was given.
