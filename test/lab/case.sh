# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# What the cases in single/ and pair/ share.
set -euo pipefail

if [ "$GUEST" = a ]; then PEER=b; else PEER=a; fi

fail() {
	echo "FAILED: $*" >&2
	exit 1
}

# nap SECONDS: as sleep, without the cost of starting a program in an emulated guest.
exec {never}<> <(:)
nap() {
	read -rt "$1" -u "$never" || true
}

# await COMMAND...: waits until the command succeeds. Gives up after a minute, or as soon as the
# other guest has failed.
await() {
	local deadline=$((SECONDS + ${AWAIT_SECONDS:-60}))
	until "$@"; do
		[ ! -e "$CASE/failed.$PEER" ] || fail "guest ${PEER^} has failed"
		((SECONDS < deadline)) || fail "waited in vain for: $*"
		nap 0.05
	done
}

# meet NAME: waits until the other guest has come to the point of this name too.
meet() {
	: >"$CASE/$1.$GUEST"
	AWAIT_SECONDS=$CASE_TIMEOUT await test -e "$CASE/$1.$PEER"
}

# says FILE PATTERN...: some line of the file matches all of these extended expressions.
says() {
	local file=$1 line pattern
	shift
	while read -r line; do
		for pattern; do
			[[ $line =~ $pattern ]] || continue 2
		done
		return 0
	done <"$file"
	return 1
}
