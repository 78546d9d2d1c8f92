# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# shellcheck disable=SC2154,SC2034 # measure sets build, round and seconds, and reads failed.
#
# The probes. Each takes a name first, runs one program briefly, and prints a record of its output
# under that name. Nothing is parsed here, since Python is slow to start in an emulated guest.

# shellcheck source=peers.sh
source "${BASH_SOURCE[0]%/*}/peers.sh"

readonly PROBE_LIMIT=90 # seconds

perf=$build/app/perf/gyre-perf
programs=$build/test/bench
host=127.0.0.1
remote=(bash -c)
failed=0
server_pid=
sealed_pid=
log=$(mktemp)
trap 'stop_serving; stop_sealed; rm -f "$log" "$log".*' EXIT

if [[ $group == @(lab|rdma) ]]; then
	host=${BENCH_HOST-}
	devices=(/sys/class/infiniband/*)
	device=${BENCH_DEVICE:-${devices[0]##*/}}
	[ -z "${BENCH_REMOTE-}" ] || read -ra remote <<<"$BENCH_REMOTE"
fi

allowed=$(sed -n 's/^Cpus_allowed_list:\s*//p' /proc/self/status)
mapfile -t cores < <(for range in ${allowed//,/ }; do seq "${range%-*}" "${range#*-}"; done)
read -r server_core client_core storm_core <<<"${BENCH_CORES:-${cores[0]} ${cores[-1]} ${cores[1]-}}"

complain() {
	echo "bench: $group: failed: $1"
	tail -q -n 5 "$log" "$log.peer" "$log.gyre" 2>/dev/null | sed 's/^/    /'
	failed=1
} >&2

# record NAME READER [ARGUMENT...]: passes standard input on, for that reader of outputs.py.
record() {
	echo "@record $round $*"
	cat
	echo
}

# on_server COMMAND...
on_server() {
	"${remote[@]}" "exec ${*@Q}" </dev/null
}

# start_on_server OUTPUT COMMAND...: sets started_job here, and started_pid as the server knows it.
start_on_server() {
	: >"$1"
	on_server sh -c 'echo $$ && exec "$@"' sh "${@:2}" >>"$1" 2>&1 &
	started_job=$!
	while_started test -s "$1" && read -r started_pid <"$1"
}

# while_started COMMAND...: waits for the command to succeed, unless that job ends first.
while_started() {
	until "$@"; do
		kill -0 "$started_job" 2>/dev/null || return 1
		sleep 0.02
	done
}

stop_serving() {
	[ -n "$server_pid" ] || return 0
	on_server kill "$server_pid"
	wait "$server_job"
	server_pid=
}

# start_serving COMMAND...: sets address.
start_serving() {
	stop_serving
	if ! start_on_server "$log.gyre" timeout 3600 "$@" ||
		! while_started grep -q '^listening on ' "$log.gyre"; then
		complain "$*"
		exit 1
	fi
	server_pid=$started_pid server_job=$started_job
	address=$(sed -n 's/^listening on //p' "$log.gyre")
}

# serve ADDRESS [OPTION...]: starts the server of the gyre probes. It sleeps between them.
serve() {
	start_serving "$perf" serve --cores "$server_core" "$@"
}

stop_sealed() {
	server_pid=$sealed_pid server_job=${sealed_job-} stop_serving
	[ -z "$sealed_pid" ] || on_server rm -f "$log.key"
	sealed_pid=
}

# serve_both ADDRESS: as serve, and with a second server for the sealed probes. rig.c has the key too.
serve_both() {
	# shellcheck disable=SC2016 # The inner shell expands these.
	local write=(sh -c 'umask 077 && printf %s "$1" >"$2"' sh "the benchmark's key is no secret")
	"${write[@]}" "$log.key"
	on_server "${write[@]}" "$log.key"
	serve "$1" --key-file "$log.key"
	sealed_pid=$server_pid sealed_job=$server_job sealed_address=$address server_pid=
	serve "$1"
}

# sealed PROBE...: a gyre or a stormy probe, at that second server.
sealed() {
	address=$sealed_address sealing=sealed "$@" --key-file "$log.key"
}

# as_device plain|no-windows PROBE...: a gyre probe whose device has that profile of the shim.
# Outside the lab there is no shim, and an option turns the windows off.
as_device() {
	if [ "$group" = lab ]; then
		LD_PRELOAD=$build/test/verbs/libverbs-shim.so GYRE_TEST_DEVICE=$1 "${@:2}"
	elif [ "$1" = no-windows ]; then
		"${@:2}" --no-windows
	else
		"${@:2}"
	fi
}

# gyre NAME OPTION...: the word MODE in the name stands for each run's.
gyre() {
	timeout $PROBE_LIMIT "$perf" "$address" --cores "$client_core" --mode poll \
		--duration "$seconds" --json "${@:2}" >"$log.json" 2>"$log" &&
		record "$1" gyre-perf <"$log.json"
}

# over RAILS PROBE...: a gyre probe, spread over those addresses.
over() {
	address=$1 "${@:2}" --spread
}

# stormy NAME OPTION...: the same in a storm of connects.
stormy() {
	local status=0
	: >"$log.storm"
	timeout $PROBE_LIMIT "$programs/storm" "$address" "${storm_core:-$client_core}" \
		"${sealing-}" >>"$log.storm" 2>"$log" &
	started_job=$!
	while_started test -s "$log.storm" && gyre "$@" || status=$?
	kill "$started_job" && wait "$started_job" && ((status == 0)) &&
		tail -n 1 "$log.storm" | record "$1.connects" number
}

# crowd NAME ADDRESS COUNT MODE: its server is a new one, which has no freed memory to use again.
crowd() {
	local status=0
	start_serving "$programs/crowd" serve "$2" "$server_core" "${@:3}"
	timeout $PROBE_LIMIT "$programs/crowd" grow "$address" "$client_core" "${@:3}" 2>"$log" |
		record "$1" named-numbers || status=$?
	stop_serving
	return "$status"
}

# sharing NAME CASE ARGUMENT...
sharing() {
	timeout $PROBE_LIMIT unshare -rn "$(dirname "$0")/sharing" "$perf" "${@:2}" 2>"$log" |
		record "$1" named-numbers
}

# mixed NAME MBIT ARGUMENT...
mixed() {
	sharing "$1" mixed "$programs/mixed" "${@:2}"
}

# team KIND
team() {
	timeout $PROBE_LIMIT "$programs/team" "$1" 2 2>"$log" | record "$1" named-numbers
}

# replies NAME ADDRESS KIND
replies() {
	timeout $PROBE_LIMIT "$programs/replies" "$2" "$server_core,$client_core" "$3" 0.5 2>"$log" |
		record "$1" named-numbers
}

# typed NAME ADDRESS KIND
typed() {
	timeout $PROBE_LIMIT "$programs/typed-rate" "$2" "$server_core,$client_core" "$3" 0.4 2>"$log" |
		record "$1" named-numbers
}

# call_path NAME ADDRESS CALLS [sealed]: counts heap allocations, and traces system calls.
call_path() {
	on_server timeout $PROBE_LIMIT strace -f -y -o /dev/stderr "$programs/call-path" "$2" \
		"$server_core,$client_core" "${@:3}" >"$log.count" 2>"$log" || return
	record "$1.allocations" number <"$log.count"
	record "$1" strace "$3" <"$log"
}

# floor NAME shm|tcp SIZE
floor() {
	local median
	median=$("$programs/floor-$2" "$3" "$seconds" "$server_core" "$client_core" 2>"$log") &&
		record "$1" number <<<"$median"
}

is_listening() {
	[ -n "$(on_server ss -Hltn sport = "$port")" ]
}

# duet SERVER_PORT_OPTION CLIENT_PORT_OPTION COMMAND...: runs a peer's two ends. The client's output
# goes to the log.
duet() {
	local port run=(timeout "$PROBE_LIMIT" taskset -c) status=0
	# Below the ports that the kernel hands out.
	while port=$((20000 + RANDOM % 10000)) && is_listening; do :; done
	start_on_server "$log.peer" "${run[@]}" "$server_core" "${@:3}" "$1" "$port" &&
		while_started is_listening || return
	"${run[@]}" "$client_core" "${@:3}" "$2" "$port" "$host" >"$log" 2>&1 || status=$?
	((status == 0)) || on_server kill "$started_pid" 2>/dev/null
	wait "$started_job"
	((status != 0)) || rm "$log.peer"
	return "$status"
}

# pick NAME COLUMN FACTOR: the sample is in that column of the table in the log.
pick() {
	record "$1" table "$2" "$3" <"$log"
}

# ucx TEST SIZE COUNT OPTION...
ucx() {
	duet -p -p "$ucx_perftest" -f -t "$1" -s "$2" -n "$3" -w $(($3 / 10)) "${@:4}"
}

# The peers print half a round trip.
# ucx_latency NAME SIZE COUNT
ucx_latency() {
	ucx ucp_am_lat "$2" "$3" && pick "$1" 2 2
}

# ucx_rate NAME SIZE DEPTH COUNT [TEST]
ucx_rate() {
	ucx "${5:-ucp_am_bw}" "$2" "$4" -O "$3" && pick "$1" 8 1
}

# ucx_bandwidth NAME SIZE DEPTH COUNT [TRANSPORTS]
ucx_bandwidth() {
	UCX_TLS=${5:-$UCX_TLS} ucx ucp_am_bw "$2" "$4" -O "$3" && pick "$1" 6 1.048576
}

# perftest PROGRAM SIZE COUNT OPTION...
perftest() {
	duet -p -p "$1" -d "$device" -F -s "$2" -n "$3" "${@:4}"
}

# verbs_latency NAME SIZE COUNT [OPTION...]
verbs_latency() {
	perftest ib_send_lat "${@:2}" && pick "$1" 5 2
}

# verbs_rate NAME SIZE DEPTH COUNT
verbs_rate() {
	perftest ib_send_bw "$2" "$4" -t "$3" -N && pick "$1" 5 1e6
}

# verbs_bandwidth NAME PROGRAM SIZE DEPTH COUNT
verbs_bandwidth() {
	perftest "$2" "$3" "$5" -t "$4" -N --perform_warm_up && pick "$1" 4 1.048576
}

# fabric_latency NAME SIZE COUNT: fi_pingpong has only a mean.
fabric_latency() {
	duet -B -P fi_pingpong -p verbs -e msg -d "$device" -S "$2" -I "$3" && pick "$1" 7 2
}

# profile ADDRESS CALLS KIND: both ends run on the server's host.
profile() {
	local program=call-cost
	[ "$3" != typed ] || program=typed-cost
	on_server timeout $((2 * PROBE_LIMIT)) valgrind -q --tool=callgrind --fair-sched=yes \
		--toggle-collect='counted_calls*' --compress-strings=no --compress-pos=no \
		--callgrind-out-file=/dev/stdout "$programs/$program" "$@" 2>>"$log"
}

# instructions NAME ADDRESS CALLS KIND: what twice the calls cost more, for each. A count does not
# depend on the load, so the two run side by side; RUN in the address tells them apart.
instructions() {
	local job status=0
	: >"$log"
	profile "${2/RUN/1}" "$3" "$4" >"$log.once" &
	job=$!
	profile "${2/RUN/2}" $((2 * $3)) "$4" >"$log.twice" || status=$?
	wait "$job" && ((status == 0)) && cat "$log".{once,twice} | record "$1" callgrind "$3"
}
