# SPDX-License-Identifier: BSD-3-Clause
#
# Reads the recorded ABI and then another, and prints the second without the ways in which a struct
# may grow: members in the place of a recorded one named reserved, and members at the end of a struct
# whose size both sides know, that only the library makes, or whose flags say which members it has.

function attribute(name) {
	return match($0, " " name "='[^']*'") ? substr($0, RSTART + length(name) + 3, RLENGTH - length(name) - 4) : ""
}

function may_lengthen(struct) {
	return !(struct in has_reserve) &&
		(member[struct, 0] == "size" || struct ~ /_(stats|event|info)$|^gyre_(result|call)$/)
}

# Whether a member at this offset lies in room that the record leaves for growth.
function is_growth(struct, offset,    i) {
	for (i = count[struct] - 1; i > 0 && start[struct, i] > offset; i--)
		;
	if (member[struct, i] ~ /^reserved/)
		return 1
	return may_lengthen(struct) && i == count[struct] - 1 && offset > start[struct, i]
}

/<class-decl / { struct = attribute("name") }
/<data-member / { offset = attribute("layout-offset-in-bits") + 0 }

NR == FNR {
	if (/<class-decl /) {
		bits[struct] = attribute("size-in-bits") + 0
		count[struct] = 0
	} else if (/<data-member / && getline > 0) {
		start[struct, count[struct]] = offset
		member[struct, count[struct]++] = attribute("name")
		if (attribute("name") ~ /^reserved/)
			has_reserve[struct]
	}
	next
}

/<class-decl / && may_lengthen(struct) && attribute("size-in-bits") + 0 > bits[struct] && struct in count {
	sub(/size-in-bits='[0-9]+'/, "size-in-bits='" bits[struct] "'")
}
/<data-member / && struct in count { dropping = is_growth(struct, offset) }
!dropping
/<\/data-member>/ { dropping = 0 }
