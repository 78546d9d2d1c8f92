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

# await COMMAND...: waits until the command succeeds. Gives up after a minute, or as soon as the
# other guest has failed.
await() {
	local deadline=$((SECONDS + ${AWAIT_SECONDS:-60}))
	until "$@"; do
		[ ! -e "$CASE/failed.$PEER" ] || fail "guest ${PEER^} has failed"
		((SECONDS < deadline)) || fail "waited in vain for: $*"
		sleep 0.1
	done
}

# meet NAME: waits until the other guest has come to the point of this name too.
meet() {
	: >"$CASE/$1.$GUEST"
	AWAIT_SECONDS=$CASE_TIMEOUT await test -e "$CASE/$1.$PEER"
}
