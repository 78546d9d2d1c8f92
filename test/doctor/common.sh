# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# What the tests of gyre-doctor share. They get the program as their first argument.
# shellcheck source=../common.sh
source "${BASH_SOURCE[0]%/*}/../common.sh"

doctor=$(realpath "$1")
checks=$root/test/doctor/checks.py
wrapper=()

# Without a file, fabric would read whatever input the test has inherited.
exec </dev/null

# run STATUS ARGUMENT...: runs gyre-doctor, which must exit with that status.
run() {
	expect "$1" "${wrapper[@]}" "$doctor" "${@:2}"
}

# omits PATTERN: no line of the last output matches.
omits() {
	! grep -qE -e "$1" "$scratch/out" || fail "a line matches: $1"
}

# apply_fix CODE: runs the commands that the last report, in text, gave for that finding.
apply_fix() {
	sed -n "/^$1 (/,/^$/s/^  \(fix:\|    \) //p" "$scratch/out" >"$scratch/fix"
	[ -s "$scratch/fix" ] || fail "no fix for $1"
	bash -e "$scratch/fix" >/dev/null || fail "the fix for $1 does not work"
}
