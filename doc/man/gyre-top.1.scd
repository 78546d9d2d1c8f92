gyre-top(1)

# NAME

gyre-top - look into a running Gyre process

# SYNOPSIS

*gyre-top* [*--once* | *--json*] [_options_] [_pid_]

*gyre-top --list* [*--json*]

*gyre-top --mode* _mode_ [*--reactor* _number_] [_pid_]

*gyre-top --prometheus* _address_ [_pid_]

# DESCRIPTION

*gyre-top* shows what a running program that uses the Gyre RPC library is doing, and where its calls
wait. Warnings come first, and then the tables described under TABLES. The program needs no change and
no restart, and it answers even while a handler has blocked one of its threads.

The process must belong to the user, unless the user is root. It must be in the same network
namespace, but may be in another PID namespace, as the other containers of a pod are. Such a process
is called _pid_@_tag_: the PID that it has in its own namespace, and a random tag that is new at each
start. That form can be given wherever _pid_ stands above, and the bare PID will do if only one Gyre
process has it. When such a process restarts, the screen and *--prometheus* go on with the new
process that has the same user and command line.

Without a _pid_, *gyre-top* takes the user's only Gyre process. If there are several, the screen
offers a choice, *--prometheus* serves them all, and the other forms list them and fail. Without a
terminal, *gyre-top* acts as with *--once*.

# OPTIONS

*--once*
	Print the tables, and exit. On a terminal they are fitted to its width. In a pipe or a file no
	text is cut.

*--json*
	Print everything as one JSON object, and exit. Later versions may add keys.

*--list*
	Print the processes that *gyre-top* may look into, and say on standard error if other users have
	any. With *--json*: *{"processes": [{"id", "pid", "uid", "command"}]}*.

*--prometheus* _address_
	Serve metrics at /metrics until SIGINT or SIGTERM. The _address_ is _port_ for 127.0.0.1,
	_host_:_port_, [_ipv6_]:_port_, :_port_ for every IPv4 address, or \*:_port_ for every address.
	Port 0 picks a free one. Whoever reaches the port can read the metrics.

*--mode* poll|event|adaptive
	Switch every reactor of the process to that mode, and exit. An idle reactor spins in poll mode,
	sleeps in event mode, and spins for a while before it sleeps in adaptive mode.

*--reactor* _number_
	With *--mode*, switch only this reactor. If the process has started Gyre more than once, give
	_runtime_._reactor_, as the screen shows it.

*--interval* _seconds_
	The time between two looks at the process, from which the rates follow. The default is 1. With
	0, *--once* and *--json* look once, and give rates since the start.

*--timeout* _seconds_
	A reactor that has not answered in this time counts as stalled. The default is 0.5. The process
	as a whole gets 2 seconds more.

*--rows* _count_
	The most rows that *--once* prints of each table. The default is 40.

*--help*, *--version*
	Print the usage or the version, and exit.

# KEYS

*?*
	Help on the keys and the columns.

*0*
	All tables, each with as many rows as fit.

*1* to *9*, *Tab*
	One table alone. The tables of links and groups then show each error in full.

*Up*, *Down*, *k*, *j*, *PgUp*, *PgDn*, *Home*, *End*
	Move the cursor, or scroll a text.

*Left*, *Right*
	Scroll sideways, in a narrow terminal.

*Enter*
	Everything about the row at the cursor, including what was cut or left out to fit the terminal.

*w*
	All warnings.

*m*, then *p*, *e* or *a*
	Switch the reactor at the cursor to poll, event or adaptive mode.

*p*
	Choose another process.

*Esc*
	Go back.

*q*
	Quit.

# TABLES

*1 REACTOR*
	A reactor is an event loop on one thread; the column R of other tables gives its number. CORE is
	the core that it is pinned to; host, if the program runs it on a thread of its own; or any.
	STATE is running; held, if it is stuck inside one pass through its loop; unpolled, if the
	program has stopped running it; or slow, if it answers late. The other tables lack what a stalled
	reactor runs. BUSY is the share of time spent on work, so idle spinning is 0%. DAMAGED counts
	frames that came with a wrong checksum. DELAY is how long the reactor took to answer, or has
	been stalled.

*2 POOL*
	The small and the large buffers that hold payloads. APPLICATION counts those that the program
	itself has taken.

*3 SERVER*
	SESSIONS counts the server's clients, HELD the requests that handlers have not answered, and
	WAITING the calls for which it has no memory yet. MEMORY is the part of the pool that is in
	requests. SLOW counts handlers that held their reactor too long.

*4 METHOD*
	The servers' methods, those with the most calls per second first. Times run from a handler's
	start to its reply, and cover the replies between two looks. P50 and P99 are upper bounds,
	from buckets that double.

*5 LINK*
	This process's connections to servers and from clients, first those that are not up. A row stays
	while its peer is away, and RECONN counts the times that it has connected again. FRAMES is
	sealed (encrypted), checked (with CRC32C) or plain. OPEN counts unfinished calls, and CRED the
	frames that an RDMA link may send now.

*6 CALL*
	Unfinished calls, the oldest first. TRACE is the id that the caller gave the call, if any. A call
	waits for one of these: a _link_ that answers; the server's list of methods, to look its _name_
	up; a _slot_ among the calls that the server allows a client at once; _credit_, which is space on
	the link; a _buffer_; the _wire_, while its payload moves; or its _handler_. A server shows
	_link+handler_ if a handler has the request of a client that is away.

*7 STREAM*
	A stream is a series of replies to one call. Those that are held up come first. A stream waits
	for a _link_, for the call that is _opening_ it, for its _sender_, for a _buffer_ at the server, for
	the _wire_, or for its _reader_. UNREAD is what the server keeps for the reader. Up to 512 streams
	of each link are listed.

*8 GROUP*
	A group is a client's handle to several servers, which are listed below it. QUEUED calls wait in
	the group because their server is full or down. RETRIES counts calls that failed and went to
	another server, and HEDGES slow calls that went to a second one too.

*9 IDENTITY*
	A server's clients, summed by the name of the key or the certificate that they have proved. DOWN
	counts their sessions that have no connection, SEALED those that are encrypted, and OPEN their
	unfinished calls. OLDEST is the age of the oldest call.

# EXIT STATUS

0 if *gyre-top* did what was asked, whatever it saw; 1 if the process could not be found, refused, or
did not answer; 2 for a mistake on the command line.

# ENVIRONMENT

*NO_COLOR*
	If set, the screen has no colour.

# EXAMPLES

The calls that have waited longer than a second:

	gyre-top --json | jq '.calls[] | select(.age_ns > 1e9)'

Let an idle server's reactors sleep:

	gyre-top --mode adaptive "$(pidof my-server)"

In a sidecar container, serve the metrics of every Gyre process in the pod:

	gyre-top --prometheus :9464

# SEE ALSO

*gyre-doctor*(1), *gyre-perf*(1), and doc/monitoring.md in Gyre's source for the JSON keys and the
metrics.
