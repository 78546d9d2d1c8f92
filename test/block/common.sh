# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# shellcheck disable=SC2034 # The tests use what is set here.
#
# What gyre-block's tests share. Each takes the build folder as its first argument, and works in
# $scratch.
# shellcheck source=../common.sh
source "${BASH_SOURCE[0]%/*}/../common.sh"

build=$(realpath "$1")
block=$build/app/block/gyre-block
tools=$build/test/block
checks=$root/test/block/checks.py
cd "$scratch" || exit

name=shm://block-test-${scratch##*.}
any_port=tcp://127.0.0.1:0
K=1024 M=$((1024 * 1024))
FUA=1 MAY_TRIM=2

allowed=$(sed -n 's/^Cpus_allowed_list:\s*//p' /proc/self/status)
core=${allowed%%[-,]*}
# Two reactors, which leave the cores to others.
modest=(--cores "$core,${allowed##*[-,]}" --mode event --pool 16m)

# target FILE ADDRESS OPTION...: as listen.
target() {
	listen "$block" serve "$1" "$2" "${modest[@]}" "${@:3}"
}

# refuses STATUS PATTERN COMMAND...: it prints one line, which matches.
refuses() {
	expect "$1" "${@:3}"
	[[ ! -s out && $(wc -l <err) == 1 ]] || fail "not just one line from: ${*:3}"
	shows err "$2"
}

# cannot_start PATTERN FILE OPTION...: a target of that file ends at once, and says so.
cannot_start() {
	expect 1 timeout 60 "$block" serve "$2" "$name-refused" "${modest[@]}" "${@:3}"
	[ ! -s out ] || fail "it has listened: ${*:2}"
	shows err "$1"
}

# fresh FILE...: blank images of 4 MiB, with nothing beside them.
fresh() {
	rm -f "$@" "${@/%/.gyre}" "${@/%/.state}"
	truncate -s $((4 * M)) "$@"
}

# mirrors FILE OPTION...: serves it at $name-copy.
mirrors() {
	target "$1" "$name-copy" "${@:2}"
	mirror=$listener mirror_log=$listener_log
}

# leads OPTION...: serves disk, with that mirror.
leads() {
	target disk "$name" --mirror "$name-copy" "$@"
	primary=$listener log=$listener_log
}

both_stop() {
	stop "$primary"
	stop "$mirror"
}

# begin COMMAND: passes it to the driver, which driver.c describes.
begin() {
	[ -v driver_PID ] || coproc driver { exec "$tools/driver" 2>driver.err; }
	asked=$*
	echo "$asked" >&"${driver[1]}"
}

take_answer() {
	read -rt 120 -u "${driver[0]}" answer || fail "no answer to: $asked"
}

# ends PATTERN: the driver's answer to the latest command.
ends() {
	take_answer
	[[ $answer =~ ^($1)$ ]] || fail "'$answer', not '$1', from: $asked"
}

# gets PATTERN COMMAND
gets() {
	begin "${@:2}"
	ends "$1"
}

ok() {
	gets ok "$@"
}

# answers PATTERN COMMAND: for await.
answers() {
	begin "${@:2}"
	take_answer
	[[ $answer =~ ^($1)$ ]]
}

# times_out COMMAND: whichever end notices first.
times_out() {
	ok timeout 200
	gets '(lost )?ETIMEDOUT' "$@"
	ok timeout 60000
}

# gets_stuck COMMAND: it times out, and it was the change that the laggard with the file copy now
# holds. On a slow machine the time may be up before that, so await this.
gets_stuck() {
	touch copy.trap
	times_out "$@"
	! rm copy.trap 2>/dev/null
}

# refuse_with NAME: the laggard with the file copy gives that errno, until copy.errno is removed.
refuse_with() {
	perl -MErrno -e 'print Errno->can(shift)->()' "$1" >copy.errno
}

# all_hold OFFSET LENGTH SEED FILE...
all_hold() {
	local file
	for file in "${@:4}"; do
		ok holds "$file" "${@:1:3}"
	done
}

# alike FILE...
alike() {
	local file
	for file in "${@:2}"; do
		cmp "$1" "$file" || fail "$1 and $file differ"
	done
}

# becomes_alike FILE FILE
becomes_alike() {
	await cmp -s "$1" "$2"
}

# logged LOG PATTERN
logged() {
	await grep -qE -e "$2" "$1"
}

is_stopped() {
	! ps -L -o stat= -p "$1" | grep -qv ^T
}

# freeze PID
freeze() {
	kill -STOP "$1"
	await is_stopped "$1"
}

nbdkit=(env "LD_PRELOAD=${NBDKIT_PRELOAD-}" nbdkit)
plugin=$build/app/nbdkit/nbdkit-gyre-plugin.so
socket=$scratch/nbd.socket
uri="nbd+unix:///?socket=$socket"

# bridge PARAMETER...: starts nbdkit with the plugin at $uri, and sets `bridge` to its id.
bridge() {
	rm -f "$socket" nbdkit.pid
	"${nbdkit[@]}" --foreground -U "$socket" -P nbdkit.pid "$plugin" "$@" 2>>nbdkit.err &
	bridge=$!
	await test -s nbdkit.pid
}

bridge_is_idle() {
	[ "$(cat /proc/"$bridge"/task/*/comm 2>/dev/null | grep -cx nbdkit)" = 1 ]
}

# nbdkit does not free a connection that is still ending, and LeakSanitizer would report that.
stop_bridge() {
	await bridge_is_idle
	stop "$bridge"
}

# nbd_fio OPTION...
nbd_fio() {
	fio --name=test --ioengine=nbd --uri="$uri" --thread "$@"
}

# verify_writes SIZE: fio writes that much at random, reads it back, and checks it.
verify_writes() {
	expect 0 nbd_fio --rw=randwrite --bssplit=512/10:4k/60:64k/27:256k/3 --iodepth=16 --size="$1" \
		--fsync=64 --verify=crc32c --verify_fatal=1 --output-format=json
	sed -i '/^fio: /d' out
	judge fio_wrote_and_read "$1"
}
