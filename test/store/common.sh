# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# shellcheck disable=SC2154 # The test sets build and addresses.
#
# Starts the nodes of app/store.
# shellcheck source=../common.sh
source "${BASH_SOURCE[0]%/*}/../common.sh"

nodes=()

# start_node N: N counts from 1. It returns when the node has copied its objects.
start_node() {
	listen "$build/app/store/store-server" "$1" "${addresses[@]}"
	nodes[$1]=$listener
}

start_nodes() {
	local n
	for n in $(seq ${#addresses[@]}); do
		start_node "$n"
	done
}

stop_nodes() {
	local node
	for node in "${nodes[@]}"; do
		stop "$node"
	done
}
