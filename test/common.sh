# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# shellcheck disable=SC2034 # The tests use what is set here.
#
# What any shell test needs. On exit the test's jobs are killed and its folder $scratch is removed.
# A test with more to undo sets a trap of its own that ends in clean_up.
set -euo pipefail

# A sanitizer's usual status, 1, would pass for a failure that the test expects.
export ASAN_OPTIONS=${ASAN_OPTIONS-}:exitcode=99 UBSAN_OPTIONS=${UBSAN_OPTIONS-}:exitcode=99

root=$(realpath "${BASH_SOURCE[0]%/*}/..")
scratch=$(mktemp -d)

clean_up() {
	local pid
	for pid in $(jobs -p); do
		kill -KILL "$pid" && wait "$pid"
	done 2>/dev/null || true
	rm -rf "$scratch"
}
trap clean_up EXIT

# fail MESSAGE: also shows the end of each text file in $scratch.
fail() {
	echo "FAILED, line ${BASH_LINENO[-2]}: $*"
	find "$scratch" -maxdepth 1 -type f -exec grep -qI . {} \; -exec tail -v -n 60 {} \;
	exit 1
} >&2

# skip REASON
skip() {
	echo "skipped: $*"
	exit 77
}

# await COMMAND...: waits until the command succeeds.
await() {
	local deadline=$((SECONDS + 60))
	until "$@"; do
		((SECONDS < deadline)) || fail "waited in vain for: $*"
		sleep 0.02
	done
}

# expect STATUS COMMAND...: the command's output is left in $scratch/out and $scratch/err.
expect() {
	local status=0
	"${@:2}" >"$scratch/out" 2>"$scratch/err" || status=$?
	((status == $1)) || fail "status $status, not $1, from: ${*:2}"
}

# shows FILE PATTERN: a line of that file in $scratch matches the extended expression.
shows() {
	grep -qE -e "$2" "$scratch/$1" || fail "no line of $1 matches: $2"
}

# says PATTERN...: each matches a line of out or of err.
says() {
	local pattern
	for pattern; do
		grep -qE -e "$pattern" "$scratch/out" "$scratch/err" || fail "no line matches: $pattern"
	done
}

# passes CHECK [ARGUMENT...]: whether the JSON in out passes that check of the program $checks,
# which the test sets. What the check objects to is left in $scratch/verdict.
passes() {
	"${checks:?}" "$@" <"$scratch/out" 2>"$scratch/verdict"
}

# judge CHECK [ARGUMENT...]: it must pass.
judge() {
	passes "$@" || fail "$*: $(<"$scratch/verdict")"
}

# listen COMMAND...: starts a server that prints "listening on ADDRESS", for all of its addresses
# at once. Sets `listener` to its id, `bound` to the addresses, and `listener_log` to its output.
listen() {
	listener_log=$(mktemp "$scratch/server.XXX")
	"$@" >>"$listener_log" 2>&1 &
	listener=$!
	await is_listening
	mapfile -t bound < <(sed -n 's/.*listening on //p' "$listener_log")
}

is_listening() {
	local ended=0
	[ -e "/proc/$listener" ] || ended=1
	grep -q 'listening on ' "$listener_log" && return
	((!ended)) || fail "a server ended before it listened"
	return 1
}

# expect_end STATUS PID
expect_end() {
	local status=0
	wait "$2" 2>/dev/null || status=$?
	((status == $1)) || fail "a process ended with status $status, not $1"
}

# stop PID: SIGTERM must end the process cleanly.
stop() {
	kill "$1"
	expect_end 0 "$1"
}

# crash PID
crash() {
	{ kill -KILL "$1" && wait "$1"; } 2>/dev/null || true
}

# has_ended PID: it need not be a child.
has_ended() {
	[[ $(ps -o stat= -p "$1") != [^Z]* ]]
}
