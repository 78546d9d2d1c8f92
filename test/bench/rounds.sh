# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# shellcheck disable=SC2154 # The caller sets these.
#
# Runs probes in alternating rounds. The caller sets `group` and `log`, a path at which files may be
# made, and defines `complain PROBE` for a probe that fails.
# shellcheck source=steal.sh
source "${BASH_SOURCE[0]%/*}/steal.sh"
disturbed=0

# run_round PROBE...: a probe is a line of words. Each round reverses the order of the one before,
# so that no probe always follows the same neighbour.
run_round() {
	local probes=("$@") i words
	for i in "${!probes[@]}"; do
		((round % 2)) || i=$((${#probes[@]} - 1 - i))
		[[ ${probes[i]} =~ ${BENCH_ONLY:-.} ]] || continue
		read -ra words <<<"${probes[i]}"
		"${words[@]}" || complain "${probes[i]}"
	done
}

# alternate ROUNDS PROBE...
alternate() {
	local rounds=${BENCH_ROUNDS:-$1}
	for ((round = 1; round <= rounds; round++)); do
		[ ! -t 2 ] || printf '%s, round %d of %d\033[K\r' "$group" "$round" "$rounds" >&2
		undisturbed "$log.round" run_round "${@:2}" || ((++disturbed))
		cat "$log.round"
	done
	[ ! -t 2 ] || printf '\033[K' >&2
}

warn_if_disturbed() {
	((disturbed == 0)) ||
		echo "bench: $group: do not trust the times: the hypervisor took over $STOLEN_MAX% of" \
			"$disturbed rounds; try again later, or raise BENCH_PATIENCE" >&2
}
