# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# What the tests of gyre-doctor share. They get the program as their first argument.
set -euo pipefail

# A sanitizer's usual status, 1, would pass for "faults found".
export ASAN_OPTIONS=${ASAN_OPTIONS-}:exitcode=99 UBSAN_OPTIONS=${UBSAN_OPTIONS-}:exitcode=99

doctor=$(realpath "$1")
scratch=$(mktemp -d)
children=()

finish() {
	{ kill -KILL "${children[@]}" && wait "${children[@]}"; } 2>/dev/null || true
	rm -rf "$scratch"
}
trap finish EXIT

fail() {
	echo "FAILED: $*" >&2
	cat "$scratch/out" "$scratch/err" >&2 || true
	exit 1
}

skip() {
	echo "skipped: $*"
	exit 77
}

# await COMMAND...: waits until the command succeeds.
await() {
	local deadline=$((SECONDS + 60))
	until "$@"; do
		((SECONDS < deadline)) || fail "waited in vain for: $*"
		sleep 0.05
	done
}

# run STATUS ARGUMENT...: runs gyre-doctor, which must exit with that status.
run() {
	local expected=$1 status=0
	shift
	"${wrapper[@]}" "$doctor" "$@" >"$scratch/out" 2>"$scratch/err" || status=$?
	[ "$status" = "$expected" ] || fail "gyre-doctor $* exited with $status, not $expected"
}
wrapper=()

# says REGEX...: the latest run printed lines that match.
says() {
	local regex
	for regex; do
		grep -qE -- "$regex" "$scratch/out" "$scratch/err" || fail "nothing matches: $regex"
	done
}

# gives FILTER VALUE: jq makes that value of the latest run's output.
gives() {
	local value
	value=$(jq -r "$1" "$scratch/out")
	[ "$value" = "$2" ] || fail "$1 is '$value', not '$2'"
}

# serve PROGRAM ADDRESS: starts hello-server, and sets `server` and `address`.
serve() {
	local log
	log=$(mktemp -p "$scratch")
	"$1" "$2" 2>"$log" &
	server=$!
	children+=("$server")
	await grep -q 'listening on' "$log"
	# shellcheck disable=SC2034 # for the caller
	address=$(sed -n 's/.*listening on //p' "$log")
}

stop_server() {
	{ kill -KILL "$server" && wait "$server"; } 2>/dev/null || true
	unset 'children[-1]'
}
