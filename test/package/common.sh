# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# What the tests need that use Gyre as another project would. They work in $scratch.
# shellcheck source=../common.sh
source "${BASH_SOURCE[0]%/*}/../common.sh"

# stage BUILD_DIR: installs it into $scratch, goes there, and has pkg-config and the loader find it.
stage() {
	local pc
	meson install -C "$1" --no-rebuild --quiet --destdir "$scratch/stage"
	cd "$scratch" || exit
	pc=$(find "$scratch/stage" -name gyre.pc)
	[ -n "$pc" ] || fail "gyre.pc is not installed"
	sed -i "s|^prefix=|&$scratch/stage|" "${pc%/*}"/*.pc
	export PKG_CONFIG_PATH=${pc%/*}${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
	libdir=$(pkg-config --variable=libdir gyre)
	export LD_LIBRARY_PATH=$libdir${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}

# snapshot FOLDER: makes a repository there, whose one commit has the sources as they are now.
snapshot() {
	# Under a git hook these variables would name the checkout's own repository.
	unset "${!GIT_@}"
	git init -q -b main "$1"
	git -C "$1" --work-tree "$root" add --all
	git -C "$1" -c user.name=test -c user.email=test@example.org -c commit.gpgsign=false \
		commit -q -m Snapshot
}

# copy_example FIRST_LINE FILE: copies the block of doc/embedding.md that starts with that pattern.
copy_example() {
	sed -n "\|^$1\$|,/^\`\`\`/p" "$root/doc/embedding.md" | sed '$d' >"$2"
}

# build_example NAME: builds NAME.c of doc/embedding.md, with the command that stands there.
build_example() {
	copy_example "/\* $1.c \*/" "$1.c"
	eval "$(sed -n "/^cc $1.c /,/ -o $1\$/{p; / -o $1\$/q}" "$root/doc/embedding.md") -Wall -Werror"
}

# declared_functions HEADER: with those of the headers that it includes.
declared_functions() {
	cc -E -P -I"$root/include" "$root/include/gyre/$1" | grep -oP '\bgyre_\w+(?=\()' | sort -u
}

# declared_types HEADER: the structs and enums that it defines, likewise.
declared_types() {
	cc -E -P -I"$root/include" "$root/include/gyre/$1" | grep -oP '\b(struct|enum) \Kgyre_\w+(?= \{)' |
		sort -u
}

# services_example START: prints the block of doc/services.md whose first line starts so.
services_example() {
	sed -n "/^$1/,/^\`\`\`/p" "$root/doc/services.md" | sed '/^```/,$d'
}

# greets_typed SERVER CLIENT: runs one build of app/greeter.
greets_typed() {
	listen "$1" tcp://127.0.0.1:0
	expect 0 "$2" "${bound[0]}" wörld
	says '^Hello, wörld!$'
	expect 1 "$2" "${bound[0]}" "$(printf '%0300d' 0)"
	says 'INVALID_ARGUMENT: that name is too long'
	crash "$listener"
}
