# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# Which programs the benchmark compares Gyre with, and their versions.

ucx_perftest=${BENCH_UCX_PERFTEST:-ucx_perftest}

# version_of PROGRAM OPTION: the first version number that it prints. perftest then fails.
version_of() {
	if ! command -v "$1" >/dev/null; then
		echo "(not installed)"
	elif [[ $("$@" 2>&1) =~ [0-9]+(\.[0-9]+)+ ]]; then
		echo "${BASH_REMATCH[0]}"
	else
		echo "(version unknown)"
	fi
}

# ucx_perftest cannot tell its version, so the ucx_info of its own installation does.
ucx_version() {
	local path info
	if ! path=$(command -v "$ucx_perftest"); then
		echo "(not installed)"
		return
	fi
	info=$(dirname "$(realpath "$path")")/ucx_info
	if [ -x "$info" ]; then version_of "$info" -v; else echo "(version unknown)"; fi
}

# peers_of GROUP: a line for each program that the group compares with or counts by.
peers_of() {
	case $1 in
	shm | tcp)
		echo "UCX $(ucx_version)"
		;;
	spdk | spdk-lab)
		echo "SPDK $(LD_LIBRARY_PATH=${SPDK_DIR-}/build/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} \
			version_of "${SPDK_DIR-}/build/bin/spdk_tgt" --version)"
		;;
	lab | rdma)
		echo "perftest $(version_of ib_send_lat --version)"
		echo "libfabric $(version_of fi_info --version)"
		;;&
	cost | service | typed | lab | rdma)
		echo "valgrind $(version_of valgrind --version)"
		;;
	esac
}

# print_versions BUILD_DIR GROUP...
print_versions() {
	local each
	printf 'Gyre %s' "$(version_of "$1/app/perf/gyre-perf" --version)"
	for each in "${@:2}"; do
		peers_of "$each"
	done | sort -fu | sed 's/^/, /' | tr -d '\n'
	echo .
}
