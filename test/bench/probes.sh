# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# shellcheck disable=SC2154,SC2034 # measure sets build, round and seconds, and reads failed.
#
# The probes. Each takes a name first, runs one program briefly, and prints samples under that name.
# Times are round trips in us, and a MB is 1,000,000 bytes.

readonly PROBE_LIMIT=90 # seconds

perf=$build/app/perf/gyre-perf
host=127.0.0.1
remote=(bash -c)
failed=0
server_pid=
log=$(mktemp)
trap 'stop_serving; rm -f "$log" "$log".*' EXIT

if [[ $group == @(lab|rdma) ]]; then
	host=${BENCH_HOST-}
	devices=(/sys/class/infiniband/*)
	device=${BENCH_DEVICE:-${devices[0]##*/}}
	[ -z "${BENCH_REMOTE-}" ] || read -ra remote <<<"$BENCH_REMOTE"
fi

allowed=$(sed -n 's/^Cpus_allowed_list:\s*//p' /proc/self/status)
read -r server_core client_core <<<"${BENCH_CORES:-${allowed%%[,-]*} ${allowed##*[,-]}}"

complain() {
	echo "bench: $group: failed: $1"
	tail -q -n 5 "$log" "$log.peer" "$log.gyre" 2>/dev/null | sed 's/^/    /'
	failed=1
} >&2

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

# serve ADDRESS [OPTION...]: starts the server of the gyre probes. It sleeps between them.
serve() {
	stop_serving
	if ! start_on_server "$log.gyre" timeout 3600 "$perf" serve --cores "$server_core" "$@" ||
		! while_started grep -q '^listening on ' "$log.gyre"; then
		complain "serve $*"
		exit 1
	fi
	server_pid=$started_pid server_job=$started_job
	address=$(sed -n 's/^listening on //p' "$log.gyre")
}

# gyre NAME OPTION...
gyre() {
	timeout $PROBE_LIMIT "$perf" "$address" --cores "$client_core" --mode poll \
		--duration "$seconds" --json "${@:2}" >"$log.json" 2>"$log" || return
	# jq would take seconds to start in an emulated guest.
	awk -F '[":, ]+' -v name="$round $1" '{ value[$2] = $3 } END {
		print name ".p50", value["p50"]
		print name ".p99", value["p99"]
		print name ".mean", 1e6 / value["calls_per_s"]
		print name ".rate", value["calls_per_s"]
		print name ".bandwidth", value["bytes_per_s"] / 1e6
		busier = value["client"] + 0 > value["server"] + 0 ? "client" : "server"
		print name ".cpu", value[busier]
		print name ".doorbells", value["doorbells_per_call"]
		print name ".signalled", value["signalled_per_call"]
	}' "$log.json"
}

# floor NAME shm|tcp SIZE
floor() {
	local median
	median=$("$build/test/bench/floor-$2" "$3" "$seconds" "$server_core" "$client_core" 2>"$log") &&
		echo "$round $1 $median"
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

# pick NAME COLUMN FACTOR: takes the sample from the log's last line that starts with a number.
pick() {
	awk -v name="$round $1" -v column="$2" -v factor="$3" '$1 ~ /^[0-9]/ { value = $column }
		END { if (value > 0) print name, value * factor; else exit 1 }' "$log"
}

# ucx TEST SIZE COUNT OPTION...
ucx() {
	duet -p -p ucx_perftest -f -t "$1" -s "$2" -n "$3" -w $(($3 / 10)) "${@:4}"
}

# The peers print half a round trip.
# ucx_latency NAME SIZE COUNT
ucx_latency() {
	ucx ucp_am_lat "$2" "$3" && pick "$1" 2 2
}

# ucx_rate NAME SIZE DEPTH COUNT
ucx_rate() {
	ucx ucp_am_bw "$2" "$4" -O "$3" && pick "$1" 8 1
}

# ucx_bandwidth NAME SIZE DEPTH COUNT
ucx_bandwidth() {
	ucx ucp_am_bw "$2" "$4" -O "$3" && pick "$1" 6 1.048576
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
	perftest "$2" "$3" "$5" -t "$4" -N && pick "$1" 4 1.048576
}

# fabric_latency NAME SIZE COUNT: fi_pingpong has only a mean.
fabric_latency() {
	duet -B -P fi_pingpong -p verbs -e msg -d "$device" -S "$2" -I "$3" && pick "$1" 7 2
}

# count_instructions CALLS
count_instructions() {
	timeout $PROBE_LIMIT valgrind --tool=callgrind --fair-sched=yes --toggle-collect='counted_calls*' \
		--callgrind-out-file="$log.callgrind" "$build/test/bench/call-cost" "$1" >"$log" 2>&1 &&
		awk '$1 == "totals:" { total = $2 } END { print total; exit !total }' "$log.callgrind"
}

# instructions NAME CALLS: what twice the calls cost more, for each call.
instructions() {
	local once twice
	once=$(count_instructions "$2") && twice=$(count_instructions $((2 * $2))) &&
		echo "$round $1 $(((twice - once) / $2))"
}
