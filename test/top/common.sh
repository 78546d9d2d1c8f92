# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# shellcheck disable=SC2034 # The tests use what is set here.
#
# What the tests of gyre-top share. Their arguments are that program and the patient.

# In a network namespace of its own, a test sees no Gyre process but those that it starts.
isolate=(unshare --net)
((EUID == 0)) || isolate+=(--map-root-user)
if [ -z "${ISOLATED-}" ] && "${isolate[@]}" true 2>/dev/null; then
	ISOLATED=1 exec "${isolate[@]}" "$0" "$@"
fi

# shellcheck source=../common.sh
source "${BASH_SOURCE[0]%/*}/../common.sh"

[ -z "${ISOLATED-}" ] || ip link set lo up
export LC_ALL=C.UTF-8
top=$(realpath "$1")
patient=$(realpath "$2")
fleet=${patient%/*}/fleet
checks=$root/test/top/checks.py

# So that a busy machine does not pass for a stalled reactor.
patiently=(--timeout 60)

as_user() {
	setpriv --reuid="$1" --regid="$1" --clear-groups "${@:2}"
}

# The build may lie where other users cannot read, so this points `top` and `patient` to copies.
share_programs() {
	mkdir "$scratch/bin"
	cp "$top" "$patient" "$(ldd "$top" | awk '/libgyre/ { print $3 }')" "$scratch/bin"
	chmod -R a+rX "$scratch"
	top=$scratch/bin/gyre-top patient=$scratch/bin/patient
	export LD_LIBRARY_PATH=$scratch/bin
}

# admit [VARIANT]: starts a patient, and sets `pid`.
# shellcheck disable=SC2120 # most tests give none
admit() {
	listen "$patient" tcp://127.0.0.1:0 "$@"
	pid=$listener
}

# look [OPTION...]: leaves the patient's JSON in out.
look() {
	expect 0 "$top" --json --interval 0 "${patiently[@]}" "$@" "$pid"
}

# sees CHECK [OPTION...]: whether a new look passes it.
sees() {
	look "${@:2}"
	passes "$1"
}

await_channel_down() {
	await sees link_is_down
}

# export_metrics ARGUMENT...: starts an exporter, and sets `exporter` and `url`.
export_metrics() {
	listen "$top" --prometheus "$@"
	exporter=$listener
	url=${bound[0]}
}

scrape() {
	expect 0 curl --silent --show-error --fail --noproxy '*' "$url"
}

# sample NAME LABELS VALUE: LABELS are some of the sample's, in their order, with ".*" between.
sample() {
	shows out "^gyre_$1\{.*$2.*\} $3\$"
}

has_no_series_twice() {
	[ -z "$(sed 's/} .*//' "$scratch/out" | sort | uniq -d)" ] || fail "a series is there twice"
}

# is_text FILE: it is UTF-8, and has no control character but the ends of lines.
is_text() {
	iconv -f UTF-8 -t UTF-8 "$scratch/$1" >/dev/null || fail "$1 is not UTF-8"
	if grep -qP '\p{Cc}' "$scratch/$1"; then
		fail "$1 has a control character"
	fi
}
