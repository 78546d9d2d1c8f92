# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# For a pair case that disturbs gyre-perf's calls. Guest B runs the case and the clients. Guest A
# runs the server, and gets no further than this file: it only does what in_a asks.
# shellcheck source=case.sh
source "$(dirname "${BASH_SOURCE[0]}")/case.sh"

# shellcheck disable=SC2034 # The cases use them.
readonly RAIL0=rdma://192.0.2.1:7000 RAIL1=rdma://198.51.100.1:7000 TCP1=tcp://198.51.100.1:7001 \
	DEPTH=32 SIZES=(4096 1048576)

# Options that put all of a client's calls in one round. Between rounds no call is in flight, and
# the first ones after that are not timed.
# shellcheck disable=SC2034
readonly ONE_ROUND=(--duration 1000000)

orders=0
declare -A clients

# in_a COMMAND...: runs a program, or a function of this file, in guest A.
in_a() {
	echo "${*@Q}" >"$CASE/order"
	((++orders))
	: >"$CASE/order.$orders"
	AWAIT_SECONDS=$CASE_TIMEOUT await test -e "$CASE/done.$orders"
}

in_both() {
	"$@"
	in_a "$@"
}

# in_guest a|b COMMAND...
in_guest() {
	if [ "$1" = a ]; then in_a "${@:2}"; else "${@:2}"; fi
}

# An interface refuses packets while it has no carrier, and while a qdisc is added or deleted.
# Soft-RoCE in Linux 6.12 then fails the sender's queue pair, and if that is the one for connect
# requests, it never connects again. So the qdiscs are there from the start, and all faults drop
# packets in a way that tells the sender nothing.
add_qdiscs() {
	printf 'qdisc add dev %s\n' {eth0,eth1}' '{clsact,'root netem limit 100000'} | tc -batch -
}

# lose INTERFACE PERCENT: drops that share of what this guest sends. 100 is a cut cable.
lose() {
	tc qdisc change dev "$1" root netem limit 100000 loss "$2%"
}

# limit INTERFACE MBIT: what this guest sends waits in a queue, which drains at that rate.
limit() {
	tc qdisc change dev "$1" root netem limit 100000 rate "$2mbit"
}

# lose_roce INTERFACE: drops the RDMA packets that this guest sends, and no others.
lose_roce() {
	tc filter add dev "$1" egress protocol ip u32 match ip protocol 17 0xff \
		match ip dport 4791 0xffff action trap
}

mend() {
	printf '%s\n' "qdisc change dev $1 root netem limit 100000 rate 0bit" \
		"filter delete dev $1 egress" | tc -batch -
}

# plug INTERFACE on|off: as a hand would. Unlike `ip link set down`, it leaves the routes in place.
plug() {
	local state=up
	if [ "$2" = off ]; then
		state=down
		tc filter add dev "$1" egress u32 match u32 0 0 action trap
	fi
	echo "$1 $2" >>"$LAB/$GUEST.plugs"
	await says "/sys/class/net/$1/operstate" $state
	[ "$2" = off ] || mend "$1"
}

# serve ARGUMENT...
serve() {
	: >"$CASE/listening"
	gyre-perf serve --mode event --cores 1 "$@" >>"$CASE/listening" 2>>"$CASE/server.log" &
	server=$!
	await is_listening
}

is_listening() {
	[ -d "/proc/$server" ] || fail "the server has not started"
	[ -s "$CASE/listening" ]
}

stop_server() {
	kill "$server"
	wait "$server" || fail "the server ended with status $?"
}

kill_server() {
	kill -KILL "$server"
	wait "$server" 2>/dev/null || true
	server=
}

has_no_queue_pair() {
	nap 1
	[[ $(rdma resource show qp) != *'type RC'* ]]
}

await_no_queue_pair() {
	AWAIT_SECONDS=90 await has_no_queue_pair
}

# await_traffic INTERFACE [BYTES]: waits for far more to arrive than heartbeats and handshakes make.
await_traffic() {
	local counter=/sys/class/net/$1/statistics/rx_bytes start
	read -r start <"$counter"
	await has_reached "$counter" $((start + ${2:-262144 + 2 * size}))
}

has_reached() {
	local value name
	for name in "${!clients[@]}"; do
		[ -d "/proc/${clients[$name]}" ] || fail "the client $name has ended"
	done
	read -r value <"$1"
	((value >= $2))
}

# launch_calls NAME SIZE ADDRESSES [OPTION...]: returns at once.
launch_calls() {
	size=$2
	gyre-perf "$3" --mode event --cores 1 --size "$size" --depth $DEPTH --duration 3600 \
		--timeout 120 --verify --json "${@:4}" >"$CASE/$1.json" 2>"$CASE/$1.log" &
	clients[$1]=$!
}

# start_calls NAME INTERFACE SIZE ADDRESSES [OPTION...]: returns once the warm-up is over.
start_calls() {
	launch_calls "$1" "${@:3}"
	await_traffic "$2" $((DEPTH * size))
	nap 0.5
	await_traffic "$2"
}

# end_calls NAME [CHECK ARGUMENT...]: ends the client, and judges it.
end_calls() {
	local status=0
	kill "${clients[$1]}"
	wait "${clients[$1]}" || status=$?
	unset "clients[$1]"
	((status == 128 + 15)) || fail "the client ended with status $status"
	judge "$@"
}

kill_calls() {
	kill -KILL "${clients[$1]}"
	wait "${clients[$1]}" 2>/dev/null || true
	unset "clients[$1]"
}

# judge NAME [CHECK ARGUMENT...]: the client must have seen no wrong byte and no handler run twice,
# and must pass that check of checks.py, by default no_errors.
judge() {
	echo "$1:"
	"${BASH_SOURCE[0]%/*}/checks.py" "${2:-no_errors}" "${@:3}" <"$CASE/$1.json" ||
		fail "$1: expected ${2:-no_errors}, and nothing wrong or run twice"
}

# short_calls NAME ADDRESS [OPTION...]: a run that nothing disturbs.
short_calls() {
	gyre-perf "$2" --mode event --cores 1 --duration 0.3 --timeout 30 --verify --json "${@:3}" \
		>"$CASE/$1.json" 2>"$CASE/$1.log"
}

# The main shell of guest A.
obey() {
	while ((++orders)); do
		AWAIT_SECONDS=$CASE_TIMEOUT await test -e "$CASE/order.$orders"
		eval "$(<"$CASE/order")"
		: >"$CASE/done.$orders"
	done
}

dismiss() {
	[ -z "${server-}" ] || stop_server
	: >"$CASE/done.$orders"
	exit 0
}

conclude() {
	if [ $? = 0 ]; then
		in_a dismiss
	else
		(cd "$CASE" && tail -v -n 25 -- *.log)
	fi
}

add_qdiscs
[ "$GUEST" = b ] || obey
trap conclude EXIT
trap 'fail "out of time in: ${FUNCNAME[*]-}, from lines ${BASH_LINENO[*]}"' TERM
