gyre-top(1)

# NAME

gyre-top - look into a running Gyre process

# SYNOPSIS

*gyre-top* [*--once* | *--json*] [_options_] [_pid_]

*gyre-top --list* [*--json*]

*gyre-top --mode* _mode_ [*--reactor* _number_] [_pid_]

*gyre-top --prometheus* _address_ [_pid_]

# DESCRIPTION

*gyre-top* shows a process's reactors, pool, servers, methods, links and calls in flight, below a
list of what is wrong with them. A reactor that is stuck shows as such, with the handler that holds
it. The process must be the user's own, unless the user is root, and in the same network namespace.

Without a _pid_ it takes the user's only Gyre process. If there are several, the screen offers a
choice, *--prometheus* serves them all, and the other forms list them and fail. Without a terminal it
acts as with *--once*.

# OPTIONS

*--once*
	Print the tables, and exit.

*--json*
	Print everything as one JSON object, and exit. Later versions may add keys.

*--list*
	Print the processes that it can look into. With *--json*: *{"processes": [{"pid", "uid",
	"command"}]}*.

*--prometheus* _address_
	Serve metrics at /metrics until SIGINT or SIGTERM. The _address_ is _port_ for 127.0.0.1,
	_host_:_port_, [_ipv6_]:_port_, or :_port_ for every IPv4 address. Port 0 picks a free one.
	Whoever reaches the port can read the metrics.

*--mode* poll|event|adaptive
	Switch every reactor of the process to that mode, and exit.

*--reactor* _number_
	Switch only this one. In a process with several runtimes it is _runtime_._reactor_.

*--interval* _seconds_
	Between two looks, from which the rates follow. The default is 1. With 0, *--once* and *--json*
	look once, and give rates since the start.

*--timeout* _seconds_
	After which a reactor that has not answered counts as stalled. The default is 0.5. The process
	as a whole gets 2 seconds more.

*--rows* _count_
	Of each table that *--once* prints. The default is 40.

*--help*, *--version*
	Print that, and exit.

# KEYS

*0*, *Esc*
	All tables, each with as many rows as fit.

*1* to *6*, *Tab*
	One table alone.

*Up*, *Down*, *PgUp*, *PgDn*, *Home*, *End*
	Choose a reactor, or scroll another table.

*Left*, *Right*
	Scroll sideways.

*m*, then *p*, *e* or *a*
	Switch the chosen reactor to poll, event or adaptive mode.

*q*
	Quit.

# TABLES

*REACTOR*
	CORE is a number; host, if the program runs it on a thread of its own; or any, if it is unpinned.
	STATE is running; held, inside one turn; unpolled, by the host that runs it; or slow, to
	answer. BUSY is the share of time in turns that did work, so spinning idle is 0%. DELAY is how
	long it took to answer, or has been stalled. The other tables lack what a stalled reactor runs.
	DAMAGED counts frames that came with a wrong checksum; each of them ended a link.

*POOL*
	Small and large buffers. APPLICATION counts those that the program itself has taken.

*SERVER*
	HELD requests are in handlers' hands, WAITING calls have no room yet, STREAMS are open, MEMORY
	is the pool's part in requests, and SLOW counts handlers that held their reactor too long.

*METHOD*
	The busiest first. Times run from handler to reply. P50 and P99 are bounds, from buckets that
	double.

*LINK*
	Channels (to) and sessions (from), first those that are not up. R is the reactor, OPEN counts
	calls in flight, CRED is the frames that an RDMA link may send, and RECONN counts reconnects.

*CALL*
	The oldest first. A call waits for a link that is up, a slot of its session, a credit to be
	sent, a buffer at the server, the wire to move its payload, or its handler. TRACE is its trace
	id, in hexadecimal, if it has one.

# EXIT STATUS

0 if it did what was asked, whatever it saw; 1 if the process could not be found, refused, or did not
answer; 2 for a mistake on the command line.

# ENVIRONMENT

*NO_COLOR*
	If set, the screen has no colour.

# EXAMPLES

The calls that have waited longer than a second:

	gyre-top --json | jq '.calls[] | select(.age_ns > 1e9)'

Let an idle server's reactors sleep:

	gyre-top --mode adaptive "$(pidof my-server)"

# SEE ALSO

*gyre-doctor*(1), *gyre-perf*(1), and doc/monitoring.md in Gyre's source for the JSON keys and the
metrics.
