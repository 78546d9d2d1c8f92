# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# What the tests of gyre-doctor share. They get the program as their first argument.
# shellcheck source=../common.sh
source "${BASH_SOURCE[0]%/*}/../common.sh"

doctor=$(realpath "$1")
checks=$root/test/doctor/checks.py
wrapper=()

# run STATUS ARGUMENT...: runs gyre-doctor, which must exit with that status.
run() {
	expect "$1" "${wrapper[@]}" "$doctor" "${@:2}"
}
