# SPDX-License-Identifier: BSD-3-Clause
#
# Reads callgrind's output, written without compressed strings or positions, and prints how many
# instructions ran outside the verbs provider and what that calls.

function is_provider(object) {
	return object ~ /-rdmav[0-9]+\.so/
}

/^ob=/ { caller = $0 }
/^cob=/ { callee = $0 }
/^totals:/ { total = $2 }

# The next line has the cost of these calls, with all that they call in turn.
/^calls=/ {
	getline
	if (is_provider(callee) && !is_provider(caller))
		provider += $2
	callee = ""
}

END {
	if (!total)
		exit 1
	printf "%.0f\n", total - provider
}
