# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# shellcheck disable=SC2034 # The tests use what is set here.
#
# What gyre-perf's tests share. Each takes the build folder as its first argument.
# shellcheck source=../common.sh
source "${BASH_SOURCE[0]%/*}/../common.sh"

build=$1
perf=$build/app/perf/gyre-perf
checks=$root/test/perf/checks.py
name=shm://perf-test-${scratch##*.}
# A short run that leaves the cores to others and bears with a slow machine.
brief=(--mode event --size 64 --duration 0.02 --timeout 60)
endless=("${brief[@]}" --duration 3600 --verify --json)

# refuses STATUS PATTERN ARGUMENT...: gyre-perf prints nothing but one line that matches.
refuses() {
	expect "$1" "$perf" "${@:3}"
	[[ ! -s $scratch/out && $(wc -l <"$scratch/err") == 1 ]] || fail "not just one line from: ${*:3}"
	shows err "$2"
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
	"$perf" "$@" >"$scratch/out" 2>"$scratch/err" &
	client=$!
}
