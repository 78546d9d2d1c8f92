# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# For the tests that watch the live screen, in tmux.

# shellcheck source=common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"

# The command that gyre-top runs under, if any.
wrapper=()

terminal() {
	tmux -u -f /dev/null -S "$scratch/tmux" "$@"
}
trap 'terminal kill-server 2>/dev/null; clean_up' EXIT

# open ARGUMENT...: runs gyre-top in a window of 80 by 24, and then shows how it ended.
open() {
	local command=("${wrapper[@]}" "$top" --interval 0.05 "$@")
	terminal new-session -d -s top -x 80 -y 24 \
		bash -c "${command[*]@Q}; echo ended with \$?; stty -a | grep -ow -e -echo -e echo; read"
}

has() {
	terminal capture-pane -p -t top >"$scratch/screen"
	grep -qE -e "$1" "$scratch/screen"
}

lacks() {
	! has "$1"
}

# appears PATTERN...
appears() {
	local pattern
	for pattern; do
		await has "$pattern"
	done
}

press() {
	terminal send-keys -t top "$@"
}

# reads TEXT: whether the screen has all of that text, wherever its lines are broken.
reads() {
	has '' && [[ $(tr -d ' \n' <"$scratch/screen") = *"${1// /}"* ]]
}

resize() {
	terminal resize-window -t top -x "$1" -y "$2"
}

quit() {
	press q
	appears '^ended with 0$' '^echo$'
	terminal kill-session -t top
}

terminal start-server \; set-option -g exit-empty off
