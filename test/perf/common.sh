# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# shellcheck disable=SC2034 # The tests use what is set here.
#
# What gyre-perf's tests share. Each takes the build folder as its first argument.
set -euo pipefail

build=$1
perf=$build/app/perf/gyre-perf
work=$(mktemp -d)
name=shm://perf-test-${work##*.}
# A short run that leaves the cores to others and bears with a slow machine.
brief=(--mode event --size 64 --duration 0.02 --timeout 60)
endless=("${brief[@]}" --duration 3600 --verify --json)

clean_up() {
	local pid
	for pid in $(jobs -p); do
		kill -KILL "$pid" && wait "$pid"
	done 2>/dev/null || true
	rm -rf "$work"
}
trap clean_up EXIT

fail() {
	echo "FAILED, line ${BASH_LINENO[-2]}: $*"
	tail -v -n 60 "$work"/*
	exit 1
} >&2

# await COMMAND...
await() {
	local deadline=$((SECONDS + 60))
	until "$@"; do
		((SECONDS < deadline)) || fail "waited in vain for: $*"
		sleep 0.02
	done
}

# expect STATUS COMMAND...: the command's output is left in $work/out and $work/err.
expect() {
	local status=0
	"${@:2}" >"$work/out" 2>"$work/err" || status=$?
	((status == $1)) || fail "status $status, not $1, from: ${*:2}"
}

# expect_end STATUS PID
expect_end() {
	local status=0
	wait "$2" 2>/dev/null || status=$?
	((status == $1)) || fail "a process ended with status $status, not $1"
}

# refuses STATUS PATTERN ARGUMENT...: gyre-perf prints nothing but one line that matches.
refuses() {
	expect "$1" "$perf" "${@:3}"
	[[ ! -s $work/out && $(wc -l <"$work/err") == 1 ]] || fail "not just one line from: ${*:3}"
	shows err "$2"
}

# shows out|err PATTERN
shows() {
	grep -qE -e "$2" "$work/$1" || fail "no line of $1 matches: $2"
}

# runs_are FILTER: the output is one JSON object, and the jq filter holds for its runs.
runs_are() {
	jq -es "length == 1 and (.[0] | keys == [\"runs\"] and (.runs | length > 0 and ($1)))" \
		"$work/out" >/dev/null || fail "the runs are not: $1"
}

# listen COMMAND...: starts a server. Sets `listener` to its id, and `bound` to its addresses.
listen() {
	local out
	out=$(mktemp "$work/server.XXX")
	"$@" >>"$out" 2>>"$work/servers.err" &
	listener=$!
	await test -s "$out"
	mapfile -t bound < <(sed 's/^listening on //' "$out")
}

# stop PID: SIGTERM must end a server cleanly.
stop() {
	kill "$1"
	expect_end 0 "$1"
}

has_ended() {
	[[ $(ps -o stat= -p "$1") != [^Z]* ]]
}

sleeps_of() {
	cat /proc/"$1"/task/*/status 2>/dev/null | awk '/^voluntary_ctxt/ { sum += $2 } END { print sum }'
}

# A client that has ended is for the test to judge, and no reason to wait on.
has_slept() {
	(($(sleeps_of "$1") >= $2)) || has_ended "$client"
}

# await_calls PID: a process in event mode sleeps between calls, and seldom without them.
await_calls() {
	await has_slept "$1" $(($(sleeps_of "$1") + 500))
}

# start_client ARGUMENT...: sets `client`.
start_client() {
	"$perf" "$@" >"$work/out" 2>"$work/err" &
	client=$!
}
