# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# A hypervisor that gives the cores to other machines for a while can make a ratio come out at
# anything. The kernel counts such time as stolen, so a round is judged by that, never by its result.

readonly STOLEN_MAX=5 # percent of a round

patience=${BENCH_PATIENCE:-600}
# A guest of the lab cannot see what is stolen from its emulator.
cpu_times=${LAB:+$LAB/host-times}

# Sets all_ticks and stolen_ticks.
read_ticks() {
	local user nice system idle io irq softirq
	read -r _ user nice system idle io irq softirq stolen_ticks _ <"${cpu_times:-/proc/stat}"
	all_ticks=$((user + nice + system + idle + io + irq + softirq + stolen_ticks))
}

# undisturbed FILE COMMAND...: repeats the command until it has had the cores, and leaves that run's
# output in the file. It fails if the group's patience has run out first.
undisturbed() {
	local began all stolen
	while :; do
		read_ticks
		began=$SECONDS all=$all_ticks stolen=$stolen_ticks
		"${@:2}" >"$1"
		read_ticks
		((100 * (stolen_ticks - stolen) > STOLEN_MAX * (all_ticks - all))) || return 0
		(((patience -= SECONDS - began) > 0)) || return 1
	done
}
