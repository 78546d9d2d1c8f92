# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# shellcheck disable=SC2034 # The tests use what is set here.
#
# What the scripts that run SPDK share. Each takes Gyre's build folder as its first argument, and
# finds a built SPDK in $SPDK_DIR. A static bdevperf cannot load bdev_gyre, so for a static SPDK
# $BDEVPERF names one that has it linked in.
# shellcheck source=../package/common.sh
source "${BASH_SOURCE[0]%/*}/../package/common.sh"

build=$(realpath "${1:?name the build folder}")
target=$build/app/block-spdk/gyre-block-spdk
checks=$root/test/spdk/checks.py
bdevperf=${BDEVPERF:-${SPDK_DIR-}/build/examples/bdevperf}
[ -f "${SPDK_DIR-}/scripts/rpc.py" ] || skip "SPDK_DIR does not name a built SPDK"
[ -x "$target" ] || skip "$build was configured without SPDK"
any=tcp://127.0.0.1:0
export LD_LIBRARY_PATH=$SPDK_DIR/build/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

# The first and the last core that this process may use.
read -r first_core last_core < <(sed -nE 's/^Cpus_allowed_list:\s*//; T
	s/^([0-9]+)$/\1 \1/p; s/^([0-9]+).*[-,]([0-9]+)$/\1 \2/p' /proc/self/status)

# No devices, files or locks, and hugepages only where two processes' worth are free.
spdk_options=(--no-pci --disable-cpumask-locks --num-trace-entries 0 --limit-coredump
	--msg-mempool-size 16383)
if (($(sed -n 's/^HugePages_Free: *//p' /proc/meminfo) < 400)); then
	spdk_options+=(--mem-size 768 --no-huge)
else
	spdk_options+=(--iova-mode va)
fi

# Two processes that poll would leave the script itself little of two cores.
launcher=(nice -n 19)

# step METHOD PARAMS: one entry of a configuration.
step() {
	printf '{"method": "%s", "params": {%s}}' "$1" "$2"
}

# subsystem NAME STEP...
subsystem() {
	local IFS=,
	printf '{"subsystem": "%s", "config": [%s]}' "$1" "${*:2}"
}

need_bdevperf() {
	[ -x "$bdevperf" ] || skip "that SPDK has no bdevperf"
	[[ -n ${BDEVPERF-} || -e $SPDK_DIR/build/lib/libspdk_bdev.so ]] ||
		skip "that SPDK is static, and BDEVPERF is not set"
}

# configure NAME BDEV_STEP...: writes $scratch/NAME.json, with the subsystems $keyring and $also.
configure() {
	cat >"$scratch/$1.json" <<-END
		{"subsystems": [${keyring:+$keyring,}
		$(subsystem iobuf "$(step iobuf_set_options '"small_pool_count": 2047, "large_pool_count": 255')"),
		$(subsystem bdev "$(step bdev_set_options '"bdev_io_pool_size": 4095')" "${@:2}")
		${also:+, $also}]}
	END
}

# malloc_bdev NAME MEBIBYTES [PARAMS]
malloc_bdev() {
	step bdev_malloc_create \
		"\"name\": \"$1\", \"block_size\": 512, \"num_blocks\": $(($2 * 2048))${3:+, $3}"
}

# keyring_key NAME: the step that adds $scratch/NAME.key.
keyring_key() {
	step keyring_file_add_key "\"name\": \"$1\", \"path\": \"$scratch/$1.key\""
}

# gyre_bdev NAME ADDRESS [PARAMS]
gyre_bdev() {
	step bdev_gyre_create "\"name\": \"$1\", \"address\": \"$2\"${3:+, $3}"
}

# command_for NAME PROGRAM: sets `command` to start it with the configuration and a socket of that name.
command_for() {
	command=("$2" "${spdk_options[@]}" --json "$scratch/$1.json" --rpc-socket "$scratch/$1.sock")
	[[ $2 != "$bdevperf" || -n ${BDEVPERF-} ]] ||
		command=(env "LD_PRELOAD=$build/lib/spdk/libgyre-bdev.so" "${command[@]}")
	command=("${launcher[@]}" "${command[@]}")
}

# serve NAME ARGUMENT...: starts gyre-block-spdk, as `listen` does.
serve() {
	command_for "$1" "$target"
	listen "${command[@]}" "${@:2}"
}

# serve_file FILE ADDRESS [OPTION...]: starts gyre-block on a file in $scratch, of 16 MiB if it is new.
serve_file() {
	[ -e "$scratch/$1" ] || truncate -s 16M "$scratch/$1"
	listen "$build/app/block/gyre-block" serve "$scratch/$1" "$2" --mode event \
		--cores "$first_core" "${@:3}"
}

# over_nbd STATUS ADDRESS COMMAND [ARGUMENT...]: the command finds the target in $uri.
over_nbd() {
	expect "$1" nbdkit -U - --run "$3" "$build/app/nbdkit/nbdkit-gyre-plugin.so" "address=$2" "${@:4}"
}

free_port() {
	perl -MSocket -e 'socket(S, AF_INET, SOCK_STREAM, 0);
		bind(S, sockaddr_in(0, INADDR_LOOPBACK)); print +(sockaddr_in(getsockname(S)))[0]'
}

# rpc NAME METHOD [PARAMS]: leaves the whole response in $scratch/out.
rpc() {
	perl -MSocket -e 'socket(S, AF_UNIX, SOCK_STREAM, 0) && connect(S, sockaddr_un(shift)) or exit 1;
		syswrite(S, shift); print scalar <S>' "$scratch/$1.sock" \
		"{\"jsonrpc\": \"2.0\", \"id\": 1, \"method\": \"$2\"${3:+, \"params\": {$3\}}}" \
		>"$scratch/out"
}

# rpc_passes NAME METHOD CHECK [ARGUMENT...]
rpc_passes() {
	rpc "$1" "$2" && passes "${@:3}"
}

# await_reads: the load does 200 more reads.
await_reads() {
	"$root/test/spdk/await-reads" "$scratch/client.sock" 200 || fail "the load makes no progress"
}

# is_clean FILE: SPDK and Gyre logged no error in it.
is_clean() {
	! grep -aE '\*ERROR\*|still registered' "$1" || fail "errors in ${1##*/}"
}

# finish PID LOG: a target ends cleanly on SIGTERM.
finish() {
	stop "$1"
	is_clean "$2"
}

# start_load ARGUMENT...: starts bdevperf on the configuration "client".
start_load() {
	command_for client "$bdevperf"
	"${command[@]}" --cpumask "[$last_core]" "$@" >"$scratch/load" 2>&1 &
	load=$!
}

# end_load: it has done some I/O, and none failed.
end_load() {
	expect_end 0 "$load"
	is_clean "$scratch/load"
	"$root/test/spdk/check-totals" <"$scratch/load" || fail "bdevperf did no I/O, or some failed"
}

# run_load ARGUMENT...
run_load() {
	start_load "$@"
	end_load
}

# in_lab [NAME=VALUE...] COMMAND...: runs it in a guest, where it finds this SPDK.
in_lab() {
	# A guest sees few of a system DPDK's drivers, and SPDK links one that is not among them.
	mkdir "$scratch/lib"
	ldd "$target" | awk '/librte_bus_/ { print $3 }' | xargs -r cp -t "$scratch/lib"
	command=(env "SPDK_DIR=$(realpath "$SPDK_DIR")" "LD_LIBRARY_PATH=$scratch/lib"
		"BDEVPERF=${BDEVPERF-}" "$@")
	"$root/test/lab/rdma-lab" "${command[*]@Q}"
}

# run_cases DEFAULTS [CASE...]: runs the functions case_CASE, by default those of the first list.
run_cases() {
	local name names=("${@:2}")
	((${#names[@]})) || read -ra names <<<"$1"
	for name in "${names[@]}"; do
		"case_$name"
		echo "ok: $name"
	done
}
